"""Runs the programs that leak, and asks for type=inuse beside their own count."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from harness.allocators import environment
from harness.folded import Folded
from harness.paths import WORKLOADS
from harness.waiting import wait_for

FLAGS = ("--collector.disable-defaults", "--collector.profiler")
# The tests of accuracy must not be stopped early on a machine where traps are slow.
UNLIMITED = {"max_overhead": 1000}


def start(cgroup, program, *arguments, allocator="glibc"):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    env = {**environment(allocator), "PYTHONPATH": str(WORKLOADS)}
    process = cgroup.spawn(WORKLOADS / program, *arguments, env=env, **pipes)
    assert process.stdout.readline() == b"ready\n"
    return process


def ask(process, line=""):
    process.stdin.write(f"{line}\n".encode())
    return process.stdout.readline().decode()


def record(daemon, **parameters):
    """Waits out the probes of an earlier request."""

    def attempt():
        reply = daemon.get("/profile", **{"type": "inuse", **parameters})
        return reply.status not in (429, 503) and reply

    return wait_for(attempt, "a recording")


def held(daemon, **parameters):
    return Folded(record(daemon, format="folded", **UNLIMITED, **parameters).ok().text)


def timed_counts(counters, during):
    """Calls `during`, and returns its result with each counter's readings, as (time, value)."""
    readings = {name: [] for name in counters}
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(during)
        for is_last in iter(result.done, None):
            for name, counter in counters.items():
                readings[name].append((time.time(), counter()))
            if is_last:
                return result.result(), readings
            time.sleep(0.02)


def span_of(reply):
    names = "X-Profile-From", "X-Profile-To"
    return [datetime.fromisoformat(reply.headers[name]).timestamp() for name in names]


def growth(readings, reply):
    """By how much a counter grew in the time that the reply covers."""
    start, end = span_of(reply)

    def value_at(moment):
        return min(readings, key=lambda reading: abs(reading[0] - moment))[1]

    return value_at(end) - value_at(start)
