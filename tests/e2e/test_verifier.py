"""How much of the verifier's budget each BPF program takes on the oldest kernel."""

import re
import subprocess

import pytest

from harness.allocators import endless_request, has_breakpoint
from harness.bpf import as_under_xen, verified_instructions
from harness.paths import BUILD, ROOT, WORKLOADS
from harness.waiting import wait_for

# A fifth of the kernel's limit. The count can multiply after a small change, or with another clang.
MAX_INSTRUCTIONS = 200_000

# Linux 6.1 lacks its tracepoint, so after_switch_kprobe runs the same code there.
# And on_victim_exit stands in for on_victim.
NOT_ON_6_1 = {"after_switch_tracepoint", "on_victim"}

# The verifier skips what the settings rule out, so these turn on every program and filter.
FLAGS = (
    "--collector.pmu.events=cycles,page-faults",
    "--target.exclude-comm=nobody",
    "--profile.frequency=1",
    "--profile.window=1h",
)


def source_of_each_program():
    sources = {}
    for source in sorted(path.relative_to(ROOT) for path in (ROOT / "bpf").rglob("*.bpf.c")):
        skeleton = (BUILD / str(source).replace(".bpf.c", ".skel.h")).read_text()
        names = re.findall(r'progs\[\d+\]\.name = "(\w+)"', skeleton)
        assert names, f"{source} has no program"
        assert not sources.keys() & names, f"{source} reuses the name of another program"
        sources.update(dict.fromkeys(names, str(source)))
    return sources


def table_of(counts, sources):
    rows = [f"{counts[n]:>9,}  {n:<24} {sources[n]}" for n in sorted(counts, key=counts.get)[::-1]]
    return "\n".join([f"Verified instructions on Linux 6.1 (limit {MAX_INSTRUCTIONS:,}):", *rows])


@pytest.mark.guest_only("amd64-6.1")
def test_every_program_is_far_below_the_verifiers_limit(cgroup, watch, request, tmp_path):
    sources = source_of_each_program()
    daemon = watch(*FLAGS[1:], as_under_xen(tmp_path))
    without_interrupt = verified_instructions(daemon)
    daemon.stop()
    daemon = watch(*FLAGS)
    allocating = cgroup.spawn(WORKLOADS / "allocs", "family", stdout=subprocess.PIPE)
    assert allocating.stdout.readline() == b"ready\n"
    counts = without_interrupt
    for type in "alloc", "inuse":
        wait_for(lambda: not has_breakpoint(allocating.pid), "the last probes to go")
        with endless_request(daemon, f"pid={allocating.pid}&max_overhead=1000", type):
            wait_for(lambda: has_breakpoint(allocating.pid), "the allocation probes")
            counts |= verified_instructions(daemon)

    assert counts.keys() == sources.keys() - NOT_ON_6_1, "make this test load every program"
    table = table_of(counts, sources)
    print(table)
    request.node.user_properties.append(("table", table))  # For tests/ci/summary.py.
    assert 0 < min(counts.values()) and max(counts.values()) <= MAX_INSTRUCTIONS
