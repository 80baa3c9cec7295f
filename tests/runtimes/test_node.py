"""Node.js that was started with no flags for us. `make test-nodes` runs these on more versions."""

import os
import shutil
import subprocess
from collections import Counter

import pytest
from nodes import CHECK_ITSELF, NODES, SCENES, TSC, calls_in, line_of, node_program
from scenes import FAST, advice, start

from harness.programs import QUIET
from harness.sampling import afterwards, await_stack, holds, share_error, steady
from harness.waiting import wait_for

NESTED = {
    "nested": "nested's calls",
    "计算": "the outer call",
    "größe": "the method's call",
    "cart.total": "total's call",
    "spin": "spin's loop",
}
TIERS = {
    "interpreted": ("--no-opt", "--no-sparkplug"),
    "baseline": ("--no-opt", "--always-sparkplug"),
    "optimised": (),
}
WITH_MAGLEV = [name for name in NODES if name.isdigit() and int(name) >= 24]

pytestmark = pytest.mark.long
only_once = pytest.mark.parametrize("node", NODES[:1], indirect=True)
# Unless NODES asks for more, each test has one build.
on_first, on_last = (
    pytest.mark.parametrize("node", NODES if "NODES" in os.environ else [name], indirect=True)
    for name in (NODES[0], NODES[-1])
)


@pytest.fixture
def node(request):
    return node_program(request.param)


def without_maglev(node):
    """The start of a command. Node.js 18 has neither that compiler nor the flag."""
    has_flag = subprocess.run([node, "--no-maglev", "-e", ""], **QUIET).returncode == 0
    return [node] + ["--no-maglev"] * has_flag


def assert_nearly_all(what, stacks, test, least=0.98):
    total = sum(stacks.values())
    wrong = Counter({stack: count for stack, count in stacks.items() if not test(stack)})
    share = 1 - wrong.total() / total
    print(f"{what}: {share:.1%} of {total}")
    assert share >= least - share_error(least, total), "\n".join(map(str, wrong.most_common(3)))


def next_calls(daemon, directory, samples, **params):
    stacks = Counter()

    def enough():
        stacks.update(calls_in(daemon.get("/profile", seconds=0.7, **params).ok().body, directory))
        return stacks.total() >= samples

    wait_for(enough, f"{samples} samples", interval=0)
    return stacks


def is_at(stack, places):
    """Whether the stack is whole, and its last JavaScript calls are at these comments."""
    calls = [(call.function, call.file, call.line) for call in stack if call.is_javascript]
    expected = [(name, str(SCENES), line) for name, line in places]
    return stack[0].function == "_start" and calls[-len(expected) :] == expected


@on_last
def test_each_tier_has_its_functions_and_lines(cgroup, watch, node, tmp_path):
    daemon = watch(FAST)
    places = [(name, line_of(comment)) for name, comment in NESTED.items()]
    dozing = [places[0], ("doze", line_of("doze's call"))]
    for tier, flags in TIERS.items():
        cgroup.kill()
        pid = start(cgroup, *without_maglev(node), *flags, SCENES, "nested").pid
        await_stack(daemon, "_start", *NESTED, tid=pid)
        stacks = next_calls(daemon, tmp_path, 200, tid=pid)
        assert_nearly_all(tier, stacks, lambda s: is_at(s, places) or is_at(s, dozing))

    def waits():
        profile = daemon.folded(type="offcpu", reason="park", tid=pid, seconds=0.5)
        return profile.under("doze") and profile

    profile = wait_for(waits, "its waits", interval=0)
    whole = profile.share(lambda stack: holds(stack, "_start", "nested", "doze"))
    print(f"waits: {whole:.1%}")
    assert whole >= 0.95, profile

    cgroup.kill()
    pid = start(cgroup, node, "--allow-natives-syntax", SCENES, "deoptimised", "Function").pid
    await_stack(daemon, "_start", "outer", "inner", "discard", "spin", tid=pid)
    stacks = next_calls(daemon, tmp_path, 50, tid=pid)
    line = line_of("inner's call")
    inner = ("inner", str(SCENES), line, line - 1, True, True)
    assert_nearly_all("inlined and discarded", stacks, lambda stack: inner in stack)


@pytest.mark.parametrize("node", WITH_MAGLEV or ["26"], indirect=True)
def test_maglevs_calls_have_their_lines(cgroup, watch, node, tmp_path):
    daemon = watch(FAST)
    pid = start(cgroup, node, "--allow-natives-syntax", SCENES, "deoptimised", "Maglev").pid
    await_stack(daemon, "_start", "outer", "discard", "spin", tid=pid)
    outer = ("outer", str(SCENES), line_of("outer's call"))
    stacks = next_calls(daemon, tmp_path, 50, tid=pid)
    assert_nearly_all("Maglev", stacks, lambda stack: outer in [call[:3] for call in stack])


