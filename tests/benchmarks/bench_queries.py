"""The daemon's peak memory under many queries at once."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.cost import MB, kernel_bytes, resident_bytes
from harness.programs import PYTHON_WORK
from harness.store import T0, fill

WINDOWS, STACKS_A_WINDOW = 30, 5000
HEAVY = ["/profile", "/api/v1/graph"] * 8
TARGET = 2


def status_mb(daemon, field):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def peak_mb(daemon, questions, workers):
    """Also returns the replies, and the seconds that they took."""

    def ask(path):
        both = {"from_": T0, "to": T0 + 10 * WINDOWS, "base_from": T0, "base_to": T0 + 9 * WINDOWS}
        return daemon.get(path, type="wall", **both).ok().body

    start = time.monotonic()
    with ThreadPoolExecutor(workers) as pool:
        replies = list(pool.map(ask, questions))
    figures = status_mb(daemon, "VmHWM"), replies, time.monotonic() - start
    daemon.stop()
    return figures


def bench_queries(start_daemon, tmp_path):
    def serve():
        return start_daemon("--collector.disable-defaults", f"--storage.path={tmp_path}/store")

    fill(tmp_path / "store", range(WINDOWS), noise=STACKS_A_WINDOW)
    alone = {question: peak_mb(serve(), [question], 1) for question in set(HEAVY)}
    one_mb = max(megabytes for megabytes, _, _ in alone.values())
    all_mb, replies, seconds = peak_mb(serve(), HEAVY, len(HEAVY))

    print(f"\n{one_mb:8.0f} MB for the heaviest query alone")
    print(f"{all_mb:8.0f} MB for {len(HEAVY)} at once, which took {seconds:.1f} s")
    print(f"{all_mb / one_mb:8.2f} times as much (target {TARGET})")
    assert replies == [alone[question][1][0] for question in HEAVY]
    assert all_mb / one_mb <= TARGET


def bench_every_slot(cgroup, watch, tmp_path):
    """With default collectors. The heavy queries are over the limits of a profile's size."""
    windows, seconds = 4 * WINDOWS, 30
    fill(tmp_path / "store", range(windows), noise=STACKS_A_WINDOW)
    cgroup.spawn(sys.executable, "-c", PYTHON_WORK)
    daemon = watch(f"--storage.path={tmp_path}/store", "--storage.retention.time=36500d")
    heavy = {"from_": T0, "to": T0 + 10 * windows, "base_from": T0, "base_to": T0 + 9 * windows}
    light = {"from_": T0, "to": T0 + 10, "base_from": T0 + 10, "base_to": T0 + 20}
    questions = [
        (path, {"type": "wall", **params})
        for path in set(HEAVY)
        for params in [heavy] * 2 + [light] * 6 + [{"seconds": 2}] * 16
    ]
    end = time.monotonic() + seconds

    def keep_asking(path, params):
        n_answered = 0
        while time.monotonic() < end:
            n_answered += daemon.get(path, **params).status == 200
        return n_answered

    with ThreadPoolExecutor(len(questions)) as pool:
        counts = list(pool.map(keep_asking, *zip(*questions)))
    own_mb = status_mb(daemon, "VmHWM") * 2**20 / MB
    rest_mb = (resident_bytes(daemon.workers()) + kernel_bytes(daemon.process.pid)) / MB
    print(f"\n{len(questions)} clients got {sum(counts)} replies; the least got {min(counts)}")
    print(f"the daemon's peak is {own_mb:.0f} MB; workers and probes hold {rest_mb:.0f} MB")
    assert min(counts) and own_mb + rest_mb <= 256
