"""What a sample of JavaScript costs, and how V8's own profiler sees the same run of tsc."""

import json
import time
from collections import Counter
from math import hypot

from harness.programs import QUIET
from harness.sampling import await_stack, share_error
from runtimes.nodes import CHECK_ITSELF, TSC, calls_in

ANONYMOUS = "(anonymous)"


def bench_sample(target, metered):
    """The probe's own clock, over the samples that it took."""
    ours = metered("--profile.frequency=499", "--profile.window=1s")
    pid = target.spawn("node", *CHECK_ITSELF, **QUIET).pid
    await_stack(ours.daemon, "executeCommandLine", tid=pid)
    before = ours.probe_seconds()["cpu"]
    profile = ours.daemon.folded(seconds=5)
    cost = 1e6 * (ours.probe_seconds()["cpu"] - before) / profile.total
    depth = sum(len(stack) * count for stack, count in profile.stacks.items()) / profile.total
    print(f"\na sample of tsc has {depth:.0f} frames, and takes the probe {cost:.0f} µs")
    assert profile.whole_share() > 0.95


def stacks_by_v8(path):
    """Each is the functions of tsc in it, the root first. V8 gives its collector no callers."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", ())}
    stacks = Counter()
    for number, count in Counter(profile["samples"]).items():
        stack = []
        while number:
            frame = nodes[number]["callFrame"]
            if frame["url"].endswith(str(TSC)):
                stack.append((frame["functionName"] or ANONYMOUS, frame["lineNumber"] + 1))
            number = parents.get(number)
        stacks[tuple(stack[::-1])] += count
    return stacks


def stacks_by_us(body, directory):
    stacks = Counter()
    for stack, count in calls_in(body, directory).items():
        if not any(call.function == "v8::internal::Heap::CollectGarbage" for call in stack):
            stacks[tuple((c.function, c.start_line) for c in stack if c.file == str(TSC))] += count
    return stacks


def is_comparable(stack):
    """V8 keeps only the innermost 255 frames, and does not sample the writing of its profile."""
    names = dict(stack)
    return "executeCommandLine" in names and "exit" not in names and len(stack) < 200


def shares(stacks, functions_of):
    counts = Counter()
    for stack, count in stacks.items():
        counts.update(dict.fromkeys(functions_of(stack), count / stacks.total()))
    return counts


def bench_agreement_with_cpu_prof(cgroup, target, metered, tmp_path):
    """A function is its name and its first line. Only samples inside the compiler count."""
    daemon = metered("--profile.frequency=199", "--profile.window=1s").daemon
    warming = target.spawn("node", *CHECK_ITSELF, **QUIET)
    await_stack(daemon, "executeCommandLine")
    warming.kill()
    cgroup.favour()  # V8 samples by the wall clock, so the program must not wait for a CPU.
    began = time.time()
    # On few cores its own helper threads would keep it waiting too.
    flags = (
        "--single-threaded",
        "--cpu-prof",
        "--cpu-prof-interval=4000",
        f"--cpu-prof-dir={tmp_path / 'v8'}",
    )
    process = target.spawn("node", *flags, *CHECK_ITSELF, **QUIET)
    process.wait()
    time.sleep(2)

    theirs = stacks_by_v8(next((tmp_path / "v8").iterdir()))
    ours = stacks_by_us(daemon.get("/profile", tid=process.pid, from_=began).ok().body, tmp_path)
    for stacks in (ours, theirs):
        for stack in [stack for stack in stacks if not is_comparable(stack)]:
            del stacks[stack]

    print(f"\ncpulens has {ours.total()} samples, and V8 {theirs.total()}")
    beyond_error = []
    for what, functions_of, top in (("self", lambda s: s[-1:], 10), ("total", set, 100)):
        a, b = shares(ours, functions_of), shares(theirs, functions_of)
        functions = dict([*a.most_common(top), *b.most_common(top)])
        for function in functions:
            share = min(max(a[function], b[function]), 0.999)
            error = hypot(*(share_error(share, stacks.total()) for stacks in (ours, theirs)))
            differs = abs(a[function] - b[function]) > error
            beyond_error += [function] * differs
            if differs or what == "self":
                print(f"{what} {a[function]:6.1%} {b[function]:6.1%} ± {error:.1%} {function}")
        print(f"{len(functions)} functions were compared by their {what} time")
    assert not beyond_error
