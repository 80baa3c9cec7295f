"""Sampling on the CPU: its accuracy, its targets, and what it leaves behind."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.cost import kernel_bytes
from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.sampling import (
    count_error,
    cpu_seconds_at_exit,
    lost_samples,
    profile_of,
    share_error,
    steady,
)
from harness.waiting import wait_for

HZ = 499
FAST = f"--profile.frequency={HZ}"


def roots(profile):
    return {stack[0] for stack in profile.stacks}


@pytest.mark.long
def test_total_and_shares_match_the_work(cgroup, watch):
    daemon = watch(FAST)
    seconds = cpu_seconds_at_exit(cgroup.spawn(WORKLOADS / "split", 3))
    profile = daemon.folded()

    assert profile.total == pytest.approx(seconds * HZ, abs=count_error(seconds * HZ))
    for function, share in {"seventy": 0.7, "twenty": 0.2, "ten": 0.1}.items():
        error = share_error(share, profile.total)
        assert profile.share_under("main", function) == pytest.approx(share, abs=error)
    assert daemon.metrics().total("cpulens_profile_samples_total", type="cpu") == profile.total
    assert lost_samples(daemon, type="cpu") == 0
    assert "burn (inline)" in pprof("-top", f"{daemon.url}/profile")


def test_kernel_frames_are_named_below_user_frames(cgroup, watch):
    daemon = watch(FAST)
    cgroup.spawn("dd", "if=/dev/zero", "of=/dev/null", "bs=1M")
    profile = steady(daemon, 200, "__libc_start_main", "vfs_read")
    assert profile.share_under("__libc_start_main", "vfs_read") > 0.8, profile
    heaviest = max(profile.stacks, key=profile.stacks.get)
    assert heaviest.index("__libc_start_main") < heaviest.index("read") < heaviest.index("vfs_read")


@pytest.mark.long
def test_a_faster_request_keeps_the_history_true(cgroup, watch):
    """The samples of `hz=` go into the windows too, where each stands for less time."""
    daemon = watch()
    worker = cgroup.spawn(WORKLOADS / "split", 2.5)
    assert daemon.folded(seconds=1, hz=HZ).total > 3 * 19
    seconds = cpu_seconds_at_exit(worker)
    on_cpu = daemon.folded(type="wall").total - daemon.folded(type="offcpu").total
    assert on_cpu / 1e9 == pytest.approx(seconds, abs=count_error(seconds * 19) / 19)
    assert daemon.folded().total == pytest.approx(seconds * 19, abs=count_error(seconds * 19))

    cgroup.spawn(WORKLOADS / "spin")
    assert daemon.folded(seconds=1).total < 2 * 19


def test_target_cgroups(cgroup, start_daemon):
    """None of them exists when the daemon starts, and one only begins like a target."""
    target = f"{cgroup.path}/app"
    daemon = start_daemon(
        FAST,
        f"--target.cgroup={target}",
        f"--target.exclude-cgroup={target}/batch",
        f"--target.cgroup={target}/batch/urgent",
    )
    app = cgroup.child("app")
    batch = app.child("batch")
    wanted = [app.child('we"b: \\x2d'), batch.child("urgent")]
    for group in (*wanted, batch.child("slow"), cgroup.child("application")):
        group.spawn(WORKLOADS / "spin")

    paths = {group.path for group in wanted}
    assert roots(profile_of(daemon, 300, group_by="cgroup")) == paths
    assert roots(daemon.folded(type="offcpu", group_by="cgroup")) == paths
    waits = daemon.metrics().select("cpulens_cgroup_offcpu_seconds_total")
    assert {series.labels["cgroup"] for series in waits} == paths


@pytest.mark.parametrize(
    "flag,expected", [("--target.comm", "a-rather-long-n"), ("--target.exclude-comm", "spin")]
)
@pytest.mark.long
def test_target_comms(cgroup, watch, tmp_path, flag, expected):
    daemon = watch(FAST, f"{flag}=a-rather-long-name")
    cgroup.spawn(shutil.copy(WORKLOADS / "spin", tmp_path / "a-rather-long-name"))
    cgroup.spawn(WORKLOADS / "spin")
    profile_of(daemon, 100)

    for kind in ("cpu", "wall"):
        profile = daemon.folded(type=kind, group_by="comm", seconds=0.3)
        assert roots(profile) == {expected}


def test_nothing_outside_the_targets_is_recorded(watch):
    daemon = watch(FAST)
    assert daemon.folded(type="wall", seconds=1).total == 0
    assert daemon.metrics().select("cpulens_cgroup_offcpu_seconds_total") == []


def bpf_objects(pid):
    found = set()
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            found.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", info.read_text(), re.M))
        except FileNotFoundError:
            pass
    return found


def exists(kind, number):
    command = ["/usr/sbin/bpftool", kind, "show", "id", number]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.long
def test_nothing_stays_in_the_kernel(cgroup, watch, ending):
    """A perf event holds its program, so the programs' going shows that the events have gone."""
    daemon = watch(FAST)
    cgroup.spawn(WORKLOADS / "spin")
    profile_of(daemon, 10)
    objects, workers = bpf_objects(daemon.process.pid), daemon.workers()
    assert {kind for kind, _ in objects} == {"prog", "map", "link"}
    assert workers and exists(*min(objects))

    daemon.process.send_signal(ending)
    assert daemon.process.wait(60) == (0 if ending == signal.SIGTERM else -ending)
    for kind, number in objects:
        wait_for(lambda: not exists(kind, number), f"{kind} {number} to go")
    for worker in workers:
        wait_for(lambda: not os.path.exists(f"/proc/{worker}/exe"), "a worker to go")


