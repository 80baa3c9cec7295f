"""CPython's own frames, among the native ones."""

import re
import shutil
import struct
import subprocess
import sys
from glob import glob
from pathlib import Path

import pytest
from scenes import FAST, start

from harness.paths import BUILD, ROOT, WORKLOADS
from harness.pprof import pprof
from harness.sampling import await_stack, holds, steady
from harness.skips import need_micromamba
from harness.waiting import wait_for

SNAKE = Path(__file__).with_name("snake.py")
DEBIAN = "/usr/bin/python3"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13"]
LOOP = "_PyEval_EvalFrameDefault"


def conda(version):
    """The folder that holds that version."""
    fetch = subprocess.run([SNAKE.with_name("fetch_python.sh"), version], capture_output=True)
    if fetch.returncode:
        need_micromamba()
    assert not fetch.returncode, f"no Python {version} from conda-forge: {fetch.stderr.decode()}"
    return ROOT / "build/pythons" / version


def library(pattern):
    return glob(f"/usr/lib/*-linux-gnu/{pattern}")[0]


def command_of(build):
    if build == "debian":
        return [DEBIAN]
    if build == "shared":
        return [WORKLOADS / "embedded_python", library("libpython3.*.so.1.0")]
    return [conda(build) / "bin/python3"]


def play(cgroup, scene, python=(DEBIAN,)):
    return start(cgroup, *python, "-BIS", SNAKE, scene)


def line_of(text):
    return next(n for n, line in enumerate(SNAKE.read_text().split("\n"), 1) if text in line)


@pytest.mark.parametrize("build", ["debian", "shared", "3.9", "3.10", "3.12", "3.13"])
@pytest.mark.long
def test_each_build(cgroup, watch, tmp_path, build):
    python = command_of(build)
    method = str if build in ("3.9", "3.10") else "Sorter.{}".format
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


@pytest.mark.parametrize("build", ["debian", "3.10", "3.13"])
@pytest.mark.long
def test_frames_keep_their_places_while_the_eval_loop_is_entered_and_left(cgroup, watch, build):
    python = command_of(build)
    daemon = watch(FAST)
    play(cgroup, "calls", python)
    profile = steady(daemon, 500, LOOP, "tiny")

    def in_place(stack):
        outer = 1 if build == "3.13" else 2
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
    play(cgroup, "chain", [conda("3.12") / "bin/python-unstripped"])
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


def test_an_unknown_version_has_native_frames_and_one_line(cgroup, watch, tmp_path):
    program = Path(DEBIAN).read_bytes()
    symbols = subprocess.check_output(["objdump", "-TF", "-h", DEBIAN], text=True)
    address = int(re.search(r"^(\w+) .* Py_Version$", symbols, re.M)[1], 16)
    section, offset = re.search(r" \.rodata +\w+ +(\w+) +\w+ +(\w+)", symbols).groups()
    at = address - int(section, 16) + int(offset, 16)
    future = tmp_path / "python3"
    future.write_bytes(program[:at] + struct.pack("<I", 0x036300F0) + program[at + 4 :])
    future.chmod(0o755)

    daemon = watch(FAST)
    for _ in range(2):
        play(cgroup, "chain", [future])
    profile = steady(daemon, 100, "_start", LOOP)
    assert profile.whole_share() > 0.95 and not profile.under("spin"), profile
    assert daemon.log.count("native frames only: it is not one of CPython 3.9 to 3.13") == 1


@pytest.mark.parametrize("build", ["debian", "3.9", "3.10", "3.12", "3.13"])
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
    headers = [conda(version) / f"include/python{version}" for version in VERSIONS]
    folder = ROOT / "exporter/runtimes/python"
    written = subprocess.check_output([folder / "python_layouts.sh", *headers], text=True)
    assert written == (folder / "python_layouts.h").read_text()
