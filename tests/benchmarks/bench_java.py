"""What a JVM costs the probes and the daemon, beside a native program, and how JFR sees it."""

import json
import re
import subprocess
import time
from collections import Counter
from datetime import datetime
from math import hypot
from statistics import median

from harness.cost import MB, spread
from harness.paths import WORKLOADS
from harness.programs import QUIET
from harness.sampling import await_stack, share_error
from harness.waiting import wait_for

DEPTH, ROUNDS, ROUND_SECONDS, N_JVMS = 50, 5, 2, 4
JAVA = ("java", "-Xmx64m", "-XX:+PerfDisableSharedMem", "-cp", WORKLOADS)
NOT_INLINED = ("-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Scenes::descend")
PROGRAMS = {
    "Scenes.descend": (*JAVA, *NOT_INLINED, "Scenes", "deep", DEPTH),
    "main": ("sh", "-c", f"while :; do {WORKLOADS}/costs sample {DEPTH}; done"),
}


def bench_sample(target, metered):
    """The probe's own clock, over the samples that it took."""
    ours = metered("--profile.frequency=1000", "--profile.window=1s")
    costs = {landmark: [] for landmark in PROGRAMS}
    for _ in range(ROUNDS):
        for landmark, command in PROGRAMS.items():
            target.spawn("taskset", "-c", 1, *command, **QUIET)
            time.sleep(ROUND_SECONDS)
            before = ours.probe_seconds()["cpu"]
            profile = ours.daemon.folded(seconds=ROUND_SECONDS)
            costs[landmark].append(1e6 * (ours.probe_seconds()["cpu"] - before) / profile.total)
            assert profile.share_under(landmark) > 0.9
            target.kill()

    java, native = costs.values()
    ratios = [a / b for a, b in zip(java, native)]
    print(f"\n{DEPTH} frames of Java take {spread(java, ' µs', 1)}")
    print(f"native ones {spread(native, ' µs', 1)}: {spread(ratios, ' times', 2)} as long")
    assert median(ratios) <= 2


def bench_memory(target, metered, tmp_path):
    """The first JVM brings its libraries' tables, which the others share."""
    ours = metered()
    totals = []
    for n_jvms in (0, 1, N_JVMS - 1):
        for _ in range(n_jvms):
            pid = target.spawn(*JAVA, "Compile", tmp_path, **QUIET).pid
            await_stack(ours.daemon, "Compile.main", pid=pid)
        ours.serve(45)
        totals.append(sum(ours.memory_bytes()) / MB)

    first, each = totals[1] - totals[0], (totals[2] - totals[1]) / (N_JVMS - 1)
    print(f"\nthe first JVM that runs javac adds {first:.1f} MB, and each further {each:.1f} MB")
    assert max(first, each) < 8


def hottest_by_jfr(recording):
    """Counts the innermost methods of the main thread, and gives when the first and last were."""
    command = ("jfr", "print", "--json", "--events", "jdk.ExecutionSample", "--stack-depth", "1")
    text = subprocess.run([*command, recording], check=True, capture_output=True).stdout
    events = [event["values"] for event in json.loads(text)["recording"]["events"]]
    events = [event for event in events if event["sampledThread"]["javaName"] == "main"]
    methods = [event["stackTrace"]["frames"][0]["method"] for event in events]
    times = [datetime.fromisoformat(event["startTime"]).timestamp() for event in events]
    names = Counter(f"{m['type']['name'].replace('/', '.')}.{m['name']}" for m in methods)
    return names, min(times), max(times)


def bench_agreement_with_jfr(target, metered, tmp_path):
    """JFR samples only a thread that runs Java code, so stubs and native leaves are left out."""
    daemon = metered("--profile.frequency=199", "--profile.window=1s").daemon
    recording = tmp_path / "recording.jfr"
    flag = f"-XX:StartFlightRecording=settings=profile,delay=15s,duration=60s,filename={recording}"
    target.spawn(*JAVA, "-Xmx256m", flag, "Compile", tmp_path, **QUIET)
    wait_for(lambda: recording.exists() and recording.stat().st_size, "the recording", timeout=120)
    time.sleep(2)
    target.kill()

    theirs, first, last = hottest_by_jfr(recording)
    ours = Counter()
    for stack, samples in daemon.folded(thread="main", from_=first, to=last).stacks.items():
        if re.fullmatch(r"(java|com|jdk|sun)\.[\w.$<>]+", stack[-1]):
            ours[stack[-1]] += samples

    print(f"\ncpulens has {ours.total()} samples, and JFR {theirs.total()}")
    beyond_error = []
    for method in dict([*theirs.most_common(10), *ours.most_common(10)]):
        shares = ours[method] / ours.total(), theirs[method] / theirs.total()
        error = hypot(*(share_error(max(shares), counts.total()) for counts in (ours, theirs)))
        print(f"{shares[0]:6.1%} {shares[1]:6.1%} ± {error:.1%} {method}")
        if abs(shares[0] - shares[1]) > error:
            beyond_error.append(method)
    assert not beyond_error
