"""Code that a process has compiled for itself, symbolized from its perf map or jitdump."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest
from nodes import disguise
from scenes import FAST, advice, start

from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.sampling import afterwards, await_stack, holds, steady
from harness.waiting import wait_for

HOT_JS = Path(__file__).with_name("hot.js")
NODE_FLAGS = ("--perf-basic-prof", "--interpreted-frames-native-stack")
ADDRESS = 0x10000000


@pytest.mark.long
def test_an_unknown_node_in_namespaces_of_its_own(cgroup, watch, contain, tmp_path):
    (tmp_path / "tmp").mkdir()
    shutil.copy(HOT_JS, tmp_path / "tmp")
    pid = contain("env", "--chdir=/tmp", "node", *NODE_FLAGS, "hot.js", tmp=tmp_path / "tmp")
    disguise(pid)
    daemon = watch(FAST)
    assert (tmp_path / "tmp/perf-1.map").exists()
    assert advice(cgroup) == [f"working      Node.js process {pid}"]

    profile = steady(daemon, 500, "_start", "spin")
    assert profile.share_under("spin") >= 0.95, profile
    chain = ("_start", "Module._compile", "(anonymous)", "main")
    assert profile.share(lambda stack: holds(stack, *chain)) >= 0.95, profile
    await_stack(daemon, "main", "doze", type="offcpu", reason="park")
    (tmp_path / "profile").write_bytes(daemon.get("/profile").ok().body)
    assert re.search(r"M=\d+ spin /tmp/hot\.js:4\b", pprof("-raw", tmp_path / "profile"))
    assert daemon.log.count("V8 99.") == 1


@pytest.mark.long
def test_a_jitdump(cgroup, watch, tmp_path):
    flags = ("--perf-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining")
    disguise(start(cgroup, "node", *flags, HOT_JS, "flush", cwd=tmp_path).pid)
    daemon = watch(FAST)
    profile = steady(daemon, 300, "spin")
    assert profile.share_under("spin") >= 0.95, profile


def test_doctor_prints_the_flags_for_an_unknown_node(cgroup):
    node = start(cgroup, "node", HOT_JS).pid
    disguise(node)
    (line,) = advice(cgroup)
    assert line.startswith("not working") and f"process {node}" in line
    assert "V8 99." in line and " ".join(NODE_FLAGS) in line


def entry(name, start=ADDRESS, size=0x100):
    return f"{start:x} {size:x} {name}\n"


def named(daemon, **params):
    """The names of the JIT code in samples from now on."""
    profile = afterwards(daemon, 50, **params)
    return {stack[stack.index("main") + 1] for stack in profile.stacks if "main" in stack[:-1]}


UNNAMED = re.compile(r"\[anon\]\+0x100000..")


def is_unnamed(daemon, **params):
    return all(map(UNNAMED.fullmatch, named(daemon, **params) or ["nothing"]))


def test_a_later_entry_replaces_an_earlier_one(watch, contain, tmp_path):
    """The stack stays the very same throughout."""
    daemon = watch(FAST)
    contain(WORKLOADS / "jit", tmp=tmp_path / "tmp")
    with open(tmp_path / "tmp/perf-1.map", "w", buffering=1) as file:
        file.write("not an entry\n" + entry("older") + entry("first"))
        await_stack(daemon, "main", "first")
        file.write(entry("second one", ADDRESS - 0x10, 0x200) + entry("unfinished")[:-1])
        file.flush()
        assert named(daemon) == {"second one"}
    (tmp_path / "tmp/perf-1.map").write_text(entry("written anew") * 5)
    assert named(daemon) == {"written anew"}
    assert not daemon.folded().under("older")


def test_a_map_that_is_not_the_process_s_own_is_not_read(cgroup, watch, contain, tmp_path):
    daemon = watch(FAST)
    path, elsewhere = tmp_path / "tmp/perf-1.map", tmp_path / "elsewhere"
    contain(WORKLOADS / "jit", tmp=tmp_path / "tmp")
    path.write_text(entry("predecessor"))
    await_stack(daemon, "main", "predecessor")
    cgroup.kill()
    wait_for(lambda: time.time() > path.stat().st_mtime + 0.1, "the file to age")

    pid = contain(WORKLOADS / "jit", tmp=tmp_path / "tmp")
    assert is_unnamed(daemon, pid=pid), "the last process with this pid wrote it"

    shutil.chown(path, "nobody")
    path.write_text(entry("stranger"))
    assert is_unnamed(daemon, pid=pid), "it is another user's"

    path.unlink()
    elsewhere.write_text(entry("outsider"))
    path.symlink_to(elsewhere)
    assert is_unnamed(daemon, pid=pid), "it is a link"

    path.unlink()
    os.mkfifo(path)
    assert is_unnamed(daemon, pid=pid), "it is a FIFO"

    path.unlink()
    path.write_text(entry("huge"))
    os.truncate(path, 300 << 20)
    assert is_unnamed(daemon, pid=pid), "it is too large"
    assert daemon.log.count(f"perf map of process {pid}: it is over 256 MB") == 1
