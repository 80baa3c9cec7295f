"""A node that is itself in a pid namespace, as under kind and k3d."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from cluster.spans import serve_until_seen, stalls_of
from harness.paths import CPULENS, WORKLOADS
from harness.waiting import wait_for


def child_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    return int(wait_for(children.read_text, "a child"))


def pid_on_the_node(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("NSpid:")[1].split()[1])


@pytest.mark.unsanitized("LeakSanitizer cannot stop a process whose procfs is of another namespace")
def test_stacks_stalls_and_causes_have_the_nodes_ids(cgroup, watch, tmp_path):
    nested = "unshare", "--pid", "--fork", "--mount-proc"
    init = child_of(cgroup.child("init").spawn(*nested, "sleep", "infinity"))
    enter = "nsenter", f"--target={init}", "--pid", "--mount"
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*enter, str(CPULENS)])} "$@"\n')
    launcher.chmod(0o755)
    daemon = watch("--profile.frequency=199", program=launcher)
    try:
        # A pod has a namespace of its own again, below the node's.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        pod = cgroup.child("pod")
        process = pod.spawn(*enter, *nested, WORKLOADS / "traced-exporting", **pipes)
        assert process.stdout.readline() == b"ready\n"
        span, _ = serve_until_seen(daemon, process)
        pid = pid_on_the_node(max(pod.pids()))

        profile = daemon.folded(pid=pid, function="^burn$")
        assert profile.whole_share() > 0.95 and profile.under("serve", "cart"), profile
        stall = stalls_of(daemon, span)[0]
        assert (stall["pid"], stall["cause"][0]["tid"]) == (pid, pid)
        assert daemon.folded(id=stall["id"], view="cause").under("serve_two")
        # This thread has been waiting for its input all along.
        waiting = {"type": "offcpu", "pid": pid, "function": "fgets"}
        wait_for(lambda: daemon.folded(**waiting).under("main"), "a wait in progress")

        cgroup.child("outside").spawn(WORKLOADS / "spin")
        by_pid = wait_for(lambda: daemon.folded(comm="spin", group_by="pid").stacks, "its samples")
        assert all(int(stack[0]) >= 1 << 22 for stack in by_pid)
        assert "pid namespace" not in daemon.log
    finally:
        os.kill(child_of(daemon.process), signal.SIGTERM)
        assert daemon.process.wait(60) == 0
