"""What an unwind table costs: bytes for each MB of code, and the time and memory to build it."""

import glob
import os
import subprocess

from harness.paths import BUILD

FILES = [
    "/usr/lib/*-linux-gnu/libc.so.6",
    "/usr/lib/*-linux-musl/libc.so",  # no call frame information, so all of it is inferred
    "/usr/lib/postgresql/*/bin/postgres",
    "/usr/bin/prometheus",  # Go
    "/usr/lib/*-linux-gnu/libLLVM-14.so.1",
]
RUNS = 5


def measure(path):
    """The code's bytes, the table's, nanoseconds and peak resident bytes, each at its least."""
    command = [BUILD / "tests/benchmarks/unwind_tables", path]
    runs = [map(int, subprocess.check_output(command).split()) for _ in range(RUNS)]
    return [min(column) for column in zip(*runs)]


def bench_unwind_tables():
    print(f"\n{'':32}  file MB  code MB  table bytes a MB of code  build ms  peak MB")
    for pattern in FILES:
        path = glob.glob(pattern)[0]
        code, table, build_ns, peak = measure(path)
        name = "/".join(path.split("/")[-2:])
        print(
            f"{name:32} {os.path.getsize(path) / 1e6:8.1f} {code / 1e6:8.1f}"
            f" {table / code * 1e6:25.0f} {build_ns / 1e6:9.1f} {peak / 1e6:8.1f}"
        )
        assert table < code / 4
