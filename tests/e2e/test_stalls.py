"""The waits that matter are found, idle ones are not, and one that never ends is seen."""

import subprocess
import time

import pytest

from harness.paths import SANITIZED, WORKLOADS
from harness.waiting import wait_for

BUCKET = "cpulens_offcpu_seconds_bucket"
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
    daemon.folded(type="offcpu", seconds=2)
    known = time.time()
    assert daemon.folded(type="offcpu", seconds=3).under("idle") > 100e9

    # On a busy machine they can be late for a CPU, and that is a stall.
    assert {stall["reason"] for stall in stalls(daemon, from_=known + 1)} <= {"runqueue"}
    recent = [s for s in daemon.metrics().exemplars(BUCKET) if s.exemplar.timestamp > known]
    assert {series.labels["reason"] for series in recent} <= {"runqueue"}


@pytest.mark.long
def test_a_wait_that_is_unusual_for_its_stack_is_a_stall(cgroup, watch):
    """A read that has always been answered at once, and then is not."""
    daemon = watch()
    reader = cgroup.spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)
    started = time.time()
    while time.time() < started + 2:
        reader.stdin.write(b"x")
        time.sleep(0.002)
    time.sleep(2)
    reader.stdin.write(b"x")

    [stall, *_] = wait_for(lambda: stalls(daemon, reason="io"), "the slow read")
    assert stall["seconds"] == pytest.approx(2, abs=0.2)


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
