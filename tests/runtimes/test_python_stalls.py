"""Each CPython's locks, GIL and pauses are stalls, and its queues, events and pools are not."""

import subprocess
from pathlib import Path

import pytest
from pythons import builds, command_of, conda

from harness.waiting import wait_for

WAITER = Path(__file__).with_name("waiter.py")

pytestmark = pytest.mark.long


class Waiter:
    def __init__(self, cgroup, watch, python):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = cgroup.spawn(*python, "-BI", WAITER, **pipes)
        assert self.process.stdout.readline() == b"ready\n"
        self.daemon = watch()
        wait_for(
            lambda: self.daemon.folded(type="offcpu", seconds=1).under("look_for_work"),
            "its frames",
        )

    def plant(self, kind):
        """Returns the length of the wait, and the thread that caused it."""
        self.process.stdin.write(f"{kind}\n".encode())
        seconds, holder = self.process.stdout.readline().split()
        return float(seconds), int(holder)

    def stalls(self, function):
        found = self.daemon.get("/api/v1/stalls", function=function).ok().json()["stalls"]
        return [
            stall for stall in found if stall["seconds"] > 0.2 and stall["reason"] != "runqueue"
        ]

    def expect(self, kind, function, reason, detail):
        """Returns by how much the stall is shorter than the planted wait."""
        seconds, _ = self.plant(kind)
        [stall] = wait_for(lambda: self.stalls(function), f"the stall in {function}")
        assert (stall["reason"], stall.get("detail")) == (reason, detail)
        assert stall["function"] == function
        return seconds - stall["seconds"]

    def await_kinds(self, kind, function):
        """Plants until there is a stall, and returns the reasons and details of those there are."""

        def kinds():
            self.plant(kind)
            return {(stall["reason"], stall.get("detail")) for stall in self.stalls(function)}

        return wait_for(lambda: kinds() - {("sleep", None)}, f"the stall in {function}")

    def await_holder(self, kind, function):
        """Plants until a stall names its holder, which too few samples can leave unknown."""
        holders = set()

        def named():
            holders.add(self.plant(kind)[1])
            causes = [cause for stall in self.stalls(function) for cause in stall.get("cause", [])]
            return any(c["relation"] == "held_lock" and c.get("tid") in holders for c in causes)

        wait_for(named, f"the holder that {function} waited for")

    def idle_details(self):
        return {stall.get("detail") for stall in self.stalls("look_for_work")}


def with_gil(*usual):
    return [build for build in builds(*usual) if not build.endswith("t")] or usual[-1:]


@pytest.mark.parametrize("build", with_gil("debian", "3.9", "3.12", "3.15"))
def test_locks_and_the_gil(cgroup, watch, build):
    waiter = Waiter(cgroup, watch, command_of(build))
    assert waiter.expect("lock", "take_lock", "lock", "Python lock") == pytest.approx(0, abs=0.1)
    assert waiter.expect("gil", "take_gil_back", "lock", "GIL") == pytest.approx(0.1, abs=0.1)
    assert waiter.idle_details() <= {"GIL"}


@pytest.mark.parametrize("build", with_gil("3.15"))
def test_the_holder_of_the_gil_is_named(cgroup, watch, build):
    Waiter(cgroup, watch, command_of(build)).await_holder("busy", "take_gil_back")


def with_and_without_symbols():
    """A stripped 3.13t does not show which lock or pause a thread waits for."""
    free = [build for build in builds() if build.endswith("t")]
    return [(build, True) for build in free] + [("3.14t", False)]


@pytest.mark.parametrize("build, symbols", with_and_without_symbols())
def test_locks_and_pauses_with_free_threading(cgroup, watch, build, symbols):
    waiter = Waiter(cgroup, watch, [conda(build) / "bin/python3"] if symbols else command_of(build))
    assert waiter.await_kinds("lock", "take_lock") == {("lock", "Python lock")}
    assert waiter.await_kinds("object", "take_list") == {("lock", "object lock")}
    assert waiter.await_kinds("gc", "resume_in_a_pause") == {("gc", "stop the world")}
    waiter.await_holder("lock", "take_lock")
    assert "Python lock" not in waiter.idle_details()
