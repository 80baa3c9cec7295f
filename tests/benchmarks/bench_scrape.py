"""The CPU that a scrape of the cpu collector costs, beside node_exporter's."""

import statistics
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from harness import http
from harness.daemon import OPENMETRICS
from harness.waiting import free_port, wait_for

ONLY_CPU = ["--collector.disable-defaults", "--collector.cpu"]
ROUNDS, SCRAPES = 5, 200


def cpu_ns(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads)


def us_per_scrape(pid, connection):
    """Scrapes as Prometheus does: gzipped, over a connection that is kept."""
    before = cpu_ns(pid)
    for _ in range(SCRAPES):
        connection.request("GET", "/metrics", headers={**OPENMETRICS, "Accept-Encoding": "gzip"})
        reply = connection.getresponse()
        assert reply.status == 200 and reply.read()
    return (cpu_ns(pid) - before) / SCRAPES / 1000


def bench_scrape_of_the_cpu_collector(start_daemon):
    daemon = start_daemon(*ONLY_CPU, "--profile.window=10s")
    port = free_port()
    command = ["prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *ONLY_CPU]
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer,
        closing(HTTPConnection("127.0.0.1", daemon.port)) as to_ours,
        closing(HTTPConnection("127.0.0.1", port)) as to_theirs,
    ):
        try:
            wait_for(lambda: http.answers(port, "/"), "node_exporter")
            rounds = [
                (us_per_scrape(daemon.process.pid, to_ours), us_per_scrape(peer.pid, to_theirs))
                for _ in range(ROUNDS)
            ]
        finally:
            peer.terminate()

    ours, theirs = map(statistics.median, zip(*rounds))
    print(f"\nCPU for a scrape: {ours:.0f} us, and node_exporter {theirs:.0f} us")
    print(f"ratio {ours / theirs:.3f}")
    assert ours <= 0.25 * theirs
