"""Each Ruby's locks and GVL are stalls, and its queues, conditions and joins are not."""

import subprocess
from pathlib import Path

import pytest
from test_ruby import BUILDS, Ruby, pytestmark  # noqa: F401

from harness.sampling import await_stack
from harness.waiting import wait_for

WAITER = Path(__file__).with_name("waiter.rb")


@pytest.mark.parametrize("build", BUILDS)
def test_locks_and_the_gvl(cgroup, watch, build):
    def stalls(**params):
        found = daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]
        return [stall for stall in found if stall["seconds"] > 0.1]

    ruby = Ruby(build)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = cgroup.spawn(*ruby.command, WAITER, **pipes)
    assert process.stdout.readline() == b"ready\n"
    daemon = watch()
    await_stack(daemon, *ruby.names("Object#look_for_work"), type="offcpu")

    for kind, detail in (("mutex", "Mutex"), ("monitor", "Monitor"), ("gvl", "GVL")):
        [victim] = ruby.names(f"Object#take_{kind}")
        process.stdin.write(f"{kind}\n".encode())
        seconds = float(process.stdout.readline())
        stall = wait_for(lambda: stalls(function=victim, reason="lock"), f"the {detail}")[0]
        assert (stall["function"], stall["detail"]) == (victim, detail)
        # Ruby can wake the main thread to watch for signals, which cuts its wait in two.
        assert stall["seconds"] <= seconds + 0.15

    idle = stalls(function="look_for_work", reason="lock")
    assert {stall.get("detail") for stall in idle} <= {"GVL"}
