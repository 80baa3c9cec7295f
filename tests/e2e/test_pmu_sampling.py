"""Counters by cgroup, and event profiles. Software events take the same path as a PMU's."""

import gzip
import re
import signal
import subprocess
import time
from math import sqrt
from pathlib import Path

import pytest

from harness.cgroup import VERSION
from harness.paths import CPULENS
from harness.pmu import CPU, ONLY_PMU, need_events, need_sampling, perf_stat, run_characters
from harness.skips import need_perf_without_sys_admin
from harness.waiting import wait_for

BY_CGROUP = "cpulens_cgroup_pmu_events_total"
BY_CPU = "cpulens_pmu_events_total"
SAMPLES = "cpulens_profile_samples_total"
LOST = "cpulens_profile_lost_samples_total"
BUDGET_HZ = 30


@pytest.fixture
def sample(watch):
    return lambda events, *flags, **options: watch(
        *ONLY_PMU, f"--collector.pmu.events={events}", *flags, **options
    )


@pytest.fixture
def sample_hardware(sample):
    """The same, or a skip unless a real PMU can sample the events."""

    def start(*events):
        need_sampling(*events)
        return sample("{" + ",".join(events) + "}")

    return start


def after_samples(daemon, event, more):
    """A scrape from when the event has had so many more samples."""
    goal = daemon.metrics().total(SAMPLES, type=event) + more

    def enough():
        metrics = daemon.metrics()
        return metrics.total(SAMPLES, type=event) >= goal and metrics

    return wait_for(enough, f"{more} samples of {event}", timeout=120, interval=0.5)


def gain(before, after, cgroup, event):
    labels = {"cgroup": cgroup.path, "event": event}
    return after.total(BY_CGROUP, **labels) - before.total(BY_CGROUP, **labels)


def minor_faults(process):
    return int(Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()[7])


def cpu_ns(process):
    return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])


def heaviest_leaf(profile):
    return max(
        {stack[-1] for stack in profile.stacks},
        key=lambda leaf: profile.sum(lambda stack: stack[-1] == leaf),
    )


def check_exemplars(daemon, cgroup, event, function):
    def exemplars():
        metrics = daemon.metrics()
        found = [
            metrics.exemplars(BY_CPU, cpu=str(CPU), event=event),
            metrics.exemplars(BY_CGROUP, cgroup=cgroup.path, event=event),
        ]
        return all(found) and [series.exemplar for series, in found]

    for exemplar in wait_for(exemplars, "an exemplar on both counters", interval=0.5):
        profile_id = exemplar.labels["profile_id"]
        assert daemon.folded(id=profile_id).under("main", function)
        assert f"Profile: {event} " in daemon.get("/profile", id=profile_id, format="top").text


def test_faults_are_credited_to_their_cgroup_and_function(cgroup, sample, tmp_path):
    daemon = sample("page-faults", f"--storage.path={tmp_path}", "--exemplars.max-per-minute=60")
    process = run_characters(cgroup, "touch", "add")
    before, faults = after_samples(daemon, "page-faults", 10), -minor_faults(process)
    after = after_samples(daemon, "page-faults", 60)
    faults += minor_faults(process)

    # Other processes' faults on that CPU make this a sample rather than a count.
    assert gain(before, after, cgroup, "page-faults") == pytest.approx(faults, rel=0.4)
    assert {series.labels["cgroup"] for series in after.select(BY_CGROUP)} == {cgroup.path}
    assert daemon.folded(type="page-faults").share_under("main", "touch") > 0.9
    assert b"page_faults" in gzip.decompress(daemon.get("/profile", type="page-faults").ok().body)
    assert daemon.get("/api/v1/timeline").ok().json()["types"] == ["page-faults"]
    check_exemplars(daemon, cgroup, "page-faults", "touch")

    daemon.stop()
    again = sample("context-switches", f"--storage.path={tmp_path}")
    assert again.folded(type="page-faults").under("main", "touch")


