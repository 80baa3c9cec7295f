"""What the probes cost the threads that they watch. Rounds are interleaved."""

import os
import re
import signal
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from math import log, sqrt
from pathlib import Path
from statistics import median

import pytest

from harness.cost import spread
from harness.paths import WORKLOADS
from harness.programs import QUIET, redis_server
from harness.waiting import wait_for

ROUNDS, SWITCH_ROUNDS, REDIS_ROUNDS = 7, 15, 75
SETTLING_RUNS = 6
DEPTHS = (10, 100, 500)
COSTS = ("taskset", "-c", "1", WORKLOADS / "costs")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


@contextmanager
def running_tool(name, pid, n_probes):
    def attached():
        assert tool.poll() is None, f"{name} has exited"
        fds = Path(f"/proc/{tool.pid}/fd").iterdir()
        return sum("bpf_link" in os.path.realpath(fd) for fd in fds) >= n_probes

    with subprocess.Popen([f"/usr/sbin/{name}", "-p", str(pid)], **QUIET) as tool:
        try:
            wait_for(attached, name)
            yield
        finally:
            tool.send_signal(signal.SIGKILL)


def by_speed(pairs):
    """Groups the switches by the time of their system calls alone, in steps of 4%."""
    groups = defaultdict(list)
    for alone_ns, switch_ns in pairs:
        groups[round(log(alone_ns) / 0.04)].append(switch_ns)
    return groups


def waits_and_stack_seconds(ours):
    waits = ours.daemon.metrics().total("cpulens_offcpu_seconds_count", reason="runqueue")
    return waits, ours.probe_seconds()["offcpu"]


def bench_context_switch(target, metered):
    """A virtual CPU's speed can change twofold, so only switches at the same speed are compared."""
    target.favour()
    workload = target.spawn(*COSTS, "switch", **PIPES)

    def measure():
        print(file=workload.stdin, flush=True)
        return [tuple(map(int, pair.split(","))) for pair in workload.stdout.readline().split()]

    stacks_ns = []

    @contextmanager
    def cpulens():
        """Its thresholds for stacks settle first. A median misses those that it takes later."""
        ours = metered()
        for _ in range(SETTLING_RUNS):
            measure()
        waits, seconds = waits_and_stack_seconds(ours)
        yield
        later_waits, later_seconds = waits_and_stack_seconds(ours)
        assert later_waits - waits > 50_000
        stacks_ns.append(1e9 * (later_seconds - seconds) / (later_waits - waits))
        ours.daemon.stop()

    watchers = {
        "nothing": nullcontext,
        "cpulens": cpulens,
        "runqlat": lambda: running_tool("runqlat", workload.pid, 3),
        "offcputime": lambda: running_tool("offcputime", workload.pid, 1),
    }
    pairs = {name: [] for name in watchers}
    for _ in range(SWITCH_ROUNDS):
        for name, watcher in watchers.items():
            with watcher():
                pairs[name] += measure() + measure()

    groups = [by_speed(its_own) for its_own in pairs.values()]
    weights = {speed: min(len(group[speed]) for group in groups) for speed in sorted(groups[0])}
    ratios = []
    print("\n  runs    a switch   cpulens adds   runqlat   offcputime   (ns)")
    for speed, weight in weights.items():
        if weight < max(weights.values()) / 5:
            continue
        alone, *watched = (median(group[speed]) for group in groups)
        ours, runqlat, offcputime = (switch_ns - alone for switch_ns in watched)
        ours += median(stacks_ns)
        print(f"{weight:6} {alone:11.0f} {ours:14.0f} {runqlat:9.0f} {offcputime:12.0f}")
        ratios += [(ours / runqlat, ours / offcputime)] * weight

    of_runqlat, of_offcputime = zip(*ratios)
    print(f"cpulens's includes stacks, at {spread(stacks_ns, ' ns')} for each switch")
    print(f"that is {spread(of_runqlat, digits=2)} of runqlat's")
    print(f"and {spread(of_offcputime, digits=2)} of offcputime's")
    assert median(of_runqlat) <= 0.5 and median(of_offcputime) <= 0.12


def bench_sample(cgroup, target, metered):
    """One sample a millisecond. Outside the targets the probe returns at once."""
    outside, daemon = cgroup.child("outside"), metered("--profile.frequency=1000").daemon

    def measure(group, depth):
        return int(group.spawn(*COSTS, "sample", depth, **PIPES).communicate()[0])

    measure(target, 10)
    bare, added = [], {depth: [] for depth in DEPTHS}
    for _ in range(ROUNDS):
        bare.append(measure(outside, 10))
        for depth in DEPTHS:
            added[depth].append(measure(target, depth) - bare[-1])
    assert daemon.folded().whole_share() > 0.99

    print(f"\ninterrupts alone take, each millisecond, {spread(bare, ' ns')}")
    for depth in DEPTHS:
        print(f"a stack of {depth} frames adds {spread(added[depth], ' ns')}")


def bench_redis_throughput(target, metered, tmp_path):
    """The server and the client have a CPU each, and both are targets.

    The machine's speed holds only for moments, so each round compares the one before a daemon is
    killed with the one after.
    """
    port = redis_server(target, tmp_path, "taskset", "-c", "0")
    load = ("redis-benchmark", "-p", port, "-t", "get", "-n", 2 * 10**9)
    target.spawn("taskset", "-c", "1", *load, **QUIET)

    def served():
        with socket.create_connection(("127.0.0.1", port)) as redis:
            redis.sendall(b"INFO stats\r\n")
            count = re.search(rb"total_commands_processed:(\d+)", redis.recv(1 << 16))[1]
            return int(count), time.monotonic()

    def requests_a_second():
        count, start = served()
        time.sleep(0.2)
        later, end = served()
        return (later - count) / (end - start)

    ours = metered()
    ours.serve(15)
    before = ours.cpu_seconds()
    ours.serve(30)
    share = (ours.cpu_seconds() - before) / 30 / 2
    print(f"\nunder this load the daemon and its probes take {share:.2%} of the two CPUs")
    ours.daemon.stop()

    alone, changes = [], []
    for _ in range(REDIS_ROUNDS):
        daemon = metered().daemon
        assert daemon.folded(type="wall", seconds=1).under("aeMain")
        time.sleep(1)
        watched = requests_a_second()
        daemon.kill()
        time.sleep(0.1)
        alone.append(requests_a_second())
        changes.append(100 * (watched / alone[-1] - 1))

    # The true median lies between these two, 19 times in 20.
    changes.sort()
    low, high = (changes[round(REDIS_ROUNDS / 2 + side * sqrt(REDIS_ROUNDS))] for side in (-1, 1))
    print(f"redis serves {spread(alone, ' requests a second')}")
    print(f"the daemon changes that by {median(changes):+.1f}% ({low:+.1f} to {high:+.1f})")
    if low < -1 <= high:
        pytest.skip("this machine is too noisy to resolve 1%")
    assert low >= -1
