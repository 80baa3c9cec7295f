"""The daemon at work with its default settings: its CPU, its memory and its start."""

import os
import sys
import time
from statistics import mean, median

import pytest

from harness.cost import MB, Metered, spread
from harness.paths import WORKLOADS
from harness.programs import PYTHON_WORK, QUIET, redis_server
from incidents.host import TYPICAL_SERVICES, running_services

N_CPUS = len(os.sched_getaffinity(0))
SETTLING_SECONDS, ROUND_SECONDS, ROUNDS = 60, 30, 3
IDLE_PROGRAMS = [
    ("sleep", "infinity"),
    ("bash", "-c", "read -t 3600 <> <(:)"),
    ("perl", "-e", "sleep 1 while 1"),
    (sys.executable, "-c", "import time\nwhile True: time.sleep(1)"),
    (WORKLOADS / "stalls", "pool", 4),
]


def start_xz(target, directory):
    for cpu in os.sched_getaffinity(0):
        target.spawn("taskset", "-c", cpu, "sh", "-c", "exec xz -3 </dev/urandom", **QUIET)


def start_python(target, directory):
    for cpu in os.sched_getaffinity(0):
        target.spawn("taskset", "-c", cpu, sys.executable, "-c", PYTHON_WORK)


def start_fifty_processes(target, directory):
    """Adds redis at a steady load, a service with a lock, and idle programs that poll."""
    start_python(target, directory)
    port = redis_server(target, directory)
    target.spawn("redis-cli", "-p", port, "-r", 10**6, "-i", 0.002, "incr", "counter", **QUIET)
    target.spawn(WORKLOADS / "shop")
    for n in range(50 - len(target.processes)):
        target.spawn(*IDLE_PROGRAMS[n % len(IDLE_PROGRAMS)], **QUIET)


def steady_cost(ours, target):
    """Prints its parts. Returns the CPU in all, in percent of the machine, and the most MB."""

    def count_switches():
        return ours.daemon.metrics().total("cpulens_offcpu_seconds_count", reason="runqueue")

    ours.serve(SETTLING_SECONDS)
    seconds = ROUNDS * ROUND_SECONDS
    probes_before, busy_before, switches = (
        ours.probe_seconds(),
        target.usage_seconds(),
        count_switches(),
    )
    own, memory = [], []
    for _ in range(ROUNDS):
        own.append(100 * ours.serve(ROUND_SECONDS) / ROUND_SECONDS / N_CPUS)
        memory.append(ours.memory_bytes())
    probes = {
        probe: 100 * (spent - probes_before[probe]) / seconds / N_CPUS
        for probe, spent in ours.probe_seconds().items()
    }
    busy = (target.usage_seconds() - busy_before) / seconds / N_CPUS
    switches = (count_switches() - switches) / seconds
    assert ours.daemon.folded().whole_share() > 0.95

    in_all, total_mb = mean(own) + sum(probes.values()), [sum(parts) / MB for parts in memory]
    print(f"\nthe targets use {busy:.0%} of {N_CPUS} CPUs, and wait {switches:,.0f} times a second")
    print(f"the daemon and its workers: {mean(own):.3f}%; by round {spread(own, '%', 3)}")
    print("the probes: " + ", ".join(f"{name} {share:.3f}%" for name, share in probes.items()))
    print(f"in all: {in_all:.3f}%")
    print(f"memory: {spread(total_mb, ' MB')}, of which {memory[-1][1] / MB:.0f} MB in the kernel")
    return in_all, max(total_mb)


def bench_realistic_host(cgroup, start_daemon, tmp_path):
    with running_services(TYPICAL_SERVICES) as host:
        ours = Metered(start_daemon, cgroup.child("daemon"), host.cgroup, tmp_path / "history")
        percent, mb = steady_cost(ours, host.cgroup)
        host.check_running()
    assert percent <= 0.15 and mb <= 80


@pytest.mark.parametrize("start", [start_xz, start_python, start_fifty_processes])
def bench_cpu_and_memory(target, metered, tmp_path, start):
    start(target, tmp_path)
    ours = metered()
    percent, mb = steady_cost(ours, target)
    assert ours.daemon.folded().whole_share() > 0.99
    assert percent <= 0.15 and mb <= 48


def bench_start(metered):
    times = []
    for _ in range(7):
        start = time.monotonic()
        daemon = metered().daemon
        times.append(time.monotonic() - start)
        daemon.stop()
    print(f"\nfrom start to ready: {spread(times, ' s', 2)}")
    assert median(times) < 1