def check_split(cgroup, sample, event, samples):
    """Two cgroups share one CPU, 3 to 1. Returns the events in a nanosecond of their time."""
    groups = [cgroup.child("three"), cgroup.child("one")]
    daemon = sample(event, "--exemplars.max-per-minute=600")
    for group, weight in zip(groups, (300, 100)):
        (group.directory / ("cpu.weight" if VERSION == 2 else "cpu.shares")).write_text(str(weight))
    processes = [run_characters(group, "add") for group in groups]

    before, used_before = daemon.metrics(), [cpu_ns(process) for process in processes]
    after = after_samples(daemon, event, samples)
    used = [cpu_ns(process) - earlier for process, earlier in zip(processes, used_before)]
    counted = [gain(before, after, group, event) for group in groups]

    share = used[0] / sum(used)
    assert share == pytest.approx(0.75, abs=0.05)
    error = sqrt(share * (1 - share) / samples)
    assert counted[0] / sum(counted) == pytest.approx(share, abs=4.5 * error)
    check_exemplars(daemon, groups[0], event, "add")
    return sum(counted) / sum(used)


@pytest.mark.long
def test_the_clock_is_split_between_two_cgroups(cgroup, sample):
    assert check_split(cgroup, sample, "cpu-clock", 100) == pytest.approx(1, abs=0.4)


@pytest.mark.guest_only("arm64")
def test_cycles_are_split_between_two_cgroups(cgroup, sample):
    """A busy CPU runs at 1 GHz there."""
    assert check_split(cgroup, sample, "cycles", 120) == pytest.approx(1, abs=0.1)


@pytest.mark.guest_only("arm64")
def test_weights_allow_for_turns_and_lost_samples(cgroup, sample):
    """Eight events take turns in two groups, and this PMU misses overflows of instructions."""
    raw = ["r" + "11".zfill(width) for width in range(2, 8)]
    groups = [["cycles", "instructions", *raw[:3]], raw[3:]]
    daemon = sample(",".join("{" + ",".join(group) + "}" for group in groups))
    run_characters(cgroup, "add")
    before = after_samples(daemon, "cycles", 2)
    after = after_samples(daemon, "cycles", 25)

    for event in ("cycles", "instructions", raw[-1]):
        on_cpu = after.total(BY_CPU, event=event) - before.total(BY_CPU, event=event)
        assert gain(before, after, cgroup, event) == pytest.approx(on_cpu, rel=0.25), event
    assert ipc_by_function(daemon)["add"] == pytest.approx(0.5, rel=0.25)


@pytest.mark.long
def test_a_jump_in_the_rate_is_answered_inside_the_window(cgroup, sample):
    """At the first period, these faults would overflow over 600 times."""
    daemon = sample("{page-faults,minor-faults,major-faults,cs}", "--profile.window=1h")
    start = time.monotonic()
    process = run_characters(cgroup, "touch")
    wait_for(lambda: minor_faults(process) > 1_000_000, "a million faults")
    process.send_signal(signal.SIGSTOP)
    seconds = time.monotonic() - start

    table = daemon.get("/profile", type="page-faults", format="top").ok().text
    overflows = sum(map(int, re.search(r"(\d+) samples, (\d+) lost", table).groups()))
    assert 16 <= overflows < 150 + 2.5 * BUDGET_HZ / 4 * seconds


@pytest.mark.long
def test_a_stopped_daemon_loses_stacks_and_no_counts(cgroup, sample):
    daemon = sample("page-faults", "--profile.window=1h")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        process = run_characters(cgroup, "touch")
        wait_for(lambda: minor_faults(process) > 500_000, "the faults")
        process.send_signal(signal.SIGSTOP)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    metrics = daemon.metrics()
    assert metrics.value(LOST, type="page-faults", cause="over_budget") > 100
    assert metrics.value(BY_CGROUP) == pytest.approx(minor_faults(process), rel=0.15)


