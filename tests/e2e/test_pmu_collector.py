"""The pmu collector. Software events take the same path as a PMU's, and work on every host."""

import os
import resource
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.metrics import Metrics
from harness.paths import CPULENS, WORKLOADS
from harness.pmu import CPU, ONLY_PMU, has_pmu, need_pmu
from harness.trees import write_tree
from harness.waiting import wait_for

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="counting on a whole CPU needs root")

EVENTS = "cpulens_pmu_events_total"
ENABLED = "cpulens_pmu_enabled_seconds_total"
RUNNING = "cpulens_pmu_running_seconds_total"


@pytest.fixture
def count(watch):
    return lambda events, *flags, **options: watch(
        *ONLY_PMU, f"--collector.pmu.events={events}", *flags, **options
    )


def labels_of(metrics, label, name=EVENTS):
    return {series.labels[label] for series in metrics.select(name)}


def growth(before, after, name, event, cpu=CPU):
    labels = {"cpu": str(cpu), "event": event}
    return after.value(name, **labels) - before.value(name, **labels)


def test_the_cpu_clock_counts_the_time_that_passes(count):
    daemon = count("{cpu-clock, page-faults}, context-switches")
    times = [time.monotonic()]
    before = daemon.metrics()
    times.append(time.monotonic())
    time.sleep(0.3)
    times.append(time.monotonic())
    after = daemon.metrics()
    times.append(time.monotonic())

    assert labels_of(after, "event") == {"cpu-clock", "page-faults", "context-switches"}
    assert len(labels_of(after, "cpu")) == os.sysconf("SC_NPROCESSORS_ONLN")
    for name, per_second in [(EVENTS, 1e9), (ENABLED, 1), (RUNNING, 1)]:
        seconds = growth(before, after, name, "cpu-clock") / per_second
        assert (times[2] - times[1]) * 0.99 <= seconds <= (times[3] - times[0]) * 1.01


def test_each_event_of_a_group_gets_its_own_value(count):
    # Without a PMU the first event is left out, and the second has to lead the group.
    daemon = count("{cycles,page-faults,cpu-clock}")
    before = daemon.metrics()
    subprocess.run(["true"], check=True)
    after = daemon.metrics()
    faults, clock = (
        after.total(EVENTS, event=event) - before.total(EVENTS, event=event)
        for event in ("page-faults", "cpu-clock")
    )
    assert 20 < faults < clock / 100


