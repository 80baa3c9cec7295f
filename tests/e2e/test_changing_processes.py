"""The right stack and names when files, mappings and processes change under the profiler."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness.paths import CPULENS, SANITIZED, WORKLOADS
from harness.sampling import (
    afterwards,
    await_stack,
    count_error,
    cpu_seconds_at_exit,
    lost_samples,
    profile_of,
    steady,
)
from harness.waiting import wait_for

HZ = 499
FAST = (f"--profile.frequency={HZ}", "--no-collector.offcpu")
LIVES, SPIN, SPLIT = (WORKLOADS / name for name in ("lives", "spin", "split"))
FIRST, SECOND = (WORKLOADS / f"{name}_library.so" for name in ("first", "second"))


def spinning(cgroup, *command, program):
    """Starts a command, and waits until it has become `program`."""
    process = cgroup.spawn(*command)
    wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe").endswith(program), program)
    return process


def assert_runs(daemon, *functions, **params):
    profile = steady(daemon, 60, "_start", "main", *functions, **params)
    assert profile.share_under("_start", "main", *functions) > 0.95, profile


def test_a_binary_that_was_deleted_or_replaced(cgroup, watch, tmp_path):
    deleted = cgroup.spawn(shutil.copy(SPIN, tmp_path / "deleted"))
    replaced = cgroup.spawn(shutil.copy(SPIN, tmp_path / "replaced"))
    (tmp_path / "deleted").unlink()
    os.rename(shutil.copy(SPLIT, tmp_path / "new"), tmp_path / "replaced")
    successor = cgroup.spawn(tmp_path / "replaced", 100)

    daemon = watch(*FAST)
    assert_runs(daemon, "burn_the_quota", pid=deleted.pid)
    assert_runs(daemon, "burn_the_quota", pid=replaced.pid)
    assert steady(daemon, 1, "seventy", pid=successor.pid).under("burn_the_quota") == 0


def test_a_binary_that_is_written_over_between_runs(cgroup, watch, tmp_path):
    """The same inode, size and modification time, as `cp -p` can leave them."""
    daemon = watch(*FAST)
    path = tmp_path / "program.so"
    size = max(FIRST.stat().st_size, SECOND.stat().st_size)
    for library, function in ((FIRST, "first_library"), (SECOND, "second_library")):
        path.write_bytes(library.read_bytes().ljust(size, b"\0"))
        os.utime(path, (0, 0))
        process = cgroup.spawn(LIVES, "library", path, function, stdout=subprocess.DEVNULL)
        assert_runs(daemon, function, pid=process.pid)
        cgroup.kill()
    assert not daemon.folded(pid=process.pid).under("first_library")


def test_another_binary_at_the_same_path_in_a_namespace_or_chroot(cgroup, watch, tmp_path):
    daemon = watch(*FAST)
    script = 'mount --bind "$0" "$1" && exec "$1"'
    in_namespace = spinning(
        cgroup, "unshare", "-m", "sh", "-c", script, SPIN, SPLIT, program="split"
    )

    inside = tmp_path / SPLIT.relative_to("/")
    inside.parent.mkdir(parents=True)
    shutil.copy(WORKLOADS / "shapes-static", inside)
    in_chroot = spinning(cgroup, "chroot", tmp_path, SPLIT, "recurse", 3, program="split")

    assert_runs(daemon, "burn_the_quota", pid=in_namespace.pid)
    assert_runs(daemon, "recurse", pid=in_chroot.pid)
    assert not daemon.folded().under("seventy")


@pytest.mark.long
def test_samples_split_at_an_exec(cgroup, watch):
    daemon = watch(*FAST)
    cpu_seconds_at_exit(cgroup.spawn(LIVES, "exec", SPLIT, 1))
    before, after = (daemon.folded(comm=comm) for comm in ("lives", "split"))

    assert before.under("before_exec") == pytest.approx(HZ / 2, abs=count_error(HZ / 2))
    assert after.total == pytest.approx(HZ / 2, abs=count_error(HZ / 2))
    assert (before.under("seventy"), after.under("before_exec")) == (0, 0)
    assert after.under("main", "seventy")


@pytest.mark.long
def test_another_library_at_the_same_address(cgroup, watch):
    daemon = watch(*FAST)
    process = cgroup.spawn(LIVES, "swap", FIRST, SECOND, stdout=subprocess.PIPE)
    first, second = process.stdout.read().split()
    assert first == second

    profile = daemon.folded()
    for function in ("first_library", "second_library"):
        samples = profile.under("main", function)
        assert samples == pytest.approx(HZ / 2, abs=count_error(HZ / 2)), profile


def test_a_pid_that_is_used_again(cgroup, watch):
    daemon = watch(*FAST)
    first = cgroup.spawn(SPIN)
    profile_of(daemon, 50)
    cgroup.kill()
    cpu_seconds_at_exit(cgroup.spawn(LIVES, "pid", first.pid, SPLIT, 0.3))

    second = daemon.folded(pid=first.pid, comm="split")
    assert second.under("main", "seventy") and not second.under("burn_the_quota"), second


@pytest.mark.long
def test_processes_that_live_twenty_milliseconds(cgroup, watch):
    daemon = watch(*FAST)
    seconds = cpu_seconds_at_exit(cgroup.spawn(LIVES, "brief", 200))
    profile = daemon.folded()
    print(f"{profile.whole_share():.2%} of {profile.total} samples are whole")
    assert profile.total == pytest.approx(seconds * HZ, abs=count_error(seconds * HZ))
    assert profile.whole_share() > 0.9, profile
    assert profile.share_under("_start", "main", "brief_life") > 0.75, profile


def test_a_program_that_has_exited_before_its_samples_are_read(cgroup, watch, tmp_path):
    daemon = watch(*FAST)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        cpu_seconds_at_exit(cgroup.spawn(shutil.copy(LIVES, tmp_path / "once"), "live"))
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert daemon.folded().under("_start", "main", "brief_life")


def test_a_process_with_thousands_of_mappings(cgroup, watch):
    daemon = watch(*FAST)
    cgroup.spawn(LIVES, "crowded", FIRST, "first_library", stdout=subprocess.DEVNULL)
    assert_runs(daemon, "first_library")


def test_a_hot_function_with_no_symbol(cgroup, watch, tmp_path):
    daemon = watch(*FAST)
    subprocess.run(["strip", "-o", tmp_path / "bare.so", FIRST], check=True)
    cgroup.spawn(LIVES, "library", tmp_path / "bare.so", "first_library", stdout=subprocess.DEVNULL)

    symbols = subprocess.check_output(["nm", FIRST], text=True)
    start = int(re.search(r"(\w+) t private_loop", symbols)[1], 16)
    assert_runs(daemon, "first_library")
    assert afterwards(daemon, 100).share_under("first_library", f"bare.so+{start:#x}") > 0.8


def test_a_name_that_is_cut_inside_a_character(cgroup, watch):
    daemon = watch(*FAST)
    cgroup.spawn(LIVES, "name")
    wait_for(lambda: daemon.folded(group_by="thread").under("fourteen bytes\ufffd"), "the name")
    assert (
        "fourteen bytes\ufffd" in daemon.get("/profile", format="top", group_by="thread").ok().text
    )


@pytest.mark.long
def test_fifty_thousand_distinct_stacks(cgroup, start_daemon):
    """Each stack says what its leaf must be, so one that is counted under another's shows."""
    flags = ("--profile.frequency=1000", "--profile.window=1h", "--no-collector.offcpu")
    daemon = start_daemon(f"--target.cgroup={cgroup.path}", *flags)
    for _ in range(2):
        cgroup.spawn(LIVES, "stacks")
    wanted = 5_000 if SANITIZED else 50_000

    def enough():
        daemon.get("/profile", seconds=1, pid=1).ok()
        return daemon.metrics().total("cpulens_profile_samples_total", type="cpu") > 1.04 * wanted

    wait_for(enough, "the samples", timeout=300)
    cgroup.kill()

    profile = daemon.folded()
    assert len(profile.stacks) > wanted
    assert profile.share_under("even") > 0.3 and profile.share_under("odd") > 0.3
    for stack in profile.stacks:
        if leaves := {"even", "odd"} & set(stack):
            assert stack.count("zero") + stack.count("one") == 20, stack
            assert leaves == {("even", "odd")[stack.count("one") % 2]}, stack
    assert daemon.metrics().total("cpulens_profile_samples_total", type="cpu") == profile.total
    assert lost_samples(daemon, type="cpu") == 0


