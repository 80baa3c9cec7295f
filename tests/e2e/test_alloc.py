"""type=alloc."""

import os
import re
import shutil
import subprocess
from ctypes import CDLL
from math import sqrt
from pathlib import Path

import pytest

from harness.allocators import PRELOADS, endless_request, environment, has_breakpoint
from harness.folded import Folded
from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.sampling import lost_samples
from harness.skips import need_perf_without_sys_admin
from harness.waiting import wait_for

FLAGS = (
    "--collector.disable-defaults",
    "--collector.profiler",
    "--symbols.debug-directory=/nonexistent",
)
YARDSTICK_BYTES = 1 << 20
BLOCK_BYTES = 256 << 10
WAYS = 17
PR_CAPBSET_DROP, CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE = 24, 21, 40

# What a round of `allocs split` allocates in each function: bytes, and objects.
ROUND = {"eighty": (80_000, 200), "twenty": (20_000, 10)}


def start(cgroup, mode, allocator="glibc", program=WORKLOADS / "allocs"):
    process = cgroup.spawn(program, mode, env=environment(allocator), stdout=subprocess.PIPE)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    return process


def start_in_container(cgroup, mode, root):
    """A static program that is at a path of its own, and has been deleted from there."""
    shutil.copy(WORKLOADS / "allocs-static", root / "allocs")
    process = cgroup.spawn("unshare", "-m", "-R", root, "/allocs", mode, stdout=subprocess.PIPE)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    (root / "allocs").unlink()
    return process


def record(daemon, seconds=0.5, **parameters):
    return daemon.get("/profile", type="alloc", seconds=seconds, max_overhead=1000, **parameters)


def whole_profile(daemon, cgroup, parts, rounds):
    """By cgroup. On a slow machine, the first ones come before the tables and names."""

    def attempt():
        nonlocal seconds
        reply = record(
            daemon, seconds, cgroup=cgroup.path, hz=1000, group_by="cgroup", format="folded"
        )
        seconds = min(2 * seconds, 8)
        if reply.status == 503 or re.search(r"\[broken\]|;allocs\+0x", reply.ok().text):
            return None
        profile = Folded(reply.text)
        counted = [profile.under(part.path, "yardstick") / YARDSTICK_BYTES for part in parts]
        return min(counted) >= rounds and profile

    seconds = 0.7
    return wait_for(attempt, "a profile with whole stacks", timeout=200)


def one_of_each(cgroup, mode, tmp_path):
    parts = {name: cgroup.child(name) for name in [*PRELOADS, "container"]}
    for name in PRELOADS:
        start(parts[name], mode, name)
    start_in_container(parts["container"], mode, tmp_path)
    return parts.values()


@pytest.mark.long
def test_a_known_split_on_each_allocator(cgroup, watch, tmp_path):
    daemon = watch(*FLAGS)
    parts = one_of_each(cgroup, "split", tmp_path)
    profile = whole_profile(daemon, cgroup, parts, rounds=40)

    # No sample outweighs this, though the probes begin some time before the profile does.
    interval = 1024 + 2 * profile.total / 3000
    lost = lost_samples(daemon, type="alloc")
    for part in parts:
        rounds = profile.under(part.path, "yardstick") / YARDSTICK_BYTES
        for function, (size, _) in ROUND.items():
            error = 5 * sqrt(rounds * size * interval) + (1 + lost) * size
            found = profile.under(part.path, function)
            assert found == pytest.approx(rounds * size, abs=error), (part.path, function)


@pytest.mark.long
def test_each_way_to_allocate_counts_once(cgroup, watch, tmp_path):
    daemon = watch(*FLAGS)
    parts = one_of_each(cgroup, "family", tmp_path)
    profile = whole_profile(daemon, cgroup, parts, rounds=10)

    ways = {name for stack in profile.stacks for name in stack if name.startswith("by_")}
    assert len(ways) == WAYS
    lost = lost_samples(daemon, type="alloc")
    for part in parts:
        rounds = profile.under(part.path, "yardstick") / YARDSTICK_BYTES
        blocks = {way: profile.under(part.path, way) / BLOCK_BYTES for way in ways}
        assert blocks == pytest.approx(dict.fromkeys(ways, rounds), abs=2 + lost), part.path


@pytest.mark.guest_only("amd64-6.1")
def test_the_oldest_kernel_gives_samples(cgroup, watch):
    """It has the strictest verifier, and needs a perf event for each function."""
    daemon = watch(*FLAGS, "--profile.frequency=1", "--profile.window=1h")
    pid = start(cgroup, "family").pid
    wait_for(
        lambda: daemon.folded(type="alloc", pid=pid, seconds=0.5, max_overhead=1000).total,
        "a sample",
    )


