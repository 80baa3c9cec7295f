"""CPython's own frames, among the native ones."""

import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from pythons import DEBIAN, builds, command_of, conda, first_releases, headers, library, minor_of
from scenes import FAST, start

from harness.folded import Folded
from harness.paths import BUILD, ROOT, WORKLOADS
from harness.pprof import pprof
from harness.sampling import await_stack, holds, share_error, steady
from harness.waiting import wait_for

SNAKE = Path(__file__).with_name("snake.py")
LOOP = "_PyEval_EvalFrameDefault"


def play(cgroup, scene, python=(DEBIAN,)):
    return start(cgroup, *python, "-BIS", SNAKE, scene)


def line_of(text):
    return next(n for n, line in enumerate(SNAKE.read_text().split("\n"), 1) if text in line)


@pytest.mark.parametrize("build", builds("debian", "shared", "3.9", "3.10", "3.12", "3.13", "3.15"))
@pytest.mark.long
def test_each_build(cgroup, watch, tmp_path, build):
    python = command_of(build)
    method = str if minor_of(build) < 11 else "Sorter.{}".format
    daemon = watch(FAST)

    play(cgroup, "chain", python)
    chain = ("_start", LOOP, "<module>", "chain", method("__init__"), method("sort"))
    # A call from C is a new call of the eval loop, which shows where the native frames belong.
    chain += (LOOP, method("key"), "spin")
    profile = steady(daemon, 300, *chain)
    assert profile.share(lambda stack: holds(stack, *chain)) >= 0.99, profile
    assert profile.share(lambda stack: stack.count(method("__init__")) == 1) >= 0.99, profile

    (tmp_path / "profile").write_bytes(daemon.get("/profile").ok().body)
    places = set(re.findall(r"M=\d+ (\S+) (\S+\.py):(\d+)", pprof("-raw", tmp_path / "profile")))
    assert (method("key"), str(SNAKE), str(line_of("the calling line"))) in places
    assert (method("sort"), str(SNAKE), str(line_of("key=self.key"))) in places
    assert ("<module>", str(SNAKE), str(line_of("globals()"))) in places
    cgroup.kill()

    pid = play(cgroup, "threads", python).pid
    for chain in (
        ("consume", "produce", "spin"),
        ("größe_λ", "spin"),
        ("outer_task", "inner_task", "spin"),
        ("[truncated]", "descend", "descend", "spin"),
    ):
        await_stack(daemon, *chain, pid=pid)
    profile = daemon.folded(pid=pid)
    owners = ("consume", "größe_λ", "outer_task", "descend")
    assert profile.sum(lambda stack: sum(owner in stack for owner in owners) > 1) == 0


def with_lines(daemon, folder, **params):
    """The next second's profile, with the Python frames as `function:line`."""
    (folder / "profile").write_bytes(daemon.get("/profile", seconds=1, **params).ok().body)
    flags = ("-traces", "-lines", "-sample_index=1", "-unit=ns")
    folded = ""
    for trace in re.split(r"-+\+-+\n", pprof(*flags, folder / "profile"))[1:-1]:
        value, frames = re.search(r"^ *(\d+)ns +(.*)", trace, re.M | re.S).groups()
        names = [re.sub(r" \S+\.py(?=:)| .*", "", line.strip()) for line in frames.splitlines()]
        folded += f"{';'.join(reversed(names))} {value}\n"
    return Folded(folded)


@pytest.mark.parametrize("build", builds("3.14t", "3.15") + first_releases())
@pytest.mark.long
def test_whole_stacks_with_their_lines_on_and_off_the_cpu(cgroup, watch, tmp_path, build):
    method = str if minor_of(build) < 11 else "Worker.{}".format
    callers = [("serve", "# serves"), (method("__init__"), "# sorts"), (method("run"), "# runs")]
    callers = [f"{function}:{line_of(text)}" for function, text in callers]
    spins = [f"spin:{line_of('def spin') + step}" for step in range(3)]
    on_cpu = [[*callers, f"compute:{line_of('# computes')}", spin] for spin in spins]
    asleep = [[*callers, f"doze:{line_of('# dozes')}"]]

    def is_right(stack, expected):
        python = [frame for frame in stack if ":" in frame]
        if python not in expected or stack[0].startswith("["):
            return False
        # The native frames of sorted() lie between the last two.
        sorts, runs = map(stack.index, callers[1:])
        return holds(stack, "start_thread", callers[0]) and runs - sorts > 2

    def share(expected, **params):
        profile = with_lines(daemon, tmp_path, tid=tid, **params)
        return profile.share(lambda stack: is_right(stack, expected)), profile

    reason = "poll" if minor_of(build) < 11 else "sleep"  # it used to sleep in select()
    daemon = watch(FAST)
    pid = play(cgroup, "worker", command_of(build)).pid
    [tid] = {int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()} - {pid}
    await_stack(daemon, "start_thread", "compute", "spin")
    await_stack(daemon, "start_thread", "doze", type="offcpu", reason=reason)

    # The switches to and from its sleep take some CPU time too.
    cpu, profile = share(on_cpu + asleep)
    assert cpu >= 0.98 - share_error(0.98, profile.total / 1e6), profile
    waits, profile = share(asleep, type="offcpu", reason=reason)
    assert waits >= 0.95, profile
    print(f"{build}: {cpu:.1%} of CPU time, {waits:.1%} of waits")


