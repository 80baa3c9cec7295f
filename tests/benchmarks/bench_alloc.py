"""What a profile of allocations adds to each one, in the allocating thread's own CPU time."""

import subprocess
from statistics import median

import pytest

from harness.allocators import PRELOADS, endless_request, environment, has_breakpoint
from harness.paths import WORKLOADS
from harness.waiting import wait_for

RUNS = 9


def cost_ns(process):
    process.stdin.write(b"\n" * RUNS)
    process.stdin.flush()
    return median(float(process.stdout.readline()) for _ in range(RUNS))


@pytest.mark.parametrize("allocator", PRELOADS)
def bench_allocation(cgroup, watch, allocator):
    daemon = watch("--collector.disable-defaults", "--collector.profiler")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    library = PRELOADS[allocator] or "libc.so.6"

    with cgroup.spawn(WORKLOADS / "allocs", "cost", env=environment(allocator), **pipes) as process:
        plain = cost_ns(process)
        with endless_request(daemon, f"pid={process.pid}"):
            wait_for(lambda: has_breakpoint(process.pid, library), "the probes")
            probed = cost_ns(process)
        wait_for(lambda: not has_breakpoint(process.pid, library), "the probes to go")
        after = cost_ns(process)

    print(
        f"\n{allocator}: a malloc and free take {plain:.0f} ns, {probed:.0f} ns while profiled,"
        f" and {after:.0f} ns afterwards"
    )
    assert after - plain < (probed - plain) / 10
