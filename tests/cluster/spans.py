"""Drives the programs that serve two traced requests at once."""

import subprocess
from collections import namedtuple

from harness.paths import WORKLOADS
from harness.waiting import wait_for

Span = namedtuple("Span", "name trace_id span_id")


def start(cgroup, program, *libraries):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process = cgroup.spawn(*(WORKLOADS / name for name in (program, *libraries)), **pipes)
    assert process.stdout.readline() == b"ready\n"
    return process


def serve_two(process):
    process.stdin.write(b"\n")
    return [Span(*process.stdout.readline().decode().split()) for _ in range(2)]


def stalls_of(daemon, span):
    return daemon.get("/api/v1/stalls", reason="lock", trace_id=span.trace_id).ok().json()["stalls"]


def serve_until_seen(daemon, process):
    """A program's first requests come before the daemon knows it, and Go's waits are sampled."""

    def served():
        spans = serve_two(process)
        daemon.folded(seconds=0.3)
        profiles = (daemon.folded(trace_id=span.trace_id).total for span in spans)
        return all(stalls_of(daemon, span) for span in spans) and all(profiles) and spans

    return wait_for(served, "two requests with their stalls")
