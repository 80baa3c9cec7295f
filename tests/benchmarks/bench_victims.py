"""What the daemon does to a service's throughput and p99.

A virtual CPU's speed can change twofold within a second. So each round times the services with a
daemon and without, in blocks of 2 ms, and only blocks at the same speed are compared. A service and
its client share a CPU, which they keep busy, so the clock shows their own CPU time.
"""

import random
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import pytest

from harness.cost import speed_step
from harness.paths import WORKLOADS
from harness.programs import nginx_server, redis_server

ROUNDS, DRAWS = 60, 200
BLOCKS, MIN_BLOCKS = 250, 10  # `requests` prints the first number of them
CPU = 1


class Client:
    def __init__(self, target, port, n_connections, request):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = target.spawn(WORKLOADS / "requests", port, n_connections, request, **pipes)
        self.rounds = []

    def measure(self):
        """Returns the blocks by speed. A block is the nanoseconds of its batches."""
        print(file=self.process.stdin, flush=True)
        blocks = defaultdict(list)
        for _ in range(BLOCKS):
            pipe_ns, *batches = map(int, self.process.stdout.readline().split())
            blocks[speed_step(pipe_ns)].append(batches)
        return blocks


def mean_ns(blocks):
    """The median block leaves out the moments that the hypervisor took."""
    return median(fmean(block) for block in blocks)


def p99_ns(blocks):
    times = sorted(time_ns for block in blocks for time_ns in block)
    return times[int(0.99 * len(times))]


def ratios(watched, alone, figure):
    """Of one round: one for each speed that both halves had, as often as both had it."""
    for speed in watched.keys() & alone.keys():
        n_blocks = min(len(watched[speed]), len(alone[speed]))
        if n_blocks >= MIN_BLOCKS:
            yield from [figure(watched[speed]) / figure(alone[speed])] * (n_blocks // MIN_BLOCKS)


def change(rounds, figure):
    """In percent, and then its 95% interval by the bootstrap over rounds."""

    def of(some):
        return 100 * (median(ratio for one in some for ratio in one) - 1)

    by_round = [list(ratios(*halves, figure)) for halves in rounds]
    chance = random.Random(1)
    drawn = sorted(of(chance.choices(by_round, k=len(by_round))) for _ in range(DRAWS))
    return of(by_round), drawn[DRAWS // 40], drawn[-1 - DRAWS // 40]


@pytest.fixture
def open_directory():
    """Unlike pytest's own, a directory that nginx's user can reach."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.parametrize("collectors", ["default", "none"])
def bench_services(target, metered, tmp_path, open_directory, collectors):
    """A daemon with no probes should change nothing, which checks the method."""
    flags = ["--collector.disable-defaults"] if collectors == "none" else []
    target.favour()
    redis = redis_server(target, tmp_path)
    nginx = nginx_server(target, open_directory, "keepalive_requests 1000000000;")
    page = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n"
    clients = {
        "Redis, one request at a time": Client(target, redis, 1, "INCR visits\r\n"),
        "Redis, 50 connections": Client(target, redis, 50, "INCR visits\r\n"),
        "nginx, a gzipped page": Client(target, nginx, 1, page),
    }
    for pid in target.pids():
        subprocess.run(
            ["taskset", "-apc", str(CPU), str(pid)], stdout=subprocess.DEVNULL, check=True
        )

    for _ in range(ROUNDS):
        daemon = metered(*flags).daemon
        for client in clients.values():
            client.measure()
        assert flags or daemon.folded(type="wall", seconds=0.2).under("aeMain")
        watched = [client.measure() for client in clients.values()]
        daemon.stop()
        for client, first_half in zip(clients.values(), watched):
            client.rounds.append((first_half, client.measure()))

    resolutions = []
    for name, client in clients.items():
        alone = [block for _, half in client.rounds for some in half.values() for block in some]
        print(f"\n{name}: a batch takes {mean_ns(alone) / 1000:.1f} us alone")
        for figure in (mean_ns, p99_ns):
            percent, low, high = change(client.rounds, figure)
            print(f"{figure.__name__}: {percent:+.1f}% ({low:+.1f} to {high:+.1f})")
            resolutions.append((high - low) / 2)

    _, low, high = change(clients["Redis, 50 connections"].rounds, mean_ns)
    assert low <= 1, "Redis has lost over 1% of its throughput"
    if high > 1 or max(resolutions) > 1:
        pytest.skip("this machine is too noisy to resolve each figure to 1%")