@pytest.mark.guest_only("amd64-6.1")
def test_idle_cpus_and_cpus_that_come_and_go(second_cpu, start_daemon):
    """The idle task is a target here, and yet only its softirqs are recorded."""
    comms = [f"--target.comm={comm}" for comm in ("swapper/0", "swapper/1", "spin")]
    daemon = start_daemon("--profile.frequency=199", *comms)
    wait_for(lambda: daemon.folded().total, "a softirq on an idle CPU", timeout=120, interval=0.5)

    everything = daemon.folded(type="wall", group_by="comm")
    assert {stack[:2] for stack in everything.stacks} <= {
        ("softirq", "handle_softirqs"),
        ("softirq", "__do_softirq"),
    }
    assert daemon.metrics().total("cpulens_offcpu_seconds_count") == 0

    second_cpu.write_text("0")
    daemon.folded(seconds=1.5)
    second_cpu.write_text("1")
    with subprocess.Popen(["taskset", "-c", "1", WORKLOADS / "spin"]) as spinner:
        try:
            wait_for(lambda: daemon.folded(cpu=1, comm="spin").total, "samples from CPU 1")
        finally:
            spinner.kill()


@pytest.mark.long
def test_the_daemons_own_cost_agrees_with_the_kernel(cgroup, start_daemon):
    own, target = cgroup.child("daemon"), cgroup.child("target")
    daemon = start_daemon(FAST, f"--target.cgroup={target.path}", preexec_fn=lambda: own.adopt(0))
    target.spawn(WORKLOADS / "stalls", "storm", stdout=subprocess.DEVNULL)
    profile_of(daemon, 200)
    target.kill()
    assert daemon.metrics().value("cpulens_worker_memory_bytes") > 1e6
    os.kill(daemon.workers()[0], signal.SIGKILL)
    wait_for(lambda: daemon.metrics().value("cpulens_probe_memory_bytes"), "the first window")

    before, metrics, after = own.usage_seconds(), daemon.metrics(), own.usage_seconds()
    workers = metrics.value("cpulens_worker_cpu_seconds_total")
    assert workers > 0
    assert before - 0.05 < metrics.value("process_cpu_seconds_total") + workers < after + 0.05
    for probe in ("cpu", "offcpu", "scheduler"):
        seconds = metrics.value("cpulens_probe_cpu_seconds_total", probe=probe)
        assert 0 < seconds < target.usage_seconds()

    in_the_kernel = kernel_bytes(daemon.process.pid)
    assert metrics.value("cpulens_probe_memory_bytes") == pytest.approx(in_the_kernel, rel=0.25)
