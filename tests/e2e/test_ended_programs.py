"""A program that has ended before the daemon hears of it still gets whole stacks and names."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness.paths import CPULENS, WORKLOADS
from harness.waiting import wait_for

ACTS = WORKLOADS / "acts"
FLAGS = ("--profile.frequency=99", "--no-collector.offcpu")
LIMIT_REACHED = "cpulens_profile_limit_reached_total"


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def assert_whole_and_named(daemon):
    wait_for(lambda: daemon.folded().under("_start", "main", "first_act") > 5, "names", timeout=30)
    profile = daemon.folded(comm="acts")
    assert not profile.under("[broken]", "first_act") and profile.whole_share() > 0.8, profile


def test_a_program_whose_parent_has_ended_too(cgroup, watch, tmp_path):
    """Its names are in a debug file, which only its root directory leads to."""
    debug, program = tmp_path / "acts.debug", tmp_path / "acts"
    subprocess.run(["objcopy", "--only-keep-debug", ACTS, debug], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={debug}", ACTS, program], check=True)
    daemon = watch(*FLAGS)
    # Its root is that of a namespace, in which only its grandparent stays.
    script = """sh -c '"$0" first; true' "$0"; echo; exec sleep 600"""
    with stopped(daemon):
        command = ("unshare", "-m", "sh", "-c", script, program)
        assert cgroup.spawn(*command, stdout=subprocess.PIPE).stdout.readline()
    assert_whole_and_named(daemon)


@pytest.mark.guest("amd64-6.1")
def test_a_program_that_only_its_container_has(cgroup, watch, tmp_path):
    (volume := tmp_path / "volume").mkdir()
    daemon = watch(*FLAGS)
    script = """
        mount -t tmpfs volume "$0" && cp "$1" "$0" && echo && read -r line
        sh -c '"$0"/acts first; true' "$0"; echo; exec sleep 600
    """
    command = ("unshare", "-m", "sh", "-c", script, volume, ACTS)
    first = cgroup.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert first.stdout.readline()
    with stopped(daemon):
        first.stdin.write(b"\n")
        assert first.stdout.readline()
    assert_whole_and_named(daemon)


def test_a_program_that_the_host_has_and_the_daemon_s_root_has_not(cgroup, watch, tmp_path):
    """As under PrivateTmp=. In this /proc every process has ended, and the test is pid 1."""
    procfs, hidden, launcher = (tmp_path / name for name in ("proc", "hidden", "launcher"))
    for directory in procfs, hidden:
        directory.mkdir()
    for name in os.listdir("/proc"):
        if not name.isdigit():
            (procfs / name).symlink_to(f"/proc/{name}")
    (procfs / "1").symlink_to(f"/proc/{os.getpid()}")
    script = f'mount -t tmpfs none {hidden} && exec "$0" "$@"'
    launcher.write_text(f"""#!/bin/sh\nexec unshare -m sh -c '{script}' {CPULENS} "$@"\n""")
    launcher.chmod(0o755)

    daemon = watch(*FLAGS, f"--path.procfs={procfs}", program=launcher)
    assert cgroup.spawn(shutil.copy(ACTS, hidden), "first").wait() == 0
    assert_whole_and_named(daemon)


def test_more_copies_of_stacks_than_there_is_room_for(cgroup, watch, tmp_path):
    daemon = watch("--profile.frequency=1000", "--no-collector.offcpu")
    # The buffer grows with the number of CPUs.
    acts = ["first"] * min(2 * os.cpu_count(), 16)
    with stopped(daemon):
        assert cgroup.spawn(shutil.copy(ACTS, tmp_path), *acts).wait() == 0

    wait_for(lambda: "faster than their unwind tables" in daemon.log, "the warning")
    broken = daemon.folded().under("[broken]")
    assert daemon.metrics().value(LIMIT_REACHED, limit="stack_copies") == pytest.approx(broken, 0.1)
