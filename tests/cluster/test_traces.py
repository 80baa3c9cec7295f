"""From a span to its profile and its stall."""

import sqlite3
from contextlib import closing

import pytest

from cluster.spans import serve_until_seen, stalls_of, start
from harness.waiting import wait_for

FAST = "--profile.frequency=199"


def check_spans(daemon, spans, prefix=""):
    for span, other in zip(spans, reversed(spans)):
        profile = daemon.folded(trace_id=span.trace_id)
        assert profile.share_under(prefix + span.name) > 0.9, profile
        assert not profile.under(prefix + other.name) and not profile.under("after_the_span")
        assert daemon.folded(span_id=span.span_id.upper()).stacks == profile.stacks

        stall = stalls_of(daemon, span)[0]
        assert stall["span_id"] == span.span_id and 0.2 < stall["seconds"] < 2


@pytest.mark.parametrize(
    "command",
    [
        ["traced-exporting"],
        *(["traced", f"context-{kind}.so"] for kind in ("descriptor", "large", "module", "offset")),
        ["traced-musl", "context-musl.so"],
    ],
    ids=lambda command: command[-1],
)
def test_a_c_program_that_publishes_the_thread_context(cgroup, watch, command):
    daemon = watch(FAST)
    check_spans(daemon, serve_until_seen(daemon, start(cgroup, *command)))


def test_the_go_sdk_now_and_after_a_restart(cgroup, watch, tmp_path):
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(FAST, storage)
    process = start(cgroup, "otel-traced")
    spans = serve_until_seen(daemon, process)
    check_spans(daemon, spans, "main.")
    assert daemon.folded(type="lock", span_id=spans[0].span_id).under("main.readPrices")
    process.kill()
    daemon.stop()

    daemon = watch(storage)
    check_spans(daemon, spans, "main.")
    traceparent = f"00-{spans[0].trace_id}-{spans[0].span_id}-01"
    by_span = daemon.folded(from_=0, group_by="span_id")
    assert by_span.under(spans[0].span_id) == daemon.folded(span_id=traceparent).total
    assert by_span.total == daemon.folded(from_=0).total


@pytest.mark.parametrize(
    "url, fits", [("http://10.0.0.1:19747", True), (f"http://{'a' * 50}", False)]
)
def test_a_stalls_exemplar_has_the_trace_where_it_fits(cgroup, watch, url, fits):
    def exemplar():
        found = daemon.metrics().exemplars("cpulens_offcpu_seconds_bucket", reason="lock")
        return next((s.exemplar.labels for s in found if s.exemplar.value > 0.2), None)

    daemon = watch(FAST, f"--web.external-url={url}", "--exemplars.max-per-minute=600")
    serve_until_seen(daemon, start(cgroup, "traced-exporting"))
    labels = wait_for(exemplar, "an exemplar")
    stalls = daemon.get("/api/v1/stalls", reason="lock").ok().json()["stalls"]
    (stall,) = (stall for stall in stalls if stall["id"] == labels["profile_id"])
    assert labels.get("trace_id") == (stall["trace_id"] if fits else None)
    assert "profile_url" in labels and len("".join([*labels, *labels.values()])) <= 128


@pytest.mark.long
def test_a_span_for_each_sample_adds_no_series_and_is_rationed(cgroup, watch, tmp_path):
    def n_lost():
        return daemon.metrics().total("cpulens_profile_limit_reached_total", limit="spans")

    cgroup.favour()
    daemon = watch("--profile.frequency=999", f"--storage.path={tmp_path / 'history'}")
    start(cgroup, "traced-exporting").stdin.write(b"flood\n")
    wait_for(lambda: n_lost() > 2000, "ids to be left out")
    daemon.stop()

    (block,) = (tmp_path / "history").glob("*.db")
    with closing(sqlite3.connect(block)) as database:
        (n_series,) = database.execute("SELECT sum(count) FROM series").fetchone()
        sizes = [size for size, in database.execute("SELECT length(ids) FROM spans")]
    assert n_series < 300
    assert 100 * 24 < max(sizes) < 128 * 24 + 50
