"""What the probes cost the threads that they watch. Rounds are interleaved."""

import os
import signal
import subprocess
from contextlib import contextmanager
from math import sqrt
from pathlib import Path
from statistics import mean, median, stdev

import pytest

from harness.cost import spread
from harness.paths import WORKLOADS
from harness.programs import QUIET, redis_server
from harness.waiting import wait_for

ROUNDS = 7
REDIS_ROUNDS = 30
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


def bench_context_switch(target, metered):
    target.favour()
    workload = target.spawn(*COSTS, "switch", **PIPES)

    def measure():
        """A switch relative to its system calls, and in nanoseconds."""
        print("\n" * 2, file=workload.stdin, flush=True)
        readings = [map(int, workload.stdout.readline().split()) for _ in range(3)]
        return [median(column) for column in zip(*readings)]

    @contextmanager
    def cpulens():
        daemon = metered().daemon
        yield
        assert daemon.metrics().total("cpulens_offcpu_seconds_count") > 100_000
        daemon.stop()

    watchers = {
        "cpulens": cpulens,
        "runqlat": lambda: running_tool("runqlat", workload.pid, 3),
        "offcputime": lambda: running_tool("offcputime", workload.pid, 1),
    }
    alone, slower = [measure()], {name: [] for name in watchers}
    for _ in range(ROUNDS):
        for name, watcher in watchers.items():
            with watcher():
                watched = measure()
            alone.append(measure())
            slower[name].append(watched[0] / mean(relative for relative, _ in alone[-2:]) - 1)

    alone_ns = [ns for _, ns in alone]
    added = {name: [share * median(alone_ns) for share in slower[name]] for name in slower}
    print(f"\na context switch takes {spread(alone_ns, ' ns')}")
    for name, values in added.items():
        print(f"{name} adds {spread(values, ' ns')}")
    ours, runqlat, offcputime = map(median, added.values())
    print(f"that is {ours / runqlat:.2f} of runqlat's, and {ours / offcputime:.2f} of offcputime's")
    assert ours <= 0.6 * runqlat and ours <= 0.15 * offcputime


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
    """The server and the client have a CPU each, and both are targets."""
    port = redis_server(target, tmp_path, "taskset", "-c", "0")
    client = ("taskset", "-c", "1", "redis-benchmark", "-p", port, "-t", "get", "--csv", "-n")

    def requests_a_second(count=60_000):
        report = target.spawn(*client, count, **PIPES).communicate()[0]
        return float(report.splitlines()[-1].split(",")[1].strip('"'))

    alone, changes = [requests_a_second()], []
    for _ in range(REDIS_ROUNDS):
        daemon = metered().daemon
        requests_a_second(10_000)
        assert daemon.folded(type="wall").under("aeMain")
        watched = requests_a_second()
        daemon.process.kill()
        daemon.process.wait()
        alone.append(requests_a_second())
        changes.append(100 * (watched / mean(alone[-2:]) - 1))

    change, error = mean(changes), 2 * stdev(changes) / sqrt(len(changes))
    print(f"\nredis serves {spread(alone, ' requests a second')}")
    print(f"the daemon changes that by {change:+.1f}%, give or take {error:.1f}% (2 sigma)")
    if error > 1 and change + error >= -1:
        pytest.skip("this machine is too noisy to resolve 1%")
    assert change >= -1
