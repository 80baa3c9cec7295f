"""Stacks that are hard to unwind, through the real daemon. All run at once under one daemon."""

import os
import time
import uuid
from contextlib import ExitStack
from fnmatch import fnmatchcase

import pytest

from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.paths import WORKLOADS
from harness.waiting import wait_for

PROFILER_ONLY = ["--collector.disable-defaults", "--collector.profiler"]
GO_MAIN = "runtime.goexit;runtime.main;main.main"
CALLBACK = "call_back_into_go;spinInCallback;crosscall2;runtime.cgocallback;*;main.spinPlainly"
C_CALLS_GO = f"*;runtime.cgocall;runtime.asmcgocall;*{CALLBACK};main.mix"

# A command, and how the stacks of some of its samples must begin, root first.
CASES = {
    "shapes recurse 300": "_start;*;main;start_recursion" + ";recurse" * 300 + ";burn",
    "shapes bigframe": "_start;*;main;spin_in_big_frame",
    "shapes alloca": "_start;*;main;spin_after_alloca;spin_in_leaf",
    "shapes realigned": "_start;*;main;realign;spin_realigned;spin_in_leaf",
    "shapes signal": "_start;*;main;signal_on_same_stack;raise_signal;*;spin_in_handler",
    "shapes altstack": "_start;*;main;signal_on_other_stack;raise_signal;*;spin_in_handler",
    "shapes vdso": "_start;*;main;spin_in_vdso;*clock_gettime*;",
    "shapes syscall": "_start;*;main;spin_in_syscall;syscall;",
    "shapes nocfi": "_start;*;main;call_assembly;spin_without_cfi;spin_in_leaf",
    "shapes jit": "_start;*;main;call_generated_code;*;spin_in_leaf",
    "shapes stub": "_start;*;main;call_stub;?anon?+*;spin_in_leaf",
    "shapes stub-in-record": "_start;*;main;call_stub_from_record;call_stub;?anon?+*;spin_in_leaf",
    "shapes thread": "*;spin_in_thread",
    "shapes plt": "_start;*;main;spin_through_plt;",
    "shapes-lld plt": "_start;*;main;spin_through_plt;",
    "shapes-mold plt": "_start;*;main;spin_through_plt;",
    "shapes-musl signal": "*;main;signal_on_same_stack;raise_signal;*;spin_in_handler",
    "gopher-pure allocate": "runtime.goexit;*runtime.gcBgMarkWorker;runtime.systemstack;",
    "gopher-pure system": f"{GO_MAIN};main.spinOnSystemStack;runtime.Stack;runtime.systemstack;",
    "gopher-pure vdso": f"{GO_MAIN};main.readTheClock;*runtime.nanotime1;",
    "gopher-pure signal": f"{GO_MAIN};main.handleSignals;*;runtime.sigtramp;",
    "gopher-pie cgo": f"{GO_MAIN};main.callC;*;runtime.cgocall;runtime.asmcgocall;*spin_in_c",
    "gopher-pie callback": f"{GO_MAIN};main.callCThatCallsBack;{C_CALLS_GO}",
    "gopher-debian callback": f"{GO_MAIN};main.callCThatCallsBack;{C_CALLS_GO}",
    "gopher-pie thread": f"*clone*;start_thread;run_c_thread;{CALLBACK}",
    "crab": "_start;*;crab::main;*crab::count_words;",
}
ARM64_CASES = {
    "gopher callback": CASES["gopher-pie callback"],
    # The guest's C library has no debug file to name its first two frames.
    "gopher thread": f"libc.so*;libc.so*;run_c_thread;{CALLBACK}",
}
TOO_DEEP = "shapes recurse 5000"


def profile_together(commands, min_samples, cgroup, daemon):
    """Returns each command's profile, from when it has settled into its loop."""
    pids = {}
    for command in commands:
        program, *arguments = command.split()
        pids[command] = cgroup.spawn(WORKLOADS / program, *arguments).pid

    def enough_samples(count, **when):
        found = {command: daemon.folded(pid=pid, **when) for command, pid in pids.items()}
        return all(profile.total >= count for profile in found.values()) and found

    wait_for(lambda: enough_samples(1), "a sample of each", interval=0.5)
    since = time.time() + 1
    wait_for(lambda: time.time() > since + 1, "a whole window")
    return wait_for(lambda: enough_samples(min_samples, from_=since), "samples", interval=1)


def check(command, profile):
    pattern = {**CASES, **ARM64_CASES}[command] + "*"
    assert profile.sum(lambda stack: fnmatchcase(";".join(stack), pattern)), profile
    assert profile.whole_share() >= 0.99, profile


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("profiling needs root")
    with ExitStack() as running:
        cgroup = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        running.callback(cgroup.remove)
        flags = [f"--target.cgroup={cgroup.path}", "--profile.frequency=997", *PROFILER_ONLY]
        daemon = Daemon(flags, tmp_path_factory.mktemp("unwinding") / "daemon.log")
        running.callback(daemon.stop)
        daemon.wait_ready()
        return profile_together([*CASES, TOO_DEEP], 200, cgroup, daemon)


@pytest.mark.parametrize("command", CASES)
def test_stacks_reach_their_root(profiles, command):
    check(command, profiles[command])


@pytest.mark.parametrize("command", [c for c in CASES if "shapes" in c and "thread" not in c])
def test_no_stack_skips_main(profiles, command):
    assert profiles[command].share_under("main") >= 0.99, profiles[command]


@pytest.mark.parametrize("command", ["shapes stub", "shapes stub-in-record"])
def test_no_stack_skips_the_caller_of_generated_code(profiles, command):
    assert profiles[command].share_under("call_stub") == 1, profiles[command]


def test_too_deep_a_stack_keeps_its_leaf_end(profiles):
    profile = profiles[TOO_DEEP]
    expected = ("[truncated]", *["recurse"] * 512)
    assert profile.share(lambda stack: stack[:513] == expected) >= 0.99, profile


@pytest.mark.guest_only("arm64")
def test_stacks_reach_their_root_on_arm64(cgroup, watch):
    commands = [command for command in CASES if command.startswith("shapes ")]
    commands += ARM64_CASES
    daemon = watch("--profile.frequency=499", *PROFILER_ONLY)
    for command, profile in profile_together(commands, 30, cgroup, daemon).items():
        check(command, profile)