def test_files_that_cannot_be_read_cost_only_their_own_names(cgroup, watch, tmp_path):
    """One cut short, one with ruined section headers, one replaced by a FIFO, one of 2 GB."""
    image = FIRST.read_bytes()
    sections = int.from_bytes(image[0x28:0x30], "little")
    (tmp_path / "cut.so").write_bytes(image[: sections - 100])
    (tmp_path / "ruined.so").write_bytes(image[:sections] + b"\xff" * (len(image) - sections))
    (tmp_path / "fifo.so").write_bytes(image)
    (tmp_path / "huge.so").write_bytes(image)
    os.truncate(tmp_path / "huge.so", 2 << 30)

    pids = {}
    for name in ("cut", "ruined", "fifo", "huge"):
        command = (LIVES, "library", tmp_path / f"{name}.so", "first_library")
        process = cgroup.spawn(*command, stdout=subprocess.PIPE)
        assert process.stdout.readline()
        pids[name] = process.pid
    (tmp_path / "fifo.so").unlink()
    os.mkfifo(tmp_path / "fifo.so")
    healthy = cgroup.spawn(SPIN)

    daemon = watch(*FAST)
    assert_runs(daemon, "burn_the_quota", pid=healthy.pid)
    for name in ("fifo", "huge"):
        assert_runs(daemon, "first_library", pid=pids[name])
        await_stack(daemon, "first_library", "private_loop", pid=pids[name])
    for name in ("cut", "ruined"):
        profile = afterwards(daemon, 60, pid=pids[name])
        assert profile.share(lambda stack: any(f"{name}.so+" in f for f in stack)) > 0.9, profile