@on_first
def test_tsc_has_whole_stacks_and_the_lines_of_its_calls(cgroup, watch, node, tmp_path):
    daemon = watch("--profile.frequency=499")
    start(cgroup, node, SCENES, "nested")
    await_stack(daemon, "_start", "nested")
    cgroup.kill()
    pid = cgroup.spawn(node, *CHECK_ITSELF, **QUIET).pid
    wait_for(lambda: daemon.folded(tid=pid).total >= 700, "its samples", interval=1)
    stacks = calls_in(daemon.get("/profile", tid=pid).ok().body, tmp_path)
    source = ["", *TSC.read_text().split("\n")]

    def is_right(call):
        """A function is named where it begins, unless V8 has inferred its name."""
        name = call.function.rsplit(".", 1)[-1]
        is_named = name == "(anonymous)" or name in source[call.start_line]
        return is_named and call.line >= call.start_line > 0

    def wrong_callers(stack):
        """The innermost function may lack a line, as in the Maglev code of Node.js 24."""
        calls = [call for call in stack if call.file == str(TSC)]
        return tuple(call for call in calls[:-1] if not is_right(call))

    faults = Counter()
    for stack, count in stacks.items():
        faults[wrong_callers(stack)] += count
    assert_nearly_all("whole", stacks, lambda stack: stack[0].function == "_start", 0.95)
    assert_nearly_all("named", stacks, lambda s: not any("[anon]" in c.function for c in s), 0.95)
    assert_nearly_all("callers' lines", faults, lambda calls: not calls, 0.95)

    leaves = [([c for c in s if c.is_javascript][-1:], count) for s, count in stacks.items()]
    print(f"innermost lines: {sum(n for c, n in leaves if c and c[0].line) / stacks.total():.1%}")

    # Most calls are direct, so the caller's line has the callee's name.
    named = Counter()
    for stack, count in stacks.items():
        for caller, callee in zip(stack, stack[1:]):
            if caller.file == callee.file == str(TSC) and callee.function.isidentifier():
                named[callee.function in source[caller.line]] += count
    print(f"calls by name: {named[True] / named.total():.1%}")
    assert named[True] > named[False]


@only_once
def test_callbacks_and_regular_expressions_in_a_container(cgroup, watch, node, contain):
    pid = contain(node, SCENES, "callbacks")
    daemon = watch(FAST)
    chain = ("_start", "callbacks", "parse", "v8::internal::Execution::Call", "revive", "spin")
    profile = steady(daemon, 300, *chain, tid=pid)
    assert_nearly_all("callbacks", profile.stacks, lambda stack: holds(stack, *chain[:2]))
    assert profile.share(lambda stack: holds(stack, *chain)) > 0.7, profile
    assert advice(cgroup) == [f"working      Node.js process {pid}"]

    cgroup.kill()
    start(cgroup, node, SCENES, "backtrack")
    await_stack(daemon, "_start", "backtrack", "(regular expression)")


@only_once
def test_builtins_that_v8_has_copied(cgroup, watch, node, tmp_path):
    """V8 cannot map a file that has been deleted, just as it cannot map one on overlayfs."""
    if node != "node":
        pytest.skip("conda-forge's program finds its libraries by its own path")
    copy = shutil.copy(shutil.which(node), tmp_path)
    flags = (*without_maglev(node)[1:], *TIERS["baseline"])
    script = 'exec 3<"$0" && rm "$0" && exec /proc/self/fd/3 "$@"'
    pid = start(cgroup, "sh", "-c", script, copy, *flags, SCENES, "nested").pid
    profile = steady(watch(FAST), 300, "_start", *NESTED, tid=pid)
    assert_nearly_all("copied", profile.stacks, lambda stack: holds(stack, "_start", "nested"))
    assert_nearly_all("named", profile.stacks, lambda stack: "[anon]" not in "".join(stack))
    assert profile.share(lambda stack: "spin" in stack[:-1]) > 0.1, profile


@only_once
def test_a_function_never_has_the_name_of_a_freed_one_or_of_another_threads(cgroup, watch, node):
    daemon = watch(FAST)
    for scene in ("replace", "workers"):
        pid = start(cgroup, node, "--expose-gc", SCENES, scene).pid
        await_stack(daemon, "hostA", "guestA", pid=pid)
        await_stack(daemon, "hostB", "guestB", pid=pid)
        profile = afterwards(daemon, 400, pid=pid, function="^host[AB]$")
        cgroup.kill()
        assert_nearly_all(scene, profile.stacks, lambda stack: stack[0] != "[broken]")
        for own, other in ("AB", "BA"):
            assert profile.under(f"host{own}", f"guest{own}") > 20, profile
            assert profile.under(f"host{own}", f"guest{other}") == 0, profile


@on_last
def test_the_event_loops_stalls(cgroup, watch, node):
    """Beside it, a thread that never wakes is walked by the daemon, and has no stall."""

    def call(function):
        server.stdin.write(f"{function}\n".encode())
        assert server.stdout.readline() == b"done\n"

    def stalls(**params):
        return daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]

    def await_stall(function, reason, detail=None):
        """The first call can come before the probes know where the loop waits."""

        def is_listed():
            call(function)
            found = [stall for stall in stalls(tid=server.pid) if stall["seconds"] > 0.2]
            return (function, reason, detail) in [
                (stall.get("function"), stall["reason"], stall.get("detail")) for stall in found
            ]

        wait_for(is_listed, f"a stall in {function}", interval=0.5)

    sleeper = start(cgroup, node, SCENES, "sleeper").pid
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    server = cgroup.spawn(node, "--expose-gc", SCENES, "serve", **pipes)
    assert server.stdout.readline() == b"ready\n"
    call("fillHeap")
    daemon = watch("--profile.frequency=199")

    await_stack(daemon, "_start", "sleeper", "doze", type="offcpu", tid=sleeper)
    await_stall("blockLoop", "busy")
    await_stall("tidyHeap", "gc", "full collection")
    await_stall("runChild", "poll", "blocked event loop")

    others = [s for s in stalls() if s["pid"] in (sleeper, server.pid) and s["tid"] != server.pid]
    assert [s for s in others if s["reason"] not in ("runqueue", "memory", "disk", "lock")] == []
