"""Thousands of distinct programs are unwound and named, and starve nothing of descriptors."""

import os
import resource
import socket
from contextlib import ExitStack

import pytest

from harness.crowd import copy_programs, crowd, whole_sleepers
from harness.sampling import lost_samples
from harness.waiting import wait_for

LIMIT_REACHED = "cpulens_profile_limit_reached_total"


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


@pytest.mark.guest("amd64-6.1")
def test_tables_that_go_to_the_kernel_in_batches(cgroup, watch, tmp_path):
    programs = copy_programs(tmp_path / "programs", 8)
    daemon = watch()
    with crowd(cgroup, programs):
        wait_for(lambda: whole_sleepers(daemon) == 8, "them all", timeout=120, interval=1)
    assert "cannot put an unwind table" not in daemon.log


@pytest.mark.long
def test_a_thousand_programs_and_a_thousand_descriptors(cgroup, watch, tmp_path):
    programs = copy_programs(tmp_path / "programs", 1000)
    daemon = watch(
        f"--storage.path={tmp_path / 'history'}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )
    working = daemon.metrics().total("cpulens_collector_success")
    counts = []

    def all_named():
        assert daemon.metrics().total("cpulens_collector_success") == working, daemon.log
        counts.append(descriptors(daemon))
        return whole_sleepers(daemon) == 1000

    # Clients take all the connections that they may, too.
    with ExitStack() as clients:
        for _ in range(520):
            clients.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        with crowd(cgroup, programs):
            wait_for(all_named, "whole stacks of all the programs", timeout=120, interval=0.5)

    assert max(counts) < 900
    assert "Too many open files" not in daemon.log and "level=error" not in daemon.log
    assert daemon.metrics().value(LIMIT_REACHED, limit="descriptors") > 0
    assert daemon.log.count("their share of the limit on open files") == 1

    daemon.stop()
    assert whole_sleepers(watch(f"--storage.path={tmp_path / 'history'}")) == 1000


@pytest.mark.long
def test_three_thousand_programs(cgroup, watch, tmp_path):
    programs = copy_programs(tmp_path / "programs", 3000)
    daemon = watch("--profile.frequency=99", "--profile.window=2s")
    with crowd(cgroup, programs):
        wait_for(lambda: whole_sleepers(daemon) == 3000, "them all", timeout=180, interval=2)
        profile = daemon.folded()

    assert profile.under("_start", "main", "brief_act") > 300, profile
    assert profile.under("[broken]", "brief_act") == 0 and profile.whole_share() > 0.97, profile
    assert daemon.metrics().value("cpulens_profile_files") > 3000
    assert daemon.metrics().value(LIMIT_REACHED, limit="files") == 0
    assert lost_samples(daemon, type="cpu") == 0