@pytest.mark.parametrize("build", builds("debian", "3.10", "3.13"))
@pytest.mark.long
def test_frames_keep_their_places_while_the_eval_loop_is_entered_and_left(cgroup, watch, build):
    python = command_of(build)
    daemon = watch(FAST)
    play(cgroup, "calls", python)
    profile = steady(daemon, 500, LOOP, "tiny")

    def in_place(stack):
        outer = 1 if minor_of(build) >= 12 else 2
        return "calls" in stack and stack[: stack.index("calls")].count(LOOP) == outer

    assert profile.share(in_place) >= 0.97, profile


@pytest.mark.parametrize("link", ["whole", "trimmed"])
def test_a_static_libpython_that_exports_nothing(cgroup, watch, link):
    daemon = watch(FAST)
    play(cgroup, "chain", [WORKLOADS / f"static_python-{link}"])
    chain = ("_start", LOOP, "<module>", "Sorter.sort", LOOP, "Sorter.key", "spin")
    profile = steady(daemon, 100, *chain)
    assert profile.share(lambda stack: holds(stack, *chain)) >= 0.97, profile


def test_a_static_libpython_without_symbols_is_logged(cgroup, watch, tmp_path):
    subprocess.check_call(["strip", "-o", tmp_path / "app", WORKLOADS / "static_python-whole"])
    daemon = watch(FAST)
    play(cgroup, "chain", [tmp_path / "app"])
    wait_for(lambda: "link it with -rdynamic, or do not strip it" in daemon.log, "the advice")


@pytest.mark.long
def test_c_inlined_in_the_eval_loop_is_a_callee_of_the_python_function(cgroup, watch):
    daemon = watch(FAST)
    play(cgroup, "chain", [conda("3.12") / "bin/python3"])
    profile = steady(daemon, 500, LOOP, "spin")

    def in_place(stack):
        after_loops = [callee for caller, callee in zip(stack, stack[1:]) if caller == LOOP]
        return after_loops[-1] == "Sorter.key" and after_loops[0] == "<module>"

    assert profile.share(in_place) >= 0.97, profile
    # This function is only ever inlined.
    assert profile.sum(lambda stack: "spin;Py_INCREF" in ";".join(stack)), profile


@pytest.mark.guest("amd64-6.1", "arm64")
def test_waits_for_a_lock(cgroup, watch):
    """One of the two waits never ends, and began before the daemon knew the interpreter."""
    play(cgroup, "locks", [sys.executable])
    daemon = watch()
    for chain in (("<module>", "locks", "take_briefly"), ("Thread.run", "take_for_ever")):
        await_stack(daemon, *chain, "PyThread_acquire_lock_timed", type="offcpu", reason="lock")


def test_no_stale_name_at_a_reused_address(cgroup, watch):
    daemon = watch(FAST)
    play(cgroup, "reuse")
    profile = steady(daemon, 500, "call_a")
    assert profile.under("call_a", "made_for_a") and profile.under("call_b", "made_for_b"), profile
    assert profile.under("call_a", "made_for_b") == profile.under("call_b", "made_for_a") == 0


def test_brief_processes_and_unknown_libraries(cgroup, watch, tmp_path):
    daemon = watch(FAST)

    def run(*scene):
        process = cgroup.spawn(DEBIAN, "-BIS", SNAKE, *scene)
        assert process.wait() == 0
        return daemon.folded(pid=process.pid)

    wait_for(lambda: run("brief").under("_start", "brief"), "the interpreter to be known")
    assert run("brief").under("<module>", "brief", "spin") > 0

    # The first of these samples find no table, so the daemon finishes them.
    profile = run("fresh", shutil.copy(library("libz.so.1"), tmp_path))
    in_order = profile.sum(lambda stack: holds(stack, "_start", "fresh", "crc32_z"))
    assert in_order == profile.under("crc32_z") > 0, profile


