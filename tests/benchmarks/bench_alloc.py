"""What a profile of allocations adds to each one, in the allocating thread's own CPU time."""

import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import pytest

from harness.allocators import PRELOADS, endless_request, environment, has_breakpoint
from harness.paths import WORKLOADS
from harness.waiting import wait_for
from memory.leaking import FLAGS, record, start

RUNS = 9


def cost_ns(process):
    process.stdin.write(b"\n" * RUNS)
    process.stdin.flush()
    return median(float(process.stdout.readline()) for _ in range(RUNS))


@pytest.mark.parametrize("allocator", PRELOADS)
@pytest.mark.parametrize("type", ["alloc", "inuse"])
def bench_allocation(cgroup, watch, allocator, type):
    daemon = watch("--collector.disable-defaults", "--collector.profiler")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    library = PRELOADS[allocator] or "libc.so.6"

    with cgroup.spawn(WORKLOADS / "allocs", "cost", env=environment(allocator), **pipes) as process:
        plain = cost_ns(process)
        with endless_request(daemon, f"pid={process.pid}&max_overhead=1000", type):
            wait_for(lambda: has_breakpoint(process.pid, library), "the probes")
            probed = cost_ns(process)
        wait_for(lambda: not has_breakpoint(process.pid, library), "the probes to go")
        after = cost_ns(process)

    print(
        f"\n{type}, {allocator}: a malloc and free take {plain:.0f} ns,"
        f" {probed:.0f} ns while profiled, and {after:.0f} ns afterwards"
    )
    assert after - plain < (probed - plain) / 10


@pytest.mark.parametrize("allocator", PRELOADS)
@pytest.mark.parametrize("type", ["alloc", "inuse"])
def bench_the_cap_on_overhead(cgroup, watch, allocator, type):
    """The program does nothing but allocate, so all the time that it is probed is lost to it."""
    daemon, process = watch(*FLAGS), start(cgroup, "leaks", "busy", allocator=allocator)
    library = PRELOADS[allocator] or "libc.so.6"

    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(record, daemon, type=type, pid=process.pid, seconds=5)
        wait_for(lambda: has_breakpoint(process.pid, library), "the probes", interval=0.01)
        began = time.monotonic()
        wait_for(lambda: not has_breakpoint(process.pid, library), "their end", interval=0.01)
        probed = time.monotonic() - began

    remark = reply.result().ok().headers["X-Profile-Remark"]
    stated = float(re.search(r"The probes cost (\S+) s", remark)[1])
    print(f"\n{type}, {allocator}: probed for {probed:.2f} of 5 s, and said {stated:.2f} s")
    assert probed / 5 < 0.2
