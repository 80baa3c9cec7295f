"""The CPU for each whole, named stack, beside perf's with DWARF, on the same processes."""

import subprocess
import sys
from statistics import median

from harness.cost import spread
from harness.programs import PYTHON_WORK, QUIET, redis_server

ROUNDS, SECONDS, HZ = 3, 20, 99
ONLY_PROFILER = ("--collector.disable-defaults", "--collector.profiler")


def perf_us(group, pids, data):
    """Leaves out the kernel's copying of each stack, which the workload pays, and inlined calls."""
    before = group.usage_seconds()
    record = ["perf", "record", "-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf", "-o", data]
    record += ["--no-buildid-cache", "-p", ",".join(map(str, pids)), "sleep", SECONDS]
    assert group.spawn(*record, **QUIET).wait() == 0
    script = ["perf", "script", "-i", data, "--no-inline", "-F", "comm,ip,sym"]
    text = group.spawn(*script, stdout=subprocess.PIPE, text=True).communicate()[0]
    whole = sum("__libc_start" in stack for stack in text.split("\n\n"))
    return 1e6 * (group.usage_seconds() - before) / whole


def cpulens_us(ours):
    """Counts the daemon, its workers, its probes, the history, and asking for the profile."""
    before = ours.cpu_seconds()
    profile = ours.daemon.folded(seconds=SECONDS)
    return 1e6 * (ours.cpu_seconds() - before) / (profile.total * profile.whole_share())


def bench_cpu_for_each_stack(cgroup, target, metered, tmp_path):
    port = redis_server(target, tmp_path)
    load = ["redis-benchmark", "-p", port, "-t", "set,get,lpush,zadd", "-P", 64, "-r", 1000, "-l"]
    cgroup.child("clients").spawn(*load, **QUIET)
    target.spawn(sys.executable, "-c", PYTHON_WORK)

    peer, ours = cgroup.child("perf"), metered(*ONLY_PROFILER, f"--profile.frequency={HZ}")
    first_us = cpulens_us(ours)
    rounds = [
        (perf_us(peer, target.pids(), tmp_path / "perf.data"), cpulens_us(ours))
        for _ in range(ROUNDS)
    ]

    their_us, our_us = zip(*rounds)
    print(f"\nCPU for a stack: {spread(our_us, ' us')}; perf {spread(their_us, ' us')}")
    print(f"ratio {median(our_us) / median(their_us):.2f}")
    print(f"in the daemon's first {SECONDS} s, as it loads tables and names: {first_us:.0f} us")
    assert median(our_us) <= 0.1 * median(their_us)
