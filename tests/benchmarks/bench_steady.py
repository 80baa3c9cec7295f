"""The daemon at work with its default settings: its CPU, its memory and its start."""

import os
import sys
import time
from statistics import median

from harness.cost import MB, spread
from harness.paths import WORKLOADS
from harness.programs import PYTHON_WORK, QUIET, redis_server

N_CPUS = len(os.sched_getaffinity(0))
SETTLING_SECONDS, ROUND_SECONDS, ROUNDS = 90, 30, 3
IDLE_PROGRAMS = [
    ("sleep", "infinity"),
    ("bash", "-c", "read -t 3600 <> <(:)"),
    ("perl", "-e", "sleep 1 while 1"),
    (sys.executable, "-c", "import time\nwhile True: time.sleep(1)"),
    (WORKLOADS / "stalls", "pool", 4),
]


def start_fifty_processes(target, directory):
    """Python on every core, redis at a steady load, a service with a lock, and idle ones."""
    port = redis_server(target, directory)
    target.spawn("redis-cli", "-p", port, "-r", 10**6, "-i", 0.002, "incr", "counter", **QUIET)
    target.spawn(WORKLOADS / "shop")
    for _ in range(N_CPUS):
        target.spawn(sys.executable, "-c", PYTHON_WORK)
    for n in range(50 - len(target.processes)):
        target.spawn(*IDLE_PROGRAMS[n % len(IDLE_PROGRAMS)], **QUIET)


def bench_cpu_and_memory(target, metered, tmp_path):
    start_fifty_processes(target, tmp_path)
    ours = metered()
    ours.serve(SETTLING_SECONDS)

    def sampling_seconds():
        found = ours.daemon.metrics().select("cpulens_probe_cpu_seconds_total")
        return sum(series.value for series in found if series.labels["probe"] != "scheduler")

    own, whole, memory = [], [], []
    for _ in range(ROUNDS):
        before = sampling_seconds()
        used = ours.serve(ROUND_SECONDS)
        own.append(100 * used / ROUND_SECONDS / N_CPUS)
        whole.append(100 * (used + sampling_seconds() - before) / ROUND_SECONDS / N_CPUS)
        memory.append(ours.memory_bytes())
    assert ours.daemon.folded().whole_share() > 0.99

    total_mb = [sum(parts) / MB for parts in memory]
    print(f"\nthe daemon and its workers use {spread(own, '%', 3)} of {N_CPUS} CPUs")
    print(f"with the sampling programs, {spread(whole, '%', 3)}")
    print(f"memory: {spread(total_mb, ' MB')}, of which {memory[-1][1] / MB:.0f} MB in the kernel")
    assert median(own) <= 0.05 and median(whole) <= 0.1 and max(total_mb) <= 48


def bench_start(metered):
    times = []
    for _ in range(7):
        start = time.monotonic()
        daemon = metered().daemon
        times.append(time.monotonic() - start)
        daemon.stop()
    print(f"\nfrom start to ready: {spread(times, ' s', 2)}")
    assert median(times) < 1