@pytest.mark.guest("amd64-6.12")
def test_cgroups_are_limited_and_forgotten(cgroup, sample):
    def cgroups():
        return {series.labels["cgroup"] for series in daemon.metrics().select(BY_CGROUP)}

    first, second = cgroup.child("first"), cgroup.child("second")
    daemon = sample("page-faults", "--collector.cgroup.max=1")
    run_characters(first, "touch")
    wait_for(lambda: cgroups() == {first.path}, "the first cgroup")
    run_characters(second, "touch")
    wait_for(lambda: cgroups() == {first.path, "[overflow]"}, "the second to overflow")
    first.remove()
    wait_for(lambda: cgroups() == {second.path, "[overflow]"}, "the second to get the place")


def test_without_bpf_the_cpus_are_still_counted(cgroup, sample, tmp_path):
    need_perf_without_sys_admin()
    program = tmp_path / "without-bpf"
    program.write_text(f'#!/bin/sh\nexec setpriv --bounding-set=-bpf,-sys_admin {CPULENS} "$@"\n')
    program.chmod(0o755)
    daemon = sample("cpu-clock", program=program)
    metrics = daemon.metrics()
    assert metrics.value(BY_CPU, cpu=str(CPU)) > 0 and not metrics.select(BY_CGROUP)
    assert daemon.log.count("not told apart by cgroup") == 1


def test_the_listed_events_can_be_counted(sample):
    lines = subprocess.check_output([CPULENS, "events"], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in lines)
    assert kinds["page-faults"] == "software" and "faults" not in kinds
    software = {name for name, kind in kinds.items() if kind == "software"}
    metrics = sample(",".join(software)).metrics()
    assert {series.labels["event"] for series in metrics.select(BY_CPU)} == software


@pytest.mark.parametrize("event", ["cpu-clock", "instructions"])
def test_a_cpu_agrees_with_perf_stat(cgroup, sample, event):
    need_events(event)
    daemon = sample(event)
    run_characters(cgroup, "add")

    def agrees():
        # perf counts for a little less than the time between the scrapes, so compare rates.
        before = daemon.metrics()
        counts = perf_stat([event, "duration_time"], "-C", CPU, "sleep", 1)
        after = daemon.metrics()
        ours, seconds = (
            after.value(name, cpu=str(CPU)) - before.value(name, cpu=str(CPU))
            for name in (BY_CPU, "cpulens_pmu_enabled_seconds_total")
        )
        theirs = counts[event] / counts["duration_time"] * 1e9
        return ours / seconds == pytest.approx(theirs, rel=0.05)

    wait_for(agrees, "a second in which the two agree within 5%", timeout=30)


def ipc_by_function(daemon):
    table = daemon.get("/profile", type="cycles", format="top").ok().text
    return {name: float(ipc) for ipc, name in re.findall(r"% +(\d+\.\d\d)[ ~] +(\S+)\n", table)}


def test_ipc_tells_arithmetic_from_a_pointer_chase(cgroup, sample_hardware):
    """They differ some fifty times, so the chase's instructions may get no sample at all."""
    daemon = sample_hardware("cycles", "instructions")
    groups = {name: cgroup.child(name) for name in ("chase", "add")}
    for name, group in groups.items():
        run_characters(group, name)
    before, after = daemon.metrics(), after_samples(daemon, "cycles", 100)

    by_cgroup = {
        name: gain(before, after, group, "instructions") / gain(before, after, group, "cycles")
        for name, group in groups.items()
    }
    for ipc in (by_cgroup, ipc_by_function(daemon)):
        assert ipc["add"] > 3 * ipc["chase"]


@pytest.mark.parametrize(
    "event,function",
    [("page-faults", "touch"), ("cache-misses", "chase"), ("branch-misses", "guess")],
)
@pytest.mark.long
def test_the_guilty_function_is_on_top(cgroup, sample_hardware, event, function):
    daemon = sample_hardware(event)
    run_characters(cgroup, "add", function)
    since = time.time() + 1  # The window in which the chain was built is left out.
    after_samples(daemon, event, 30)
    after_samples(daemon, event, 30)
    assert heaviest_leaf(daemon.folded(type=event, **{"from": since})) == function
