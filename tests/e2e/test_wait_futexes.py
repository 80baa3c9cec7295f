"""Which futex waits are locks, with the real libraries."""

import subprocess

import pytest

from harness.paths import WORKLOADS
from harness.waiting import wait_for

TOTAL = "cpulens_cgroup_offcpu_seconds_total"
LIBC = {
    "mutex": "lock",
    "timed-mutex": "lock",
    "timed-robust": "lock",
    "stdio": "lock",
    "join": "park",
    "semaphore": "park",
    "condition": "park",
}
NEWER = {"semaphore-of-musl-1.2.4": "park", "condition-of-glibc-2.41": "park"}
RUST = {"mutex": "lock", "park": "park", "condition": "park", "timed-condition": "park"}


def start(cgroup, program, reasons):
    """Returns the reason that each new cgroup should have."""
    groups = {mode: cgroup.child(f"{program}-{mode}") for mode in reasons}
    for mode, group in groups.items():
        group.spawn(WORKLOADS / program, mode)
    return {group.path: reasons[mode] for mode, group in groups.items()}


def check(daemon, expected):
    def seconds():
        metrics = daemon.metrics()
        found = {
            path: {r: metrics.total(TOTAL, cgroup=path, reason=r) for r in ("lock", "park")}
            for path in expected
        }
        return all(max(times.values()) > 1 for times in found.values()) and found

    found = wait_for(seconds, "every program to wait")
    assert {path: max(times, key=times.get) for path, times in found.items()} == expected


@pytest.mark.guest("amd64-6.1", "arm64")
def test_glibc(cgroup, watch):
    daemon = watch()
    check(daemon, start(cgroup, "futexes", LIBC | NEWER))
    assert "libbpf" not in daemon.log


def test_musl_and_rust(cgroup, watch):
    daemon = watch()
    check(daemon, start(cgroup, "futexes-musl", LIBC) | start(cgroup, "futexes-rust", RUST))


def test_waits_that_began_before_the_daemon(cgroup, watch):
    """The probes cannot read these threads' memory."""
    glibc = LIBC | {"condition-of-glibc-2.41": "park"}
    expected = start(cgroup, "futexes", glibc) | start(cgroup, "futexes-musl", LIBC)
    daemon = watch()
    # A timed mutex counts as parked until its stack has been seen.
    timed = f"{cgroup.path}/futexes-timed-mutex"
    wait_for(lambda: daemon.metrics().total(TOTAL, cgroup=timed, reason="lock") > 2, "its stack")
    check(daemon, expected)


@pytest.mark.parametrize("program", ["runtime-lock", "runtime-lock-cgo", "runtime-lock-debian"])
def test_a_lock_of_gos_runtime(cgroup, watch, program):
    """One thread waits for it, and one writes. The idle ones must not count."""

    def seconds():
        metrics = daemon.metrics()
        found = {r: metrics.total(TOTAL, reason=r) for r in ("lock", "io")}
        return found["io"] > 1 and found

    daemon = watch()
    cgroup.favour()
    process = cgroup.spawn(WORKLOADS / program, stderr=subprocess.PIPE)
    with process.stderr:
        found = wait_for(seconds, "the pipe to fill")
    assert found["lock"] == pytest.approx(found["io"], rel=0.4)