def file_offset(program, symbol):
    listing = subprocess.check_output(["objdump", "-Th", program], text=True)
    address, section = re.search(rf"^(\w+) .* (\.\w+)\s.* {symbol}$", listing, re.M).groups()
    start, offset = re.search(rf" \{section} +\w+ +(\w+) +\w+ +(\w+)", listing).groups()
    return int(address, 16) - int(start, 16) + int(offset, 16)


def altered(program, folder, at, data):
    """A copy of the interpreter with other bytes at that offset, which finds the same library."""
    content = bytearray(Path(program).read_bytes())
    content[at : at + len(data)] = data
    folder.mkdir(exist_ok=True)
    (folder / "python3").write_bytes(content)
    (folder / "python3").chmod(0o755)
    return ["env", f"PYTHONHOME={Path(program).parents[1]}", folder / "python3"]


def assert_native_only(cgroup, watch, reasons):
    """Takes the command of each interpreter by what the log must say of it."""
    daemon = watch(FAST)
    for reason, python in reasons.items():
        for _ in range(2):
            pid = start(cgroup, *python, "-BS", SNAKE, "chain").pid
        wait_for(lambda: reason in daemon.log, reason)
        profile = steady(daemon, 100, "_start", LOOP, pid=pid)
        assert profile.whole_share() > 0.95 and not profile.under("spin"), profile
        assert daemon.log.count(f"native frames only: {reason}") == 1
        cgroup.kill()


def test_an_unknown_version_has_native_frames_and_one_line(cgroup, watch, tmp_path):
    at = file_offset(DEBIAN, "Py_Version")
    future = altered(DEBIAN, tmp_path, at, struct.pack("<I", 0x036300F0))
    assert_native_only(cgroup, watch, {"it is not one of CPython 3.9 to 3.15": future})


@pytest.mark.long
def test_debug_offsets_that_are_not_known_are_not_used(cgroup, watch, tmp_path):
    [program] = command_of("3.15")
    table = file_offset(program, "_PyRuntime")
    changes = {
        "it is not one of CPython 3.9 to 3.15": (8, struct.pack("<I", 0x036300F0)),
        "it is an alpha or beta of CPython 3.15": (8, struct.pack("<I", 0x030F00B1)),
        # As if the offsets of a thread's state had one more field.
        "its _Py_DebugOffsets is not": (264, program.read_bytes()[table + 256 :][:640]),
    }
    reasons = {
        reason: altered(program, tmp_path / str(number), table + at, data)
        for number, (reason, (at, data)) in enumerate(changes.items())
    }
    assert_native_only(cgroup, watch, reasons)


@pytest.mark.long
def test_frames_find_their_places_without_the_eval_loops_symbol(cgroup, watch, tmp_path):
    """The tail-calling interpreter's loop is inlined, so no frame is in the function of that name.

    conda-forge has no such build. Here the symbol leads to a function that is never called.
    """
    [program] = command_of("3.15")
    listing = subprocess.check_output(["nm", "-DS", program], text=True)
    loop, unused = (
        struct.pack("<QQ", *(int(word, 16) for word in found.groups()))
        for name in (LOOP, "PyEval_EvalFrameEx")
        for found in [re.search(rf"^(\w+) (\w+) T {name}$", listing, re.M)]
    )
    python = altered(program, tmp_path, program.read_bytes().index(loop), unused)
    daemon = watch(FAST)
    start(cgroup, *python, "-BS", SNAKE, "chain")
    chain = ("_start", "PyEval_EvalCode", "<module>", "Sorter.sort", "PyObject_CallOneArg")
    chain += ("Sorter.key", "spin")
    profile = steady(daemon, 200, *chain)
    assert profile.share(lambda stack: holds(stack, *chain) and LOOP not in stack) >= 0.97, profile


@pytest.mark.parametrize("build", builds("debian", "3.9", "3.10", "3.12", "3.15"))
def test_every_instruction_has_the_line_that_cpython_gives_it(build):
    command = [*command_of(build), "-BIS", SNAKE.with_name("line_tables.py")]
    functions = subprocess.check_output(command, text=True).splitlines()
    tables, expected = zip(*(function.split("|") for function in functions))
    found = subprocess.check_output(
        BUILD / "tests/runtimes/lines", input="\n".join(tables), text=True
    )
    assert [lines.strip() for lines in found.splitlines()] == list(expected)
    assert len(expected) > 100


@pytest.mark.long
def test_the_table_of_offsets_is_what_the_headers_give():
    folder = ROOT / "exporter/runtimes/python"
    written = subprocess.check_output([folder / "python_layouts.sh", *headers()], text=True)
    assert written == (folder / "python_layouts.h").read_text()
