"""The CPU for each whole, named stack, beside perf's with DWARF, on the same processes."""

import subprocess
import sys
from statistics import median

from harness.cost import spread
from harness.programs import PYTHON_WORK, QUIET, redis_server

ROUNDS, SECONDS, HZ = 7, 20, 99
ONLY_PROFILER = ("--collector.disable-defaults", "--collector.profiler")


def perf_us(group, pids, data):
    """As it comes, and without inlined calls. Leaves out the kernel's copying of each stack."""

    def run(*command, **popen):
        before = group.usage_seconds()
        process = group.spawn("perf", *command, **{**QUIET, **popen})
        text = process.communicate()[0]
        assert process.returncode == 0
        return group.usage_seconds() - before, text

    options = ["-e", "cpu-clock", "-F", HZ, "--call-graph", "dwarf", "--no-buildid-cache"]
    recording, _ = run("record", *options, "-o", data, "-p", ",".join(pids), "sleep", SECONDS)
    for more in ([], ["--no-inline"]):
        seconds, text = run("script", "-i", data, *more, stdout=subprocess.PIPE, text=True)
        whole = sum("__libc_start" in stack for stack in text.split("\n\n"))
        yield 1e6 * (recording + seconds) / whole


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
    pids = [str(pid) for pid in target.pids()]
    rounds = [
        (cpulens_us(ours), *perf_us(peer, pids, tmp_path / "perf.data")) for _ in range(ROUNDS)
    ]

    our_us, their_us, plain_us = zip(*rounds)
    print(f"\nCPU for a stack: {spread(our_us, ' us')}")
    for name, us in (("perf", their_us), ("perf, with no inlined calls", plain_us)):
        print(f"{name}: {spread(us, ' us')}; ratio {median(our_us) / median(us):.3f}")
    print(f"in the daemon's first {SECONDS} s, as it loads tables and names: {first_us:.0f} us")
    assert median(our_us) <= 0.1 * median(their_us)
