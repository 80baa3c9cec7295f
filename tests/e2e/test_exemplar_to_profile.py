"""The main job: from an exemplar in a real Prometheus to the function behind it, in pprof."""

import subprocess

import pytest

from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.prometheus import Prometheus
from harness.waiting import wait_for

SPINNING = ("_start", "main", "burn_the_quota")
THROTTLED = "cpulens_cgroup_cpu_throttled_seconds_total"


def top_function(report):
    return report.split("cum%\n")[1].split("\n")[0].split()[-1]


@pytest.mark.long
def test_from_throttling_to_the_function_that_burns_the_quota(cgroup, watch, tmp_path):
    throttled, neighbour = cgroup.child("throttled"), cgroup.child("neighbour")
    cgroup.favour()
    throttled.set_quota(0.5)
    daemon = watch("--profile.window=2s")
    throttled.spawn(WORKLOADS / "spin")
    neighbour.spawn(WORKLOADS / "split", 1)

    with Prometheus(tmp_path, daemon.port) as prometheus:
        query = f'{THROTTLED}{{cgroup="{throttled.path}"}}'
        exemplar = wait_for(lambda: prometheus.query_exemplars(query), "an exemplar")[0].exemplar
    assert 0 < exemplar.value < 0.6

    by_id = f"{daemon.url}/profile?id={exemplar.labels['profile_id']}"
    by_time = f"{daemon.url}/profile?at={exemplar.timestamp}&cgroup={throttled.path}"
    reports = [pprof("-top", url) for url in (by_id, by_time)]
    assert [top_function(report) for report in reports] == ["burn_the_quota"] * 2
    assert reports[0].split("cum%")[1] == reports[1].split("cum%")[1]
    assert "seventy" not in reports[0]


@pytest.mark.long
def test_from_a_stall_to_its_stack_with_rare_scrapes(cgroup, watch, tmp_path):
    daemon = watch("--profile.window=1s")
    with Prometheus(tmp_path, daemon.port, scrape_interval="6s") as prometheus:
        workload = cgroup.spawn(WORKLOADS / "stalls", "needle", stdout=subprocess.PIPE)
        seconds, end = map(float, workload.stdout.readline().split())

        def the_stall():
            found = prometheus.query_exemplars('cpulens_offcpu_seconds_bucket{reason="lock"}')
            return [series for series in found if series.exemplar.value > 0.25]

        [series] = wait_for(the_stall, "the stall's exemplar")
    assert series.labels["le"] == "1.0"
    assert series.exemplar.value == pytest.approx(seconds, abs=0.05)
    assert series.exemplar.timestamp == pytest.approx(end, abs=0.1)

    url = f"{daemon.url}/profile?id={series.exemplar.labels['profile_id']}"
    report = pprof("-traces", url)
    for expected in ("wait_for_the_needle", "thread:  victim", "reason:  lock", f"{workload.pid}"):
        assert expected in report


@pytest.mark.guest("amd64", "arm64")
@pytest.mark.long
def test_throttling_on_each_kernel(cgroup, watch):
    cgroup.set_quota(0.2)
    daemon = watch("--exemplars.max-per-minute=60", "--profile.frequency=49")
    spinner = cgroup.spawn(WORKLOADS / "spin")

    for name, labels in [
        (THROTTLED, {}),
        ("cpulens_offcpu_seconds_bucket", {"reason": "throttled"}),
    ]:
        found = wait_for(lambda: daemon.metrics().exemplars(name, **labels), f"a dot on {name}")
        profile = daemon.folded(id=found[0].exemplar.labels["profile_id"])
        assert profile.total, name

    wait_for(lambda: cgroup.throttled_seconds() > 2, "enough throttling")
    for kind in ({}, {"type": "offcpu", "reason": "throttled"}):
        wait_for(lambda: daemon.folded(**kind).share_under(*SPINNING) > 0.75, "the spinner's stack")

    spinner.kill()
    spinner.wait()
    counted = daemon.metrics().value("cpulens_cgroup_offcpu_seconds_total", reason="throttled")
    assert counted == pytest.approx(cgroup.throttled_seconds(), rel=0.1)
