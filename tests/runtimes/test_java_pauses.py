"""A JVM's stops of the world, against its own log."""

import os
import re
import time
from datetime import datetime

import pytest
from scenes import start

from harness.waiting import wait_for

HISTOGRAM = "cpulens_offcpu_seconds"
LOG_LINE = re.compile(r"^\[(\d+)ms\].*(?:Total: (\d+) ns|were stopped: ([\d.]+) seconds)", re.M)
STALL_SECONDS = 0.01

pytestmark = pytest.mark.long


def stalls(daemon, **params):
    return daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]


def end_of(stall):
    return datetime.fromisoformat(stall["end"].replace("Z", "+00:00")).timestamp()


def logged_pauses(path):
    """Gives the end and the length of each, in seconds."""
    return [
        (int(end_ms) / 1e3, int(ns) / 1e9 if ns else float(seconds))
        for end_ms, ns, seconds in LOG_LINE.findall(path.read_text())
    ]


def gap_between(pauses, moment):
    """The first time after `moment` that is midway between two full collections."""
    ends = [end for end, seconds in pauses if end > moment and seconds >= STALL_SECONDS]
    return next((a + b) / 2 for a, b in zip(ends, ends[1:]) if b - a > 0.3)


@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial"])
def test_each_pause_is_one_stall_as_long_as_the_log_says(cgroup, watch, java, collector, tmp_path):
    log = tmp_path / "log"
    daemon = watch()
    flags = (f"-XX:+Use{collector}GC", f"-Xlog:safepoint:file={log}:timemillis")
    start(cgroup, *java, *flags, "Scenes", "collecting")

    def full():
        return [s for s in stalls(daemon, reason="gc") if s.get("detail") == "full collection"]

    wait_for(full, "the first pause", interval=0.5)
    since = time.time()
    wait_for(lambda: sum(end_of(s) > since for s in full()) >= 10, "ten more", interval=0.5)
    listed, logged = stalls(daemon), logged_pauses(log)
    begin = gap_between(logged, since)
    end = gap_between(logged, sorted(end_of(s) for s in listed if s["reason"] == "gc")[-4])
    pauses = sorted((s for s in listed if s["reason"] == "gc"), key=end_of)
    pauses = [pause for pause in pauses if begin < end_of(pause) < end]

    expected = [seconds for at, seconds in logged if begin < at < end and seconds >= STALL_SECONDS]
    assert len(expected) >= 4
    assert [pause["seconds"] for pause in pauses] == pytest.approx(expected, rel=0.1)
    assert {pause["detail"] for pause in pauses} - {"safepoint"} == {"full collection"}
    assert all(pause["threads"] >= 4 for pause in pauses)
    assert any(pause.get("function") == "Scenes.collect" for pause in pauses), pauses
    caused = [pause for pause in pauses if "cause" in pause]
    assert {pause["cause"][0]["relation"] for pause in caused} == {"collected"}
    assert daemon.folded(id=caused[-1]["id"], view="cause").total > 0

    # The collector's own waits and turns are not listed beside them.
    others = [s for s in listed if begin < end_of(s) < end and s["reason"] in ("park", "busy")]
    assert others == []


def test_pauses_are_in_the_histogram_with_exemplars(cgroup, watch, java):
    daemon = watch()
    start(cgroup, *java, "-XX:+UseG1GC", "Scenes", "collecting")

    def exemplars():
        return daemon.metrics().exemplars(f"{HISTOGRAM}_bucket", reason="gc")

    exemplar = wait_for(exemplars, "an exemplar", interval=0.5)[0].exemplar
    (stall,) = [s for s in stalls(daemon) if s["id"] == exemplar.labels["profile_id"]]
    assert stall["reason"] == "gc" and stall["seconds"] == pytest.approx(exemplar.value)

    n_listed = len(stalls(daemon, reason="gc"))
    assert daemon.metrics().total(f"{HISTOGRAM}_count", reason="gc") >= n_listed
    wait_for(
        lambda: daemon.folded(type="offcpu", reason="gc").under("Scenes.collect"),
        "the time that its thread lost",
        interval=0.5,
    )


def test_a_slow_arrival_names_the_thread_that_was_late(cgroup, watch, java):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it needs two CPUs")
    daemon = watch()
    start(cgroup, *java, "-XX:+UseParallelGC", "-XX:-TieredCompilation", "Scenes", "late")

    def late():
        causes = [cause for s in stalls(daemon, reason="gc") for cause in s.get("cause", [])]
        found = [cause for cause in causes if cause["relation"] == "was_late"]
        return len(found) >= 3 and found

    causes = wait_for(late, "three slow arrivals", interval=0.5)
    assert {cause["thread"] for cause in causes} == {"latecomer"}
    assert "Scenes.dawdle" in {cause.get("function") for cause in causes}


def test_without_counters_a_pause_is_the_wait_of_the_thread_that_asked(cgroup, watch, java):
    daemon = watch()
    start(cgroup, *java, "-XX:-UsePerfData", "Scenes", "collecting")

    def asked():
        return [s for s in stalls(daemon, reason="gc") if s.get("function") == "Scenes.collect"]

    assert "threads" not in wait_for(asked, "a pause", interval=0.5)[0]
    assert daemon.metrics().total(f"{HISTOGRAM}_count", reason="gc") > 0