def test_stuck_workers_hold_up_nothing_and_dead_ones_are_replaced(cgroup, watch):
    # Slowly enough that the stack copies of several seconds fit within their limit.
    daemon = watch("--profile.frequency=149")
    cgroup.spawn(SPIN)
    profile_of(daemon, 30)
    workers = daemon.workers()
    for pid in workers:
        os.kill(pid, signal.SIGSTOP)

    cgroup.spawn(SPLIT, 100)
    profile = daemon.folded(seconds=0.5, group_by="comm")
    assert profile.under("spin", "_start") and profile.under("split", "[broken]"), profile
    assert not profile.under("split", "_start")
    assert daemon.metrics().value("cpulens_collector_success", collector="profiler") == 1

    # The same samples are whole in the history, since the table came before their window was due.
    cgroup.kill()
    for pid in workers:
        os.kill(pid, signal.SIGCONT)
    await_stack(daemon, "_start", "main", comm="split")
    assert daemon.folded(comm="split").whole_share() > 0.9

    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    later = cgroup.spawn(WORKLOADS / "shapes", "recurse", 3)
    assert_runs(daemon, "recurse", pid=later.pid)


def test_a_daemon_that_cannot_see_other_processes_says_so(cgroup):
    options = ("--collector.disable-defaults", "--collector.profiler", "--storage.path=")
    doctor = (CPULENS, "doctor", f"--target.cgroup={cgroup.path}", *options)
    for confinement, remedy in [
        (("unshare", "--pid", "--fork", "--mount-proc"), "--pid=host"),
        (("setpriv", "--bounding-set=-sys_ptrace"), "grant CAP_SYS_PTRACE"),
    ]:
        result = subprocess.run([*confinement, *doctor], capture_output=True, text=True)
        assert re.search(f"^not working .*{remedy}", result.stdout, re.M), result
        assert result.stderr.count(remedy) == 1
