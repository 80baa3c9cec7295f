"""Exemplars reach a real Prometheus in both formats that have them, and open their profiles."""

import pytest

from harness.paths import WORKLOADS
from harness.plugins import only_plugins
from harness.prometheus import Prometheus
from harness.waiting import wait_for

EXTERNAL_URL = "http://127.0.0.1/lens"


def stored_exemplar(daemon, prometheus, selector):
    """The first that Prometheus has stored, once its link is seen to lead to the workload."""
    series = wait_for(lambda: prometheus.query_exemplars(selector), f"an exemplar on {selector}")[0]
    labels = series.exemplar.labels
    assert labels["profile_url"].startswith(EXTERNAL_URL)
    assert labels["profile_url"].endswith(labels["profile_id"])
    daemon.get(labels["profile_url"].removeprefix("http://127.0.0.1")).ok()
    assert daemon.folded(id=labels["profile_id"]).under("burn_the_quota")
    return series


def test_exemplars_in_openmetrics_and_protobuf(tmp_path, cgroup, watch):
    cgroup.set_quota(0.3)
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(
        *only_plugins(tmp_path, "linked")[1:],
        f"--web.external-url={EXTERNAL_URL}",
        "--profile.frequency=99",
        "--exemplars.max-per-minute=600",
    )
    with (
        Prometheus(tmp_path, daemon.port) as classic,
        Prometheus(tmp_path, daemon.port, native_histograms=True) as native,
    ):
        for prometheus in (classic, native):
            counter = stored_exemplar(daemon, prometheus, "linked_things_total").exemplar
            assert counter.value == pytest.approx(2, rel=0.25)
            assert daemon.folded(at=counter.timestamp).under("burn_the_quota")

        bucket = stored_exemplar(daemon, classic, "linked_seconds_bucket")
        assert float(bucket.labels["le"]) / 4 < bucket.exemplar.value <= float(bucket.labels["le"])
        assert stored_exemplar(daemon, native, "linked_seconds").exemplar.value > 0
        assert "out-of-order" not in classic.log + native.log
    assert " # {" in daemon.metrics().text and " # {" not in daemon.get("/metrics").ok().text
