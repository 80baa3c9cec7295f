"""Each CPython's locks and GIL are stalls, and its queues, events and pools are not."""

import subprocess
from pathlib import Path

import pytest
from test_python import command_of

from harness.waiting import wait_for

WAITER = Path(__file__).with_name("waiter.py")


@pytest.mark.parametrize("build", ["debian", "3.9", "3.12", "3.13"])
@pytest.mark.long
def test_locks_and_the_gil(cgroup, watch, build):
    def plant(kind):
        process.stdin.write(f"{kind}\n".encode())
        return float(process.stdout.readline())

    def stalls(**params):
        found = daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]
        return [stall for stall in found if stall["seconds"] > 0.2]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = cgroup.spawn(*command_of(build), "-BI", WAITER, **pipes)
    assert process.stdout.readline() == b"ready\n"
    daemon = watch()
    wait_for(lambda: daemon.folded(type="offcpu", seconds=1).under("look_for_work"), "its frames")

    seconds = plant("lock")
    [stall] = wait_for(lambda: stalls(reason="lock"), "the wait for the lock")
    assert (stall["function"], stall["detail"]) == ("take_lock", "Python lock")
    assert stall["seconds"] == pytest.approx(seconds, abs=0.1)

    seconds = plant("gil")
    [stall] = wait_for(lambda: stalls(function="take_gil_back"), "the wait for the GIL")
    assert (stall["reason"], stall["function"], stall["detail"]) == ("lock", "take_gil_back", "GIL")
    assert stall["seconds"] == pytest.approx(seconds - 0.1, abs=0.1)

    assert {stall.get("detail") for stall in stalls(function="look_for_work")} <= {"GIL"}
