"""A process that serves its own files, and never answers, holds up only its own cgroup."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.allocators import has_breakpoint
from harness.paths import WORKLOADS
from harness.waiting import wait_for

UID = 12345
FAST = "--profile.frequency=499"
ONLY_PROFILER = ("--collector.disable-defaults", "--collector.profiler")


def serve(group, tmp_path, file, operation):
    """Mounts `file` at /mnt/*, in a namespace. Returns what runs a command there, and a check."""
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    log = tmp_path / f"{operation}.log"
    with open(log, "w") as output:
        command = (WORKLOADS / "hanging_files", "/mnt", file, operation, UID)
        server = group.spawn("unshare", "--mount", *command, stdout=output)
    wait_for(lambda: " /mnt fuse" in Path(f"/proc/{server.pid}/mounts").read_text(), "the mount")
    enter = ("nsenter", "--mount", f"--target={server.pid}", f"--setuid={UID}")
    return enter, lambda: "holding" in log.read_text()


def check_a_newcomer(daemon, group):
    group.spawn(WORKLOADS / "split", 100)

    def named():
        return daemon.folded(seconds=0.3, cgroup=group.path).under("_start", "main", "seventy")

    wait_for(named, "whole, named stacks of another cgroup")


def check_allocations(daemon, cgroup, healthy, stuck):
    """Processes are probed in the order of their pids, so `healthy` should be the older."""

    def remark(**subject):
        return daemon.get("/profile", type="alloc", seconds=0.1, format="top", **subject).ok().text

    held_up = rf"Process {stuck.pid}, or a file system .* gave no answer"
    wait_for(lambda: re.search(held_up, remark(cgroup=cgroup.path)), "the process to be named")
    wait_for(lambda: not has_breakpoint(healthy.pid), "the probes on the others to go")
    wait_for(lambda: "Probed 1 of 1" in remark(pid=healthy.pid), "a later request to work")


@pytest.mark.long
def test_files_that_never_answer(cgroup, watch, tmp_path):
    served, probed = cgroup.child("servers"), cgroup.child("probed")
    sleeper = probed.child("sleeper").spawn("sleep", 600)
    daemon = watch(FAST, *ONLY_PROFILER)

    def hold_up(operation, parent=cgroup):
        enter, holding = serve(served, tmp_path, WORKLOADS / "spin", operation)
        process = parent.child(operation).spawn(*enter, "/mnt/spin")
        wait_for(holding, f"{operation} to hold the daemon")
        return process

    try:
        with ThreadPoolExecutor() as meanwhile:
            stuck = hold_up("getattr", probed)
            allocations = meanwhile.submit(check_allocations, daemon, probed, sleeper, stuck)
            hold_up("open")
            hold_up("flush")
            check_a_newcomer(daemon, cgroup.child("healthy"))
            allocations.result()

        daemon.process.send_signal(signal.SIGTERM)
        main_thread = Path(f"/proc/{daemon.process.pid}/stat")
        wait_for(lambda: ") Z " in main_thread.read_text(), "the daemon to exit")
    finally:
        served.kill()
    assert daemon.process.wait() == 0, daemon.log


def test_a_library_that_was_first_met_through_a_stuck_cgroup(cgroup, watch, tmp_path):
    served, stuck, healthy = (cgroup.child(name) for name in ("server", "stuck", "healthy"))
    command = (WORKLOADS / "lives", "library", WORKLOADS / "first_library.so", "first_library")
    daemon = watch("--profile.frequency=49", *ONLY_PROFILER)

    def named():
        return daemon.folded(cgroup=healthy.path).under("_start", "main", "first_library")

    try:
        enter, holding = serve(served, tmp_path, WORKLOADS / "spin", "open")
        stuck.spawn(*enter, "/mnt/spin")
        wait_for(holding, "the daemon to open that program")
        stuck.spawn(*command, stdout=subprocess.DEVNULL)
        wait_for(
            lambda: daemon.folded(seconds=0.3, comm="lives").total > 1, "the library's samples"
        )
        healthy.spawn(*command, stdout=subprocess.DEVNULL)
        wait_for(named, "the other cgroup's names", timeout=30)
    finally:
        served.kill()


def test_a_stack_that_never_comes(cgroup, watch, tmp_path):
    served, hostile = cgroup.child("server"), cgroup.child("hostile")
    (tmp_path / "pages").write_bytes(bytes(1 << 16))
    try:
        enter, holding = serve(served, tmp_path, tmp_path / "pages", "read")
        with open(WORKLOADS / "lives") as program:
            command = (*enter, "/proc/self/fd/0", "masked", "/mnt/pages")
            assert hostile.spawn(*command, stdin=program, stdout=subprocess.PIPE).stdout.readline()
        daemon = watch(FAST)
        wait_for(holding, "the daemon to read that stack")
        check_a_newcomer(daemon, cgroup.child("healthy"))
        assert daemon.folded(type="offcpu", cgroup=hostile.path).under("[broken]")
    finally:
        served.kill()
