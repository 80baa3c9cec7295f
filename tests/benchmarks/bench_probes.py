"""What the probes cost the threads that they watch. Rounds are interleaved."""

import os
import signal
import subprocess
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

from harness.cost import speed_step, spread
from harness.paths import WORKLOADS
from harness.programs import QUIET
from harness.waiting import wait_for

ROUNDS, SWITCH_ROUNDS = 7, 15
SETTLING_RUNS = 6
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


def by_speed(pairs):
    """Groups the switches by the time of their system calls alone."""
    groups = defaultdict(list)
    for alone_ns, switch_ns in pairs:
        groups[speed_step(alone_ns)].append(switch_ns)
    return groups


def time_switches(workload):
    print(file=workload.stdin, flush=True)
    return [tuple(map(int, pair.split(","))) for pair in workload.stdout.readline().split()]


def switch_ns_by_speed(pairs):
    """Yields, for each common speed, its weight and the median switch of each list of pairs."""
    groups = [by_speed(its_own) for its_own in pairs]
    weights = {speed: min(len(group[speed]) for group in groups) for speed in sorted(groups[0])}
    for speed, weight in weights.items():
        if weight >= max(weights.values()) / 5:
            yield weight, [median(group[speed]) for group in groups]


def waits_and_stack_seconds(ours):
    waits = ours.daemon.metrics().total("cpulens_offcpu_seconds_count", reason="runqueue")
    return waits, ours.probe_seconds()["offcpu"]


def bench_context_switch(target, metered):
    """A virtual CPU's speed can change twofold, so only switches at the same speed are compared."""
    target.favour()
    workload = target.spawn(*COSTS, "switch", **PIPES)
    stacks_ns = []

    @contextmanager
    def cpulens():
        """Its thresholds for stacks settle first. A median misses those that it takes later."""
        ours = metered()
        for _ in range(SETTLING_RUNS):
            time_switches(workload)
        waits, seconds = waits_and_stack_seconds(ours)
        yield
        later_waits, later_seconds = waits_and_stack_seconds(ours)
        assert later_waits - waits > 50_000
        stacks_ns.append(1e9 * (later_seconds - seconds) / (later_waits - waits))
        ours.daemon.stop()

    watchers = {
        "nothing": nullcontext,
        "cpulens": cpulens,
        "runqlat": lambda: running_tool("runqlat", workload.pid, 3),
        "offcputime": lambda: running_tool("offcputime", workload.pid, 1),
    }
    pairs = {name: [] for name in watchers}
    for _ in range(SWITCH_ROUNDS):
        for name, watcher in watchers.items():
            with watcher():
                pairs[name] += time_switches(workload) + time_switches(workload)

    ratios = []
    print("\n  runs    a switch   cpulens adds   runqlat   offcputime   (ns)")
    for weight, (alone, *watched) in switch_ns_by_speed(pairs.values()):
        ours, runqlat, offcputime = (switch_ns - alone for switch_ns in watched)
        ours += median(stacks_ns)
        print(f"{weight:6} {alone:11.0f} {ours:14.0f} {runqlat:9.0f} {offcputime:12.0f}")
        ratios += [(ours / runqlat, ours / offcputime)] * weight

    of_runqlat, of_offcputime = zip(*ratios)
    print(f"cpulens's includes stacks, at {spread(stacks_ns, ' ns')} for each switch")
    print(f"that is {spread(of_runqlat, digits=2)} of runqlat's")
    print(f"and {spread(of_offcputime, digits=2)} of offcputime's")
    assert median(of_runqlat) <= 0.5 and median(of_offcputime) <= 0.12


def bench_switches_on_two_cpus(target, metered):
    """If CPUs shared counts, a switch would cost more with the other CPU in the same cgroup."""
    target.favour()
    own, other = target.child("own"), target.child("other")
    workload = own.spawn(*COSTS, "switch", **PIPES)
    rival = other.spawn("taskset", "-c", "0", WORKLOADS / "stalls", "storm", **QUIET)
    pairs = defaultdict(list)

    def measure(is_watched):
        for group in (other, own):
            group.adopt(rival.pid)
            pairs[is_watched, group] += time_switches(workload) + time_switches(workload)

    for _ in range(SWITCH_ROUNDS):
        measure(False)
        daemon = metered().daemon
        time_switches(workload)
        measure(True)
        daemon.stop()

    apart, together = [], []
    for weight, times_ns in switch_ns_by_speed(pairs.values()):
        apart += [times_ns[2] - times_ns[0]] * weight
        together += [times_ns[3] - times_ns[1]] * weight
    print(
        f"\nwith the other CPU in another cgroup, cpulens adds {spread(apart, ' ns')} to a switch"
    )
    print(f"with both in one cgroup, {spread(together, ' ns')}")
    assert median(together) <= 1.15 * median(apart)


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
