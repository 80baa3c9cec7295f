"""The store's size and speed, on two days of 8 busy cores at 100 Hz replayed from real stacks."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness.paths import BUILD, ROOT
from harness.store import T0
from harness.waiting import free_port

RECORDED_SECONDS = 30
HOUR, DAY, WINDOWS_A_DAY = 3600, 86400, 8640

PYTHON = """
import ast, inspect, json, re, zlib
while True:
    dump = ast.dump(ast.parse(inspect.getsource(inspect)))
    zlib.compress(json.dumps(sorted(re.findall(r"\\w+", dump))).encode())
"""


def record(cgroup, watch, path):
    """Redis under load, Python and a C compiler."""
    daemon = watch(f"--storage.path={path}", "--profile.frequency=999")
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    cgroup.spawn("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", **quiet)
    for command in (
        f"redis-benchmark -p {port} -n 10000",
        f"cc -O2 -S -o - {ROOT}/tests/workloads/spin.c",
    ):
        cgroup.spawn("sh", "-c", f"while :; do {command}; done", **quiet)
    cgroup.spawn(sys.executable, "-c", PYTHON)
    time.sleep(RECORDED_SECONDS)
    cgroup.kill()
    daemon.stop()


def reply_ms(daemon, path="/profile", **params):
    start = time.monotonic()
    daemon.get(path, **params).ok()
    return 1000 * (time.monotonic() - start)


def median_ms(daemon, path="/profile", **params):
    return statistics.median(reply_ms(daemon, path, **params) for _ in range(7))


def window_ms(*daemons):
    """They take turns, so that what else the machine does is the same for all."""
    moments = [T0 + 4 * HOUR + 10 * number for number in range(41)]
    times = [[reply_ms(daemon, at=moment) for daemon in daemons] for moment in moments]
    return [statistics.median(column) for column in zip(*times)]


def peak_mb(start_server, seconds):
    daemon = start_server()
    daemon.get("/profile", from_=T0, to=T0 + seconds).ok()
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    daemon.stop()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def bench_history(cgroup, watch, start_daemon, tmp_path):
    recording, store, tenth = tmp_path / "recording", tmp_path / "store", tmp_path / "tenth"

    def serve(path=store):
        return start_daemon("--collector.disable-defaults", f"--storage.path={path}")

    def replay(first, end):
        program = BUILD / "tests/benchmarks/history_replay"
        subprocess.run([program, recording, store, str(first), str(end - first)], check=True)

    print()
    record(cgroup, watch, recording)
    replay(0, WINDOWS_A_DAY // 5)
    shutil.copytree(store, tenth)
    replay(WINDOWS_A_DAY // 5, 2 * WINDOWS_A_DAY)

    daemon = serve()
    long_ms, short_ms = window_ms(daemon, serve(tenth))
    # Off every edge, so that the range needs as many fine windows as it can.
    start = T0 + 10 * HOUR + 10
    days = {"from_": T0 + DAY + 10, "to": T0 + 2 * DAY - 10, "base_from": T0, "base_to": T0 + DAY}
    figures = [
        ("MB a day", daemon.metrics().value("cpulens_storage_size_bytes") / 2e6, 110),
        ("ms for a window", long_ms, 20),
        ("ms for an hour", median_ms(daemon, from_=start, to=start + HOUR), 200),
        ("ms for a day against another", median_ms(daemon, **days), 2000),
        ("times as long with ten times the history", long_ms / short_ms, 1.25),
    ]
    short = {"from_": start, "to": start + 20, "base_from": start - 600, "base_to": start}
    for name, ranges in (("20 s", short), ("a day", days)):
        ratio = median_ms(daemon, "/api/v1/explain", **ranges) / median_ms(daemon, **ranges)
        figures.append((f"times as long to explain {name} as to compare its CPU time", ratio, 3))
    for path in ("/profile", "/api/v1/timeline"):
        print(f"{median_ms(daemon, path, from_=T0, to=T0 + DAY):8.2f} ms for a day of {path}")
    daemon.stop()
    hour_mb, days_mb = peak_mb(serve, HOUR), peak_mb(serve, 2 * DAY)
    figures.append((f"times an hour's {hour_mb:.0f} MB for two days", days_mb / hour_mb, 1.25))
    for what, value, target in figures:
        print(f"{value:8.2f} {what} (target {target})")
    assert [what for what, value, target in figures if value > target] == []
