"""Kernels on which a probe that reads user memory can deadlock the host."""

import os
import re
import subprocess

import pytest

from harness.bpf import helpers_called
from harness.command import cpulens
from harness.paths import WORKLOADS
from harness.sampling import await_stack

REMEDY = "upgrade to Linux 6.1.36"


def as_on(release):
    return {
        **os.environ,
        "KERNEL_RELEASE": release,
        "LD_PRELOAD": str(WORKLOADS / "release.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }


def is_judged_safe(**popen):
    flags = "--collector.disable-defaults", "--collector.profiler", "--target.cgroup=/nowhere"
    report = cpulens("doctor", "--storage.path=", *flags, **popen).stdout
    verdict, detail = re.search(r"^(\w+).* reading user stacks(.*)", report, re.M).groups()
    assert (verdict == "working") != (REMEDY in detail)
    return verdict == "working"


@pytest.mark.parametrize(
    "release, safe",
    [
        ("6.1.35", False),
        ("6.1.36", True),
        ("6.2.0-39-generic", False),
        ("6.3.9-arch1-1", False),
        ("6.3.10-200.fc38.x86_64", True),
        ("6.4.0", True),
    ],
)
def test_the_doctor_knows_them(release, safe):
    if os.uname().release.startswith(release[:4]):
        pytest.skip("the running kernel is of that series, and would give its true version")
    assert is_judged_safe(env=as_on(release)) == safe


@pytest.mark.guest_only("amd64-6.1")
def test_a_release_string_does_not_hide_the_true_version():
    assert os.uname().release.startswith("6.1.0-")
    assert is_judged_safe()


def test_no_probe_reads_user_memory_there(cgroup, watch):
    flags = "--collector.pmu.events=cpu-clock", "--profile.frequency=199"
    assert "bpf_probe_read_user" in helpers_called(watch(*flags))

    daemon = watch(*flags, env=as_on("6.2.0"))
    helpers = helpers_called(daemon)
    assert "bpf_get_stack" in " ".join(helpers) and "bpf_probe_read_user" not in helpers
    assert daemon.log.count(REMEDY) == 1

    cgroup.spawn(WORKLOADS / "spin")
    cgroup.spawn("sleep", "1000")
    await_stack(daemon, "[broken]", "burn_the_quota")
    assert not daemon.folded(comm="spin").under("main", "burn_the_quota")
    # The daemon itself reads the stack of a wait in progress, and a uprobe holds no lock.
    await_stack(daemon, "__libc_start_main", "clock_nanosleep", type="offcpu", comm="sleep")
    pid = cgroup.spawn(WORKLOADS / "allocs", "split", stdout=subprocess.DEVNULL).pid
    assert daemon.folded(type="alloc", pid=pid, seconds=1).whole_share() > 0.9
