"""All of the daemon's threads at once. `make test-threads` runs it under ThreadSanitizer."""

import itertools
import json
import select
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest

from harness.daemon import OPENMETRICS
from harness.metrics import Metrics
from harness.paths import WORKLOADS
from harness.waiting import wait_for
from secured import ask, basic, users

ALICE = basic("alice", "secret")
PAST = (
    "/profile",
    "/profile?type=wall&format=top",
    "/profile?from=now-1h&format=folded",
    "/api/v1/stalls",
    "/api/v1/graph",
    "/api/v1/timeline",
    "/api/v1/alerts",
)


@pytest.mark.long
def test_every_thread_works_while_a_slow_head_runs_out_of_time(serve, cgroup, tmp_path):
    flags = [f"--target.cgroup={cgroup.path}", f"--storage.path={tmp_path}/store"]
    flags += ["--exemplars.max-per-minute=1000", "--collector.pmu.events=cpu-clock"]
    daemon = serve(users(alice="secret"), flags)
    throttled = cgroup.child("throttled")
    throttled.set_quota(0.1)
    throttled.spawn(WORKLOADS / "spin")
    cgroup.child("waiting").spawn(WORKLOADS / "waits", "mutex", tmp_path, stdout=subprocess.DEVNULL)
    allocating = cgroup.child("allocating")
    allocating.set_quota(0.2)
    allocating.spawn(WORKLOADS / "allocs", "split", stdout=subprocess.DEVNULL)
    allocating.spawn("/usr/bin/python3", "-c", "while True: pass")
    followed = set()

    def scrape(_):
        metrics = Metrics(daemon.get("/metrics", {**ALICE, **OPENMETRICS}).ok().text)
        for series in metrics.exemplars("cpulens_offcpu_seconds_bucket")[:1]:
            daemon.get(f"/profile?id={series.exemplar.labels['profile_id']}", ALICE).ok()
            followed.add(series.exemplar.labels["profile_id"])
        return metrics

    def read_past(turn):
        daemon.get(PAST[turn % len(PAST)], ALICE).ok()

    def read_live(turn):
        daemon.get(f"/profile?seconds=0.5&hz={50 + turn}", ALICE).ok()

    def read_allocations(_):
        daemon.get(f"/profile?type=alloc&seconds=0.5&cgroup={allocating.path}", ALICE).ok()

    def change_things(turn):
        daemon.configure(users(alice="secret", bob=str(turn)))
        assert daemon.get("/", basic("alice", turn)).status == 401
        now = datetime.now(timezone.utc).isoformat()
        alert = {"status": "firing", "labels": {"alertname": str(turn)}, "startsAt": now}
        with daemon.connect() as connection:
            ask(connection, "/api/v1/alerts", ALICE, "POST", json.dumps({"alerts": [alert]})).ok()
        brief = cgroup.child(f"brief-{turn}")
        brief.spawn(WORKLOADS / "lives", "brief", 2, stdout=subprocess.DEVNULL).wait()
        brief.remove()
        time.sleep(0.5)

    def repeat(work):
        for turn in itertools.count():
            work(turn)
            if select.select([slow], [], [], 0.1)[0]:
                return

    wait_for(lambda: scrape(0) and followed, "an exemplar to follow")
    with daemon.open() as slow, ThreadPoolExecutor(8) as pool:
        slow.sendall(b"GET / HTTP/1.1\r\n")
        works = (scrape, scrape, read_past, read_past, read_live, read_live)
        list(pool.map(repeat, [*works, read_allocations, change_things]))
        answer = slow.recv(1000)
    assert answer.startswith(b"HTTP/1.1 408 ") and b"the limit of 10 s" in answer

    wait_for(lambda: scrape(0).value("cpulens_storage_written_windows_total"), "a written window")
    wait_for(lambda: "burn_the_quota" in daemon.get(PAST[2], ALICE).text, "a named stack")
    with daemon.connect() as unfinished:
        unfinished.request("GET", "/profile?seconds=60", headers=ALICE)
        scrape(0)
        daemon.stop()
    # A worker's finding does not change the daemon's exit status.
    assert "ThreadSanitizer" not in daemon.log
