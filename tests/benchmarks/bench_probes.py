"""What the probes cost the threads that they watch. Rounds are interleaved; medians are given."""

import subprocess
from statistics import median

from harness.paths import WORKLOADS

ROUNDS = 7
DEPTHS = (10, 100, 500)


def measure(group, *mode):
    process = group.spawn("taskset", "-c", "1", WORKLOADS / "costs", *mode, stdout=subprocess.PIPE)
    return int(process.communicate()[0])


def describe(values):
    return f"{median(values):.0f} ns ({min(values)} to {max(values)})"


def bench_context_switch(cgroup, watch):
    alone, watched = [], []
    for _ in range(ROUNDS):
        alone.append(measure(cgroup, "switch"))
        daemon = watch("--profile.window=10s")
        watched.append(measure(cgroup, "switch"))
        assert daemon.metrics().total("cpulens_offcpu_seconds_count") > 190_000
        daemon.stop()

    added = [after - before for before, after in zip(alone, watched)]
    print(f"\na context switch takes {describe(alone)}; the daemon adds {describe(added)}")
    print(f"that is {median(added) / median(alone):.2f} of a switch")


def bench_sample(cgroup, start_daemon):
    """One sample a millisecond. Outside the targets the probe returns at once."""
    inside, outside = cgroup.child("inside"), cgroup.child("outside")
    daemon = start_daemon("--profile.frequency=1000", f"--target.cgroup={inside.path}")
    measure(inside, "sample", 10)

    bare, added = [], {depth: [] for depth in DEPTHS}
    for _ in range(ROUNDS):
        bare.append(measure(outside, "sample", 10))
        for depth in DEPTHS:
            added[depth].append(measure(inside, "sample", depth) - bare[-1])
    assert daemon.folded().whole_share() > 0.99

    print(f"\ninterrupts alone take, each millisecond, {describe(bare)}")
    for depth in DEPTHS:
        print(f"a stack of {depth} frames adds {describe(added[depth])}")