@pytest.mark.parametrize(
    "events,cause",
    [
        ("cycles,instrutcions", 'unknown event "instrutcions"; the nearest are instructions'),
        ("faults", "write page-faults"),
        ("page-fault:u", "the nearest are page-faults"),
        ("cycles:zz", "invalid event attribute"),
        ("{cycles,instructions", "closing brace"),
        ("{cycles,{branches}}", "stray brace"),
        ("cycles,,branches", "empty name"),
        ("cycles,{cycles,branches}", "listed twice"),
        (",".join(f"r{code:x}" for code in range(1, 66)), "more than 64"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_list_of_events_is_refused(events, cause):
    command = [CPULENS, "--config.check", f"--collector.pmu.events={events}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode != 0
    assert cause in result.stderr.replace('\\"', '"').lower()


def test_without_a_pmu_the_collector_is_unsupported(watch):
    if has_pmu():
        pytest.skip("this host has a PMU")
    daemon = watch(*ONLY_PMU)
    metrics = daemon.metrics()
    assert metrics.value("cpulens_collector_supported", collector="pmu") == 0
    assert not [series for series in metrics.series if series.name.startswith("cpulens_pmu")]
    assert daemon.log.count("virtual PMU") == 1


def count_with_descriptors(count, soft, hard):
    names = ["cpu-clock", "task-clock", "page-faults", "cs", "migrations", "minor-faults"]
    names = [name + mode for name in names for mode in ("", ":u", ":k", ":u:k", ":k:u", ":u=1")]
    return count(
        ",".join(names), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    )


def test_a_low_soft_limit_on_descriptors_is_raised(count):
    daemon = count_with_descriptors(count, 32, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    assert len(daemon.metrics().select(EVENTS, cpu=str(CPU))) == 36


def test_a_low_hard_limit_on_descriptors_is_named(count):
    daemon = count_with_descriptors(count, 32, 32)
    assert daemon.metrics().value("cpulens_collector_success", collector="pmu") == 0
    assert "raise the limit of 32 descriptors" in daemon.log


def test_only_online_cpus_are_counted(count, tmp_path):
    sysfs = write_tree(tmp_path / "sys", {"devices/system/cpu/online": f"{CPU}\n"})
    assert labels_of(count("cs", f"--path.sysfs={sysfs}").metrics(), "cpu") == {str(CPU)}


@contextmanager
def second_cpu_offline():
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    try:
        yield
    finally:
        online.write_text("1")


@pytest.mark.guest_only("amd64", "arm64")
def test_a_cpu_goes_offline_and_returns(second_cpu, count, cgroup):
    def clocks():
        """Of an event alone, of one in a group, and of the samples."""
        metrics = daemon.metrics()
        return [
            metrics.value(EVENTS, cpu="1", event="cpu-clock"),
            metrics.value(EVENTS, cpu="1", event="cpu-clock:k"),
            metrics.total("cpulens_cgroup_pmu_events_total", event="cpu-clock"),
        ]

    def assert_counting_from(start):
        def least_gain():
            return min(now - then for now, then in zip(clocks(), start))

        assert least_gain() >= 0
        os.sched_setaffinity(spinner.pid, {1})
        wait_for(lambda: least_gain() > 1e9, "CPU 1 to count again", timeout=20)

    daemon = count("cpu-clock,{cs,cpu-clock:k}", "--collector.cpu", "--profile.window=1m")
    spinner = cgroup.spawn(WORKLOADS / "spin")
    start = clocks()
    with second_cpu_offline():
        assert {s.labels["cpu"] for s in daemon.metrics().series if "cpu" in s.labels} == {"0"}
    assert_counting_from(start)
    assert labels_of(daemon.metrics(), "cpu", "cpulens_cpu_seconds_total") == {"0", "1"}

    start = clocks()
    with second_cpu_offline():
        pass  # Unseen by the daemon, which finds only that its events have stopped.
    assert_counting_from(start)


@contextmanager
def counted_loop(daemon, instructions):
    """Gives a function that runs the loop and returns a scrape from each side of it."""

    def run():
        # Parsing comes last, because the CPU's counters would count it too.
        before = daemon.get("/metrics")
        loop.stdin.write(b"\n")
        assert loop.stdout.readline()
        after = daemon.get("/metrics")
        return Metrics(before.text), Metrics(after.text)

    command = [WORKLOADS / "counted_loop", str(instructions)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as loop:
        os.sched_setaffinity(loop.pid, {CPU})
        yield run


@pytest.mark.guest("arm64")
def test_a_loop_of_known_length(count):
    need_pmu()
    instructions = 2_000_000_000
    with counted_loop(count("{cycles:u,instructions:u}"), instructions) as run:

        def undisturbed():
            counted = growth(*run(), EVENTS, "instructions:u")
            assert counted >= instructions * 0.99
            return counted <= instructions * 1.01

        # Whatever else runs on that CPU is counted too, so it may take a few tries.
        wait_for(undisturbed, "a count within 1%", timeout=30)


@pytest.mark.guest_only("arm64")
def test_a_partial_pmu_gives_what_it_has(cgroup, watch):
    """This one takes two cycles for each instruction, and has no branch or cache events."""
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(*ONLY_PMU)
    wait_for(lambda: daemon.metrics().select("cpulens_pmu_ipc"), "a window to end")
    metrics = daemon.metrics()
    assert metrics.value("cpulens_pmu_ipc") == pytest.approx(0.5, rel=0.01)
    assert labels_of(metrics, "event", ENABLED) == {"cycles", "instructions"}
    assert not [series for series in metrics.series if series.name.endswith("_miss_ratio")]
    assert daemon.log.count("the event cache-misses is not counted") == 1


# Twelve spellings of the raw code for cycles, to share the arm64 guest's 7 counters.
TWELVE_EVENTS = ["r" + "11".zfill(width) for width in range(2, 14)]


@pytest.mark.guest_only("arm64")
def test_events_that_outnumber_counters_are_scaled(cgroup, count):
    """A busy CPU runs at 1 GHz there."""
    cgroup.spawn(WORKLOADS / "spin")
    daemon = count(",".join(TWELVE_EVENTS))

    def scrapes_with_every_counter_in_use():
        """The daemon starts on half of them, and learns how many there are."""
        found = []
        for _ in range(12):
            found.append(daemon.metrics())
            time.sleep(0.2)
        running, enabled = (
            sum(growth(found[1], found[-1], name, event) for event in TWELVE_EVENTS)
            for name in (RUNNING, ENABLED)
        )
        print(f"{12 * running / enabled:.1f} counters were in use")
        return running / enabled > 6.5 / 12 and found

    scrapes = wait_for(scrapes_with_every_counter_in_use, "seven counters to be in use")
    for event in TWELVE_EVENTS:
        totals = [scrape.total(EVENTS, event=event) for scrape in scrapes]
        cycles, enabled, running = (
            growth(scrapes[1], scrapes[-1], name, event) for name in (EVENTS, ENABLED, RUNNING)
        )
        assert totals == sorted(totals)
        assert running / enabled == pytest.approx(7 / 12, abs=0.15)
        assert cycles == pytest.approx(enabled * 1e9, rel=0.1)


@pytest.mark.guest_only("arm64")
def test_turns_are_long_and_fill_the_counters(count):
    """Left to the kernel, every event would run for a part of 0.2 s."""

    def shares():
        before = daemon.metrics()
        time.sleep(0.2)
        after = daemon.metrics()
        return sorted(
            round(growth(before, after, RUNNING, event) / growth(before, after, ENABLED, event), 2)
            for event in TWELVE_EVENTS
        )

    daemon = count(",".join(TWELVE_EVENTS), "--profile.window=10s")
    wait_for(lambda: shares() == [0] * 5 + [1] * 7, "seven events to have the PMU", timeout=10)


@pytest.mark.guest_only("arm64")
def test_a_group_that_never_runs_is_reported(count):
    command = [WORKLOADS / "hold_counters"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        daemon = count("{cycles,instructions}")
        wait_for(lambda: "never gets to run" in daemon.log, "the report")
        metrics = daemon.metrics()
    assert not metrics.select(EVENTS) and not metrics.select("cpulens_pmu_ipc")
    assert metrics.value(RUNNING, event="cycles") == 0 < metrics.value(ENABLED, event="cycles")
    wait_for(lambda: daemon.metrics().value(EVENTS, event="cycles"), "counting to start")
