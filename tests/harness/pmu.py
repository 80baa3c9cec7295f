"""What the tests of performance counters share."""

import functools
import os
import shutil
import subprocess

import pytest

from harness.paths import WORKLOADS

ONLY_PMU = ("--collector.disable-defaults", "--collector.pmu")
CPU = max(os.sched_getaffinity(0))


def perf_stat(events, *arguments):
    """The counts that `perf stat` gives, for those of the events that it could count."""
    command = ["perf", "stat", "-x,", "-e", ",".join(events), *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    counts = {}
    for count, unit, name, *_ in (line.split(",") for line in lines if line.count(",") > 2):
        # A hybrid CPU has a line for each kind of core, such as cpu_core/cycles/.
        event = name.strip("/").split("/")[-1]
        if event in events and count[:1].isdigit():
            counts[event] = counts.get(event, 0) + float(count) * (1e6 if unit == "msec" else 1)
    return counts


@functools.cache
def is_counted(event):
    return bool(shutil.which("perf") and perf_stat([event], "true").get(event))


def need_events(*events):
    for event in events:
        if not is_counted(event):
            pytest.skip(f"`perf stat` counts no {event} here: this needs a real PMU")


def run_characters(cgroup, *names):
    """Starts tests/workloads/characters.c on CPU, and returns once it is at work."""
    process = cgroup.spawn(WORKLOADS / "characters", *names, stdout=subprocess.PIPE)
    os.sched_setaffinity(process.pid, {CPU})
    with process.stdout:
        assert process.stdout.readline()
    return process
