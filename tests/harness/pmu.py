"""What the tests of performance counters share."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from harness.paths import WORKLOADS

ONLY_PMU = ("--collector.disable-defaults", "--collector.pmu")
SOFTWARE_EVENTS = {"cpu-clock", "page-faults"}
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
    return bool(perf_stat([event], "true").get(event))


def has_pmu():
    devices = Path("/sys/bus/event_source/devices")
    return (devices / "cpu").exists() or any(devices.glob("*/cpus"))


def need_pmu():
    """CI accepts this skip, so sysfs and perf must agree on it. The daemon has no say."""
    if has_pmu():
        return
    assert "arm64" not in os.environ.get("CPULENS_MACHINE", ""), "this guest has lost its PMU"
    assert is_counted("cpu-clock"), "perf does not work, so it cannot tell whether there is a PMU"
    assert not is_counted("cycles"), "perf counts cycles, but sysfs lists no PMU"
    pytest.skip("this host has no PMU")


def need_events(*events):
    """Every host has the software events, so only a hardware event can skip a test."""
    for event in sorted(set(events) - SOFTWARE_EVENTS):
        need_pmu()
        if not is_counted(event):
            pytest.skip(f"this PMU does not count {event}")


def need_sampling(*events):
    need_events(*events)
    for event in sorted(set(events) - SOFTWARE_EVENTS):
        record = ["perf", "record", "-e", event, "-o", "/dev/null", "true"]
        if subprocess.run(record, capture_output=True).returncode:
            pytest.skip("this PMU counts, but cannot sample")


def run_characters(cgroup, *names):
    """Starts tests/workloads/characters.c on CPU, and returns once it is at work."""
    process = cgroup.spawn(WORKLOADS / "characters", *names, stdout=subprocess.PIPE)
    os.sched_setaffinity(process.pid, {CPU})
    with process.stdout:
        assert process.stdout.readline()
    return process
