"""The daemon at work with its default settings: its CPU, its memory and its start."""

import os
import sys
import time
from statistics import median

import pytest

from harness.cost import MB, spread
from harness.paths import WORKLOADS
from harness.programs import PYTHON_WORK, QUIET, redis_server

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


@pytest.mark.parametrize("start", [start_xz, start_python, start_fifty_processes])
def bench_cpu_and_memory(target, metered, tmp_path, start):
    start(target, tmp_path)
    ours = metered()
    ours.serve(SETTLING_SECONDS)

    probes_before, own, memory = ours.probe_seconds(), [], []
    for _ in range(ROUNDS):
        own.append(100 * ours.serve(ROUND_SECONDS) / ROUND_SECONDS / N_CPUS)
        memory.append(ours.memory_bytes())
    probes = {
        probe: 100 * (seconds - probes_before[probe]) / ROUNDS / ROUND_SECONDS / N_CPUS
        for probe, seconds in ours.probe_seconds().items()
    }
    whole = median(own) + sum(probes.values()) - probes["scheduler"]
    assert ours.daemon.folded().whole_share() > 0.99

    total_mb = [sum(parts) / MB for parts in memory]
    print(f"\nthe daemon and its workers use {spread(own, '%', 3)} of {N_CPUS} CPUs")
    print("the probes: " + ", ".join(f"{name} {share:.3f}%" for name, share in probes.items()))
    print(f"the daemon with the sampling programs: {whole:.3f}%")
    print(f"memory: {spread(total_mb, ' MB')}, of which {memory[-1][1] / MB:.0f} MB in the kernel")
    assert median(own) <= 0.05 and whole <= 0.1 and max(total_mb) <= 48


def bench_start(metered):
    times = []
    for _ in range(7):
        start = time.monotonic()
        daemon = metered().daemon
        times.append(time.monotonic() - start)
        daemon.stop()
    print(f"\nfrom start to ready: {spread(times, ' s', 2)}")
    assert median(times) < 1
