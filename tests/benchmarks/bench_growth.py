"""The whole cost, at one size and at ten times that. Windows are short, so that theirs shows."""

import shutil
import subprocess
import sys

import pytest

from harness.cost import MB
from harness.depot import Depot, build
from harness.paths import WORKLOADS
from harness.programs import PYTHON_WORK

SETTLING_SECONDS, SECONDS = 4, 10


def cgroups(target, count, directory):
    for n in range(count):
        target.child(f"{count}-{n}").spawn("sleep", "infinity")


def threads(target, count, directory):
    parked = target.spawn(WORKLOADS / "stalls", "parked", count, stdout=subprocess.PIPE)
    parked.stdout.readline()


def binaries(target, count, directory):
    for n in range(count):
        target.spawn(shutil.copy(WORKLOADS / "spin", directory / f"spin-{count}-{n}"))


def goroutines(target, count, directory):
    Depot(target, build("debian"), count)


def stalls(target, count, directory):
    """So many a second, each with a cause."""
    target.spawn(WORKLOADS / "stalls", "locks", count, stdout=subprocess.PIPE).stdout.readline()


def hertz(target, count, directory):
    target.spawn(sys.executable, "-c", PYTHON_WORK)
    return [f"--profile.frequency={count}"]


@pytest.mark.parametrize(
    "work,size",
    [
        (cgroups, 100),
        (threads, 1000),
        (binaries, 20),
        (goroutines, 10_000),
        (stalls, 20),
        (hertz, 99),
    ],
)
def bench_ten_times_the_work(target, metered, tmp_path, work, size):
    costs = []
    for count in (size, 10 * size):
        group = target.child(str(count))
        ours = metered("--profile.window=1s", *(work(group, count, tmp_path) or []))
        ours.own.favour()
        ours.serve(SETTLING_SECONDS, interval=1)
        before = ours.cpu_seconds()
        ours.serve(SECONDS, interval=1)
        costs.append(
            (1000 * (ours.cpu_seconds() - before) / SECONDS, sum(ours.memory_bytes()) / MB)
        )
        print(f"\n{count:,} {work.__name__}: {costs[-1][0]:.1f} ms a window, {costs[-1][1]:.0f} MB")
        ours.daemon.stop()
        group.remove()

    (small_ms, small_mb), (large_ms, large_mb) = costs
    print(f"{large_ms / small_ms:.1f} times the CPU, {large_mb / small_mb:.1f} times the memory")
    assert large_ms <= 10 * small_ms and large_mb <= 10 * small_mb
