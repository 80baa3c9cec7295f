"""The time and the worker's peak memory for a large file's unwind table and names."""

import random
import time

import pytest

from harness.worker import Binary, Worker, installed_library


def measure(what, call):
    """In a worker of its own, whose start is part of the time."""
    worker = Worker(debug="/usr/lib/debug")
    start = time.monotonic()
    result = call(worker)
    seconds = time.monotonic() - start
    peak_mb = int(worker.status()["VmHWM"][0]) / 1024
    print(f"{what:12} {seconds * 1000:6.0f} ms, peak {peak_mb:5.1f} MB resident")
    worker.stop()
    return result


@pytest.mark.parametrize("name", ["libLLVM-14.so.1", "libc.so.6"])
def bench_table_and_names(name):
    library = Binary(installed_library(name), "-D")
    functions = random.Random(1).sample(list(library.symbols.values()), 1000)
    offsets = [library.offset(function[len(function) // 2]) for function in functions]

    print(f"\n{name}, {library.path.stat().st_size / 2**20:.0f} MB")
    assert measure("unwind table", lambda worker: worker.table_bytes(library.path)) > 64
    frames = measure("1,000 names", lambda worker: worker.frames(library.path, offsets))
    assert not any("+0x" in frame["lines"][-1][0] for frame in frames)
