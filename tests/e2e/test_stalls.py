"""The waits that matter are found, idle ones are not, and one that never ends is seen."""

import subprocess
import sys
import time

import pytest

from harness.bpf import as_under_xen, verified_instructions
from harness.paths import SANITIZED, WORKLOADS
from harness.waiting import wait_for

BUCKET = "cpulens_offcpu_seconds_bucket"
ACTIVE = "cpulens_cgroup_active_offcpu_seconds_total"
SIDES = ("lock_left_then_right", "lock_right_then_left")


def stalls(daemon, **params):
    return daemon.get("/api/v1/stalls", **params).ok().json()["stalls"]


@pytest.mark.long
def test_one_long_lock_wait_among_many_short_ones_every_time(cgroup, watch):
    """Each round has a cgroup of its own, since a bucket keeps its exemplar for two minutes."""
    daemon = watch("--exemplars.max-per-minute=1000")
    planted = {}
    for pair in range(1 if SANITIZED else 10):
        groups = [cgroup.child(f"round-{pair}-{side}") for side in range(2)]
        for group in groups:
            group.spawn(WORKLOADS / "stalls", "needle", stdout=subprocess.PIPE)
        for group in groups:
            planted[group] = float(group.processes[0].stdout.readline().split()[0])
            group.kill()

    for group, seconds in planted.items():
        labels = {"cgroup": group.path, "reason": "lock"}
        [series] = wait_for(lambda: daemon.metrics().exemplars(BUCKET, le="1.0", **labels), "a dot")
        assert series.exemplar.value == pytest.approx(seconds, abs=0.05)
        assert daemon.metrics().value("cpulens_offcpu_seconds_count", **labels) >= 100_000

        profile = daemon.folded(id=series.exemplar.labels["profile_id"])
        assert profile.share_under("wait_for_the_needle", "pthread_mutex_lock") == 1, profile
        assert profile.total / 1e9 == pytest.approx(series.exemplar.value)

        longest = stalls(daemon, **labels)[0]
        assert (longest["id"], longest["thread"]) == (
            series.exemplar.labels["profile_id"],
            "victim",
        )


@pytest.mark.long
def test_idle_threads_are_no_stalls(cgroup, watch):
    daemon = watch("--collector.offcpu.histogram-reasons=all", "--exemplars.max-per-minute=1000")
    cgroup.spawn(WORKLOADS / "stalls", "pool", 50, stdout=subprocess.DEVNULL)
    cgroup.spawn(WORKLOADS / "idle-server")
    assert daemon.folded(type="offcpu", seconds=3).under("idle") > 100e9

    # On a busy machine they can be late for a CPU, and that is a stall.
    assert {stall["reason"] for stall in stalls(daemon, function="idle")} <= {"runqueue"}
    reasons = {series.labels["reason"] for series in daemon.metrics().exemplars(BUCKET)}
    assert not reasons & {"park", "poll", "sleep", "io"}
    active = daemon.folded(type="offcpu", idle="exclude", group_by="reason")
    assert not active.sum(lambda stack: stack[0] in ("park", "poll", "sleep", "io")), active


def delay(cgroup, mode, times=1, ms=300):
    """Returns the lengths of the waits, by the program's own clock.

    They begin with a window. A program's first wait has no stack for the part before a window's
    end, if it ends before the daemon has read that stack.
    """
    time.sleep(1.02 - time.time() % 1)
    process = cgroup.spawn(WORKLOADS / "delays", mode, times, ms, stdout=subprocess.PIPE)
    return [float(process.stdout.readline()) for _ in range(times)]


@pytest.mark.parametrize("mode,detail", [("mutex", "mutex"), ("shared_mutex", "rwlock")])
def test_a_lock_of_cpp_is_the_same_wait_everywhere(cgroup, watch, mode, detail):
    daemon = watch("--exemplars.max-per-minute=1000")
    [seconds] = delay(cgroup, mode)
    labels = {"cgroup": cgroup.path, "reason": "lock"}

    [series] = wait_for(lambda: daemon.metrics().exemplars(BUCKET, le="1.0", **labels), "a dot")
    stall = stalls(daemon, **labels)[0]
    assert (stall["function"], stall["detail"]) == ("read_table", detail)
    assert stall["id"] == series.exemplar.labels["profile_id"]
    assert stall["seconds"] == pytest.approx(seconds, abs=0.05)
    assert daemon.folded(type="lock").under("read_table") / 1e9 == pytest.approx(seconds, abs=0.05)

    metrics = daemon.metrics()
    assert series.value - metrics.value(BUCKET, le="0.25", **labels) == 1
    assert metrics.value(ACTIVE, **labels) == pytest.approx(seconds, abs=0.05)


def test_stacks_are_taken_without_an_interrupt_too(cgroup, watch, tmp_path):
    daemon = watch(as_under_xen(tmp_path))
    assert "on_interrupt" not in verified_instructions(daemon)
    [seconds] = delay(cgroup, "shared_mutex")
    [stall] = wait_for(lambda: stalls(daemon, reason="lock", function="read_table"), "the stall")
    assert stall["seconds"] == pytest.approx(seconds, abs=0.05)


