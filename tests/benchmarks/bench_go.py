"""What sampling goroutines costs, and how cpulens agrees with Go's own profilers."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import hypot
from pathlib import Path
from statistics import median

import pytest

from harness import http
from harness.cost import MB, spread
from harness.depot import Depot, build
from harness.go_prometheus import start_prometheus
from harness.pprof import pprof
from harness.sampling import await_stack, share_error

ROUNDS, ROUND_SECONDS = 3, 10
BUDGET_PERCENT = {10_000: 0.1, 100_000: 0.15}


def thread_seconds(daemon, name):
    tasks = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    own = [task for task in tasks if (task / "comm").read_text() == f"{name}\n"]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in own) / 1e9


def stay_idle(_depot):
    time.sleep(ROUND_SECONDS)


def serve_with_stalls(depot):
    """Twenty requests a second, and every five seconds a stall of each kind."""
    with closing(depot.connect()) as kept:
        for _ in range(ROUND_SECONDS // 5):
            depot.behind("restock", "shelf", 300)
            depot.ask("/carrier?ms=300")
            for _ in range(85):
                kept.request("GET", "/supplier?ms=1")
                kept.getresponse().read()
                time.sleep(0.05)


def contend(depot):
    depot.ask(f"/contend?n=8&hold_us=200&ms={1000 * ROUND_SECONDS}")


@pytest.mark.parametrize("n_idle", BUDGET_PERCENT)
def bench_cost(cgroup, target, metered, n_idle):
    """The sampling thread, and beside it the recorder, which also does all its other work."""
    program = build(os.environ.get("GO_VERSION", "debian"))
    depot = Depot(target, program, n_idle, Depot(cgroup.child("backend"), program))
    ours = metered()
    serve_with_stalls(depot)
    serve_with_stalls(depot)
    assert ours.daemon.folded(type="lock").under("main.findShelf")

    def used():
        names = ("coroutines", "recorder")
        return time.monotonic(), *(thread_seconds(ours.daemon, name) for name in names)

    medians = []
    for scene in (stay_idle, serve_with_stalls, contend):
        sampling, recording = [], []
        for _ in range(ROUNDS):
            before = used()
            scene(depot)
            seconds, *threads = (b - a for a, b in zip(before, used()))
            sampling.append(100 * threads[0] / seconds)
            recording.append(100 * threads[1] / seconds)
        print(f"\n{n_idle:,} goroutines, {scene.__name__}: {spread(sampling, '%', 3)} of a CPU;")
        print(f"the recorder {spread(recording, '%', 3)}")
        medians.append(median(sampling))
    print(f"The daemon and its workers hold {ours.memory_bytes()[0] / MB:.0f} MB.")
    assert max(medians) < BUDGET_PERCENT[n_idle]


def cumulative_seconds(path, *flags):
    """Maps each function of a profile to its own seconds, and to those with its callees."""
    text = pprof("-top", "-unit=ms", "-nodefraction=0", "-symbolize=none", *flags, path)
    rows = re.findall(r"^ *([\d.]+)(?:ms)? +\S+ +\S+ +([\d.]+)ms +\S+ +(\S+)", text, re.M)
    return {name: (float(own) / 1000, float(whole) / 1000) for own, whole, name in rows}


def bench_agreement(target, watch, tmp_path):
    """Four clients query a Prometheus that runs one query at a time, so three always wait."""
    seconds = 20
    # DEBUG makes it record every event for its block profile.
    port = start_prometheus(
        target, tmp_path, "--query.max-concurrency=1", env={**os.environ, "DEBUG": "1"}
    )
    daemon = watch("--profile.frequency=101")

    def query(until):
        while time.monotonic() < until:
            expression = "quantile_over_time(0.5, sin(vector(time()))[10m:100ms])"
            http.request(port, "/api/v1/query", {"query": expression}, None).ok()

    def fetch(kind):
        reply = http.request(port, f"/debug/pprof/{kind}", {"seconds": seconds}).ok()
        (tmp_path / kind).write_bytes(reply.body)

    query(time.monotonic() + 2)
    await_stack(daemon, "net/http.(*conn).serve")
    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(query, time.monotonic() + seconds + 6) for _ in range(4)]
        time.sleep(3)
        cpu = pool.submit(daemon.folded, type="cpu", seconds=seconds)
        waits = pool.submit(daemon.folded, type="offcpu", thread="goroutine", seconds=seconds)
        list(pool.map(fetch, ("profile", "block")))
        for client in clients:
            client.result()
    cpu, waits = cpu.result(), waits.result()

    theirs = cumulative_seconds(tmp_path / "profile")
    total = sum(own for own, _ in theirs.values())
    misses = []
    for name in sorted(theirs, key=lambda name: -theirs[name][0])[:10]:
        share, our_share = theirs[name][1] / total, cpu.share_under(name)
        error = hypot(share_error(share, 100 * total), share_error(our_share, cpu.total))
        print(f"{share:6.1%} in Go's CPU profile, {our_share:6.1%} in ours: {name}")
        misses += [name] * (abs(share - our_share) > error)

    queue = "github.com/prometheus/prometheus/promql.ActiveQueryTracker.Insert"
    blocked = cumulative_seconds(tmp_path / "block", "-sample_index=delay")[queue][1]
    print(f"{blocked:.1f} s in Go's block profile, {waits.under(queue) / 1e9:.1f} s in ours")
    print(f"That is {waits.share_under(queue):.1%} of the waits that we call active:\n{waits}")
    # Go samples with a signal, which on a busy host arrives together with that of a preemption.
    assert set(misses) <= {"runtime.asyncPreempt"}
    assert waits.under(queue) / 1e9 == pytest.approx(blocked, rel=0.1)
