"""The cpu collector, on copies of /proc/stat and on the real one."""

import os
import subprocess

import pytest

from harness import http
from harness.metrics import Metrics
from harness.paths import WORKLOADS
from harness.trees import write_tree
from harness.waiting import free_port, wait_for

ONLY_CPU = ("--collector.disable-defaults", "--collector.cpu")
SECONDS = "cpulens_cpu_seconds_total"
GUEST_SECONDS = "cpulens_cpu_guest_seconds_total"
UTILIZATION = "cpulens_cpu_utilization_ratio"


@pytest.fixture
def scrape_with(tmp_path, start_daemon):
    """Scrapes one daemon, after putting these lines in its /proc/stat."""
    daemons = []

    def scrape(*lines):
        text = "".join(f"{line}\n" for line in ["cpu  1 2 3 4 5 6 7 8 9 10", *lines, "ctxt 5"])
        procfs = write_tree(tmp_path / "proc", {"stat": text})
        if not daemons:
            daemons.append(start_daemon(*ONLY_CPU, f"--path.procfs={procfs}"))
        return daemons[0].metrics()

    return scrape


def test_guest_time_has_its_own_family(scrape_with):
    metrics = scrape_with("cpu0 100 0 0 100 0 0 0 0 60 0")
    assert metrics.total(SECONDS) == 2
    assert metrics.value(GUEST_SECONDS, cpu="0", mode="user") == 0.6
    assert metrics.value(GUEST_SECONDS, cpu="0", mode="nice") == 0


def test_a_counter_that_steps_back_holds(scrape_with):
    for ticks, seconds in [(548282, 5482.82), (548281, 5482.82), (548283, 5482.83)]:
        metrics = scrape_with(f"cpu0 1 0 0 1000 {ticks} 0 0 0 0 0")
        assert metrics.value(SECONDS, mode="iowait") == seconds


def test_a_long_fall_of_idle_time_is_a_reset(scrape_with):
    scrape_with("cpu0 500 0 0 1000 0 0 0 0 0 0")
    assert scrape_with("cpu0 500 0 0 990 0 0 0 0 0 0").value(SECONDS, mode="idle") == 10
    metrics = scrape_with("cpu0 3 0 0 7 0 0 0 0 0 0")
    assert [metrics.value(SECONDS, mode=mode) for mode in ("user", "idle")] == [0.03, 0.07]


def test_only_listed_cpus_have_series(scrape_with):
    for cpus in (["0", "1", "8"], ["0", "8"]):
        metrics = scrape_with(*(f"cpu{cpu} 1 0 0 1 0 0 0 0 0 0" for cpu in cpus))
        assert {s.labels["cpu"] for s in metrics.series if "cpu" in s.labels} == set(cpus)


def test_utilization_is_the_busy_share_of_the_last_window(scrape_with):
    assert scrape_with("cpu0 900 0 0 100 0 0 0 0 0 0").value(UTILIZATION) is None
    later = "cpu0 920 0 10 160 10 0 0 0 20 0"
    assert wait_for(lambda: scrape_with(later).value(UTILIZATION), "a window to end") == 0.3


def test_a_damaged_file_fails_the_collector_until_it_is_mended(scrape_with):
    for line, success in [("cpu0 1 x", 0), ("cpu99999999 1 1 1 1", 0), ("cpu0 1 1 1 1", 1)]:
        metrics = scrape_with(line)
        assert metrics.value("cpulens_collector_success", collector="cpu") == success
        assert len(metrics.select(SECONDS)) == 4 * success


@pytest.fixture
def node_exporter():
    """Returns a function that scrapes it."""
    port = free_port()
    command = ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *ONLY_CPU]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: http.answers(port, "/"), "node_exporter")
            yield lambda: Metrics(http.request(port, "/metrics").ok().text)
        finally:
            process.terminate()


def test_seconds_agree_with_node_exporter(start_daemon, node_exporter):
    daemon = start_daemon(*ONLY_CPU)
    before, ours, after = node_exporter(), daemon.metrics(), node_exporter()
    for name in (SECONDS, GUEST_SECONDS):
        theirs = name.replace("cpulens", "node")
        assert len(ours.select(name)) == len(before.select(theirs)) > 0
        for series in ours.select(name):
            low, high = (scrape.value(theirs, **series.labels) for scrape in (before, after))
            # The kernel moves the current sleep between idle and iowait.
            slack = 1 if series.labels["mode"] in ("idle", "iowait") else 0
            assert low - slack <= series.value <= high + slack, series


def test_a_spinner_fills_its_cpu(cgroup, start_daemon):
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(cgroup.spawn(WORKLOADS / "spin").pid, {cpu})
    daemon = start_daemon(*ONLY_CPU)
    wait_for(lambda: daemon.metrics().total(UTILIZATION, cpu=str(cpu)) > 0.95, "a full CPU")


def test_user_time_leads_to_the_profile_of_its_cpu(cgroup, watch):
    cpu = max(os.sched_getaffinity(0))
    os.sched_setaffinity(cgroup.spawn(WORKLOADS / "spin").pid, {cpu})
    daemon = watch(*ONLY_CPU, "--collector.profiler", "--profile.frequency=99")
    (series,) = wait_for(
        lambda: daemon.metrics().exemplars(SECONDS, cpu=str(cpu), mode="user"), "an exemplar"
    )
    assert daemon.folded(id=series.exemplar.labels["profile_id"]).under("burn_the_quota")