def test_twenty_like_waits_are_one_row(cgroup, watch):
    daemon = watch("--profile.window=1h")
    lengths = delay(cgroup, "shared_mutex", times=20, ms=40)
    [stall] = stalls(daemon, reason="lock", function="read_table")
    assert stall["count"] == 20
    assert stall["seconds"] == pytest.approx(max(lengths), abs=0.05)


@pytest.mark.guest("amd64-6.1")
def test_a_users_lock_frame_makes_one_stall_of_many_sleeps(cgroup, watch):
    daemon = watch("--collector.offcpu.lock-frame=poll_latch*=page latch")
    cgroup.spawn(WORKLOADS / "delays", "latch", 1000, 500, stdout=subprocess.DEVNULL)

    def whole():
        """Until the probes know that it is a lock, each sleep stands alone."""
        found = stalls(daemon, reason="lock", function="poll_latch")
        return [stall for stall in found if stall["seconds"] > 0.4]

    stall = wait_for(whole, "a whole wait")[-1]
    assert stall["detail"] == "page latch"
    assert stall["seconds"] == pytest.approx(0.5, abs=0.2)


def test_a_users_idle_frame_hides_a_lock(cgroup, watch):
    daemon = watch("--collector.offcpu.idle-frame=read_table()", "--profile.window=1h")
    [seconds] = delay(cgroup, "mutex")
    idle = daemon.folded(type="offcpu", idle="only").under("read_table")
    assert idle / 1e9 == pytest.approx(seconds, abs=0.05)
    assert not stalls(daemon, reason="lock")


@pytest.mark.guest("amd64-6.1")
def test_a_slow_reply_is_a_stall_and_the_servers_wait_for_a_request_is_not(cgroup, watch):
    daemon = watch("--exemplars.max-per-minute=1000")
    [seconds] = delay(cgroup, "reply", ms=500)
    stall = wait_for(lambda: stalls(daemon, reason="io"), "the slow reply")[0]
    assert stall["function"] == "ask_server"
    assert stall["seconds"] == pytest.approx(seconds, abs=0.1)
    assert {stall["thread"] for stall in stalls(daemon, reason="io")} == {"delays"}

    def dots():
        found = daemon.metrics().exemplars(ACTIVE, reason="io")
        return [series.exemplar.labels["profile_id"] for series in found]

    wait_for(lambda: stall["id"] in dots(), "its dot")


WORKER = """
import queue, sys, threading, time
def compute():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(10000))
def make_many_short_waits():
    for _ in range(300):
        time.sleep(0.001)
def work():
    while True:
        job = jobs.get()
        job()
        print(flush=True)
jobs = queue.Queue()
threading.Thread(target=work, daemon=True).start()
for line in sys.stdin:
    jobs.put(globals()[line.strip()])
"""


def test_a_quiet_workers_first_slow_turn_is_a_stall_and_a_turn_of_waits_is_not(cgroup, watch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    worker = cgroup.spawn(sys.executable, "-c", WORKER, **pipes)
    daemon = watch("--profile.frequency=99")
    wait_for(lambda: daemon.folded(type="offcpu", seconds=1).under("Queue.get"), "its home")
    for job in b"compute\n", b"make_many_short_waits\n":
        worker.stdin.write(job)
        worker.stdout.readline()
        wait_for(lambda: daemon.folded(type="offcpu", seconds=0.3).under("Queue.get"), "its return")

    [stall] = stalls(daemon, reason="busy")
    assert stall["function"] == "compute" and stall["seconds"] > 0.29
    assert daemon.folded(id=stall["id"]).share_under("compute") > 0.8


@pytest.mark.guest("amd64-6.1", "arm64")
def test_both_sides_of_a_deadlock_are_in_every_window(cgroup, watch):
    early, late = cgroup.child("early"), cgroup.child("late")
    early.spawn(WORKLOADS / "stalls", "deadlock", stdout=subprocess.PIPE).stdout.readline()
    daemon = watch()
    late.spawn(WORKLOADS / "stalls", "deadlock", stdout=subprocess.PIPE).stdout.readline()

    def both_sides(group):
        profile = daemon.folded(type="lock", cgroup=group.path, seconds=0.5)
        return all(profile.under(side, "pthread_mutex_lock") for side in SIDES)

    wait_for(lambda: both_sides(early) and both_sides(late), "both sides of each")
    first = int(time.time()) + 1
    wait_for(lambda: time.time() > first + 2.5, "two whole windows")

    for group in (early, late):
        for second, kind in ((first, "offcpu"), (first + 1, "wall")):
            profile = daemon.folded(type=kind, cgroup=group.path, at=second + 0.5)
            assert [profile.under(side) / 1e9 for side in SIDES] == pytest.approx([1, 1], abs=0.3)
        labels = {"cgroup": group.path, "reason": "lock"}
        assert daemon.metrics().value("cpulens_cgroup_offcpu_seconds_total", **labels) > 4


@pytest.mark.long
def test_a_long_wait_is_spread_over_its_windows(cgroup, watch):
    daemon = watch()
    start = time.time()
    sleeper = cgroup.spawn("sleep", "3")
    sleeper.wait()

    selection = {"type": "offcpu", "reason": "sleep", "pid": sleeper.pid}
    assert daemon.folded(**selection).total / 1e9 == pytest.approx(3, abs=0.1)
    for second in range(int(start) + 1, int(start) + 4):
        assert daemon.folded(at=second, **selection).total / 1e9 < 1.4
