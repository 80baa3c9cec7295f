"""type=faults."""

import os
import subprocess
from math import sqrt

import pytest

from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.sampling import lost_samples
from harness.waiting import wait_for

MINOR_PERIOD = 127
FLAGS = (
    "--collector.disable-defaults",
    "--collector.profiler",
    "--symbols.debug-directory=/nonexistent",
)


def run_faults(cgroup, *arguments):
    """Returns its pid, its rusage and what it printed."""
    process = cgroup.spawn(WORKLOADS / "faults", *arguments, stdout=subprocess.PIPE)
    with process.stdout:
        output = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return process.pid, usage, output


def load_tables(daemon, cgroup):
    def whole():
        pid, _, _ = run_faults(cgroup, 2000)
        return daemon.folded(type="faults", pid=pid).under("_start", "eighty")

    wait_for(whole, "a whole stack")


def error_of(faults, of_all, hz):
    """Five standard errors at least, since no sample outweighs this."""
    return 5 * sqrt(faults * (MINOR_PERIOD + of_all / hz))


@pytest.mark.long
def test_a_known_split_and_total(cgroup, watch):
    hz = 997
    daemon = watch(*FLAGS, f"--profile.frequency={hz}")
    load_tables(daemon, cgroup)
    pid, usage, _ = run_faults(cgroup, 600_000)

    profile, faults = daemon.folded(type="faults", pid=pid, reason="minor"), usage.ru_minflt
    assert profile.total == pytest.approx(faults, abs=error_of(faults, faults, hz))
    for function, share in (("eighty", 0.8), ("twenty", 0.2)):
        error = error_of(share * faults, faults, hz)
        assert profile.under("main", function) == pytest.approx(share * faults, abs=error), profile
    assert lost_samples(daemon, type="faults") == 0


@pytest.mark.long
def test_a_storm_costs_few_samples_and_hides_no_major_fault(cgroup, watch, tmp_path):
    flags = (*FLAGS, f"--storage.path={tmp_path / 'history'}")
    daemon = watch(*flags)
    load_tables(daemon, cgroup)
    pid, usage, output = run_faults(cgroup, 600_000, tmp_path / "evicted")
    if not int(output):
        pytest.skip("this file system keeps its files in memory")
    wait_for(lambda: daemon.folded(type="faults", pid=pid).under("read_back"), "its name")
    daemon.stop()

    again = watch(*flags)
    query = {"type": "faults", "pid": pid, "from_": "now-10m"}
    reply = again.get("/profile", reason="minor", **query).ok()
    assert 19 < int(reply.headers["X-Profile-Samples"]) < usage.ru_minflt / MINOR_PERIOD / 4
    profile = again.folded(group_by="reason", **query)
    assert profile.under("major", "main", "read_back") == int(output), profile
    assert profile.under("minor", "eighty") and not profile.under("major", "eighty")

    (tmp_path / "faults.pb.gz").write_bytes(again.get("/profile", **query).ok().body)
    raw = pprof("-raw", tmp_path / "faults.pb.gz")
    assert "samples/count faults/count" in raw and "reason:[major]" in raw
