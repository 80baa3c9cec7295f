"""The CPU that a scrape costs, beside node_exporter's and beside the bare reading of its files."""

import subprocess
from contextlib import closing
from statistics import median

import pytest

from harness import http
from harness.cgroup import VERSION
from harness.cost import Scraper, spread
from harness.paths import BUILD
from harness.programs import QUIET
from harness.waiting import free_port, wait_for

ONLY_CPU = ["--collector.disable-defaults", "--collector.cpu"]
ROUNDS = 35
PRESSURES = ["cpu.pressure", "memory.pressure", "io.pressure"]
CGROUP_FILES = ["cpu.stat", *PRESSURES] + (
    ["cpu.max"] if VERSION == 2 else ["cpu.cfs_quota_us", "cpuacct.usage"]
)


def us_per_scrape(group, scrape, count):
    before = group.usage_seconds()
    for _ in range(count):
        scrape()
    return 1e6 * (group.usage_seconds() - before) / count


@pytest.mark.parametrize("encoding", ["gzip", "identity"])
def bench_scrape_of_the_cpu_collector(cgroup, metered, encoding):
    ours, peer, port = metered(*ONLY_CPU), cgroup.child("peer"), free_port()
    peer.spawn(
        "prometheus-node-exporter", f"--web.listen-address=127.0.0.1:{port}", *ONLY_CPU, **QUIET
    )
    wait_for(lambda: http.answers(port, "/"), "node_exporter")
    of_ours, of_theirs = (Scraper(each, encoding) for each in (ours.daemon.port, port))
    with closing(of_ours), closing(of_theirs):
        rounds = [
            (us_per_scrape(ours.own, of_ours, 100), us_per_scrape(peer, of_theirs, 100))
            for _ in range(3 * ROUNDS)
        ]

    our_us, their_us = zip(*rounds)
    print(f"\nCPU for a scrape: {spread(our_us, ' us')}; node_exporter {spread(their_us, ' us')}")
    ratios = [mine / theirs for mine, theirs in rounds]
    print(f"ratio {spread(ratios, digits=3)}")
    assert median(ratios) <= 0.2


def bench_scrape_of_a_thousand_cgroups(target, metered):
    """First with no threads in them. With one in each, it has ten times the series to write."""
    groups = [target.child(f"service-{n}.scope") for n in range(1000)]
    files = [d / name for group in groups for d in group.directories for name in CGROUP_FILES]
    paths = "".join(f"{file}\n" for file in files if file.exists())
    ours = metered()

    def bare_us():
        reader = [BUILD / "tests/benchmarks/read_files"]
        return int(subprocess.check_output(reader, input=paths, text=True)) / 1000

    def compare(what):
        with closing(Scraper(ours.daemon.port)) as scrape:
            scrape()
            rounds = [(us_per_scrape(ours.own, scrape, 1), bare_us()) for _ in range(ROUNDS)]
        scrape_ms, bare_ms = ([us / 1000 for us in column] for column in zip(*rounds))
        ratio = median(scraping / reading for scraping, reading in rounds)
        print(f"\n{what}, {len(ours.daemon.metrics().series):,} series: ratio {ratio:.2f}")
        print(f"a scrape {spread(scrape_ms, ' ms')}; reading their files {spread(bare_ms, ' ms')}")
        return ratio

    empty = compare("1,000 empty cgroups")
    for group in groups:
        group.spawn("sleep", "infinity")
    assert max(empty, compare("1,000 cgroups with a thread each")) <= 1.5
