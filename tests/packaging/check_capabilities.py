"""What each capability buys: the table in docs/security.md."""

import os
import shutil
import subprocess

import pytest

from capabilities import DOCUMENTED, PARANOID, as_daemon_user, held, thread_statuses
from harness.paths import CPULENS, WORKLOADS
from harness.sampling import profile_of
from harness.waiting import wait_for
from main_job import FLAGS, STRANGER, is_spinning, launcher, spin_as_stranger

PROGRAMS = {"public", "private", "deleted", "contained"}
STACKS = PROGRAMS | {"parked thread", "kernel names"}
EVERYTHING = STACKS | {"pmu", "offcpu", "profiler"}
LOST_WITHOUT = {
    None: set(),
    "BPF": EVERYTHING - {"pmu"},
    "PERFMON": EVERYTHING,
    "SYS_PTRACE": {"contained", "deleted", "parked thread"},
    "DAC_READ_SEARCH": {"private", "deleted", "parked thread"},
    "CHECKPOINT_RESTORE": {"deleted"},
    "SYSLOG": {"kernel names"},
}


@pytest.fixture
def watch_with(watch, public):
    def start(capabilities):
        program = launcher(public, *as_daemon_user(capabilities), shutil.copy(CPULENS, public))
        return watch(*FLAGS, "--privileges.minimal", program=program)

    return start


def working_collectors(daemon):
    supported = daemon.metrics().select("cpulens_collector_supported")
    return {series.labels["collector"] for series in supported if series.value} & EVERYTHING


def spin_in_a_mount_namespace(cgroup, path):
    path.touch()
    script = 'mount --bind "$0" "$1" && exec setpriv --reuid=4242 "$1"'
    process = cgroup.spawn("unshare", "--mount", "sh", "-c", script, WORKLOADS / "spin", path)
    wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe") == str(path), "the program to start")
    return process


def working_stacks(daemon, cgroup, directory, sleeper):
    """The programs start after the daemon, so it loads their tables with what it has kept."""
    cgroup.set_quota(0.5)
    for kind, mode in {"public": 0o755, "private": 0o700, "deleted": 0o755}.items():
        spin_as_stranger(cgroup, directory / kind, mode, delete=kind == "deleted")
    spin_in_a_mount_namespace(cgroup, directory / "contained")
    found = {kind: is_spinning(profile_of(daemon, 40, comm=kind)) for kind in PROGRAMS}
    parked = profile_of(daemon, 1, type="offcpu", pid=sleeper.pid, reason="sleep")
    found["parked thread"] = parked.whole_share() == 1
    found["kernel names"] = parked.under("hrtimer_nanosleep")
    return {feature for feature, works in found.items() if works}


@pytest.mark.guest
@pytest.mark.parametrize("missing", [None, *sorted(DOCUMENTED)])
def test_each_capability_is_needed(missing, set_paranoid, cgroup, watch_with, public):
    set_paranoid(2)
    sleeper = subprocess.Popen(["sleep", "1000"], **STRANGER)
    cgroup.adopt(sleeper.pid)
    cgroup.processes.append(sleeper)
    daemon = watch_with(DOCUMENTED - {missing})

    working = working_collectors(daemon)
    if "profiler" in working:
        working |= working_stacks(daemon, cgroup, public, sleeper)
    assert EVERYTHING - working == LOST_WITHOUT[missing]
    assert f"CAP_{missing}" in daemon.log if missing else "CAP_" not in daemon.log


@pytest.mark.guest_only
def test_debians_own_level_needs_sys_admin(watch_with):
    assert int(PARANOID.read_text()) == 3
    daemon = watch_with(DOCUMENTED)
    assert working_collectors(daemon) == {"offcpu"}
    assert "CAP_SYS_ADMIN" in daemon.log


@pytest.mark.guest_only
@pytest.mark.parametrize("level, kept", [(2, set()), (3, {"SYS_ADMIN"})], ids=["2", "3"])
def test_what_is_kept_serves_a_cpu_that_comes_online(
    level, kept, set_paranoid, second_cpu, cgroup, watch_with, public
):
    set_paranoid(level)
    second_cpu.write_text("0")
    daemon = watch_with(DOCUMENTED | {"SYS_ADMIN"})
    assert all(held(status) == DOCUMENTED | kept for status in thread_statuses(daemon.process.pid))

    second_cpu.write_text("1")
    os.sched_setaffinity(spin_as_stranger(cgroup, public / "spin").pid, {1})
    wait_for(lambda: is_spinning(profile_of(daemon, 40, cpu=1)), "named stacks from CPU 1")
    wait_for(lambda: daemon.metrics().total("cpulens_pmu_events_total", cpu="1"), "CPU 1's counter")
