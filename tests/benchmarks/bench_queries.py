"""The daemon's peak memory under many heavy queries at once, against that under one."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