def test_every_format_and_nothing_kept(cgroup, watch, tmp_path):
    daemon = watch(*FLAGS)
    pid = start(cgroup, "split").pid
    whole_profile(daemon, cgroup, [cgroup], rounds=20)

    def saved_with_each_function():
        (tmp_path / "alloc.pb.gz").write_bytes(record(daemon, pid=pid, hz=1000).ok().body)
        raw = pprof("-raw", tmp_path / "alloc.pb.gz")
        return all(f" {function} " in raw for function in ROUND) and raw

    raw = wait_for(saved_with_each_function, "samples of each function")
    assert "samples/count alloc_objects/count alloc_space/bytes" in raw
    assert "Probed 1 of 1 processes, in libc.so.6." in raw

    def total(index, function):
        table = pprof("-top", f"-sample_index={index}", "-unit=B", tmp_path / "alloc.pb.gz")
        return int(re.search(rf"(\d+)B? +\S+% +{function}$", table, re.MULTILINE)[1])

    # Both come from the same samples, so they differ only by the rounding of objects.
    for function, (size, objects) in ROUND.items():
        counted = total("alloc_objects", function)
        expected = total("alloc_space", function) * objects / size
        assert counted == pytest.approx(expected, abs=2.5 * sqrt(counted))

    def first_with_samples(format):
        def attempt():
            text = record(daemon, 0.1, pid=pid, format=format).ok().text
            return "yardstick" in text and text

        return wait_for(attempt, "a sample")

    assert re.search(r"(\d+)\.0\sMiB +\S+% +\1 +yardstick\n", first_with_samples("top"))
    assert "MiB" in first_with_samples("svg")
    assert '"level"' in first_with_samples("json")
    assert daemon.metrics().total("cpulens_profile_samples_total", type="alloc") > 0
    assert daemon.get("/profile", type="alloc", pid=pid).status == 400


def bpf_descriptors(daemon):
    def target(link):
        try:
            return os.readlink(link)
        except FileNotFoundError:
            return ""

    links = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return sum(target(link) in ("anon_inode:bpf-prog", "anon_inode:bpf_link") for link in links)


def test_probes_are_on_targets_alone_until_the_client_goes(cgroup, start_daemon):
    inside, outside = cgroup.child("inside"), cgroup.child("outside")
    daemon = start_daemon(*FLAGS, f"--target.cgroup={inside.path}")
    target, other = start(inside, "family"), start(outside, "family")
    assert not has_breakpoint(target.pid)
    before = bpf_descriptors(daemon)

    with endless_request(daemon, f"cgroup={cgroup.path}&max_overhead=1000"):
        wait_for(lambda: has_breakpoint(target.pid), "the probes")
        newcomer = start(inside, "family")
        wait_for(lambda: has_breakpoint(newcomer.pid), "probes in a process that came later")
        assert not has_breakpoint(other.pid)

        second = record(daemon, pid=target.pid)
        assert second.status == 429 and "another request for type=alloc" in second.text
        assert bpf_descriptors(daemon) > before

    wait_for(lambda: bpf_descriptors(daemon) <= before, "the programs to be unloaded")
    for process in (target, newcomer):
        wait_for(lambda: not has_breakpoint(process.pid), "the probes to go")

    table = record(daemon, 0.1, pid=other.pid, format="top").ok().text
    assert "No process among the targets passed the filters." in table
    record(daemon, 0.1, pid=target.pid).ok()
    wait_for(lambda: not has_breakpoint(target.pid), "the probes to go after a reply")

    inside.spawn("sh", "-c", "for i in $(seq 128); do sleep 600 & done; wait")
    wait_for(lambda: len(inside.pids()) > 128, "the processes")
    crowd = record(daemon, cgroup=inside.path)
    assert crowd.status == 400 and "over 128 processes" in crowd.text

    with endless_request(daemon, f"pid={target.pid}&max_overhead=1000"):
        wait_for(lambda: has_breakpoint(target.pid), "the probes")
        daemon.stop()
    wait_for(lambda: not has_breakpoint(target.pid), "the probes to go with the daemon")


def without(*capabilities):
    return lambda: [CDLL(None).prctl(PR_CAPBSET_DROP, capability) for capability in capabilities]


def test_only_older_kernels_need_cap_sys_admin(cgroup, watch):
    need_perf_without_sys_admin()
    daemon = watch(*FLAGS, preexec_fn=without(CAP_SYS_ADMIN))
    reply = record(daemon, 0.1, pid=start(cgroup, "family").pid, format="top")

    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if version >= (6, 10) or reply.status == 200:
        assert "Probed 1 of 1" in reply.ok().text
    else:
        assert reply.status == 501 and "CAP_SYS_ADMIN" in reply.text


def test_a_missing_capability_is_named(cgroup, watch):
    need_perf_without_sys_admin()
    daemon = watch(*FLAGS, preexec_fn=without(CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE))
    reply = record(daemon, pid=start(cgroup, "family").pid)
    assert reply.status == 501 and "CAP_CHECKPOINT_RESTORE" in reply.text
