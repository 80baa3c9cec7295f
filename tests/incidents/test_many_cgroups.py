"""A process's time is right even if its cgroup has no series of its own."""

import time

import pytest

from incidents.idlers import start_idlers
from incidents.parts import PROGRAMS
from incidents.run import sleep_until
from incidents.wall import QUERIES, check_wall, threads_in

SECONDS = 8


@pytest.mark.long
def test_wall_time_beyond_the_limit_on_cgroups(cgroup, watch):
    for number in range(16):
        group = cgroup.child(f"service-{number}")
        start_idlers(group, PROGRAMS / "idlers", 200 if number % 8 == 0 else 4, 2000, number)
        start_idlers(group, PROGRAMS / "idlers", 1, 300 * (1 + number), number)
    daemon = watch("--collector.cgroup.max=4", "--profile.window=2s")
    threads = threads_in(cgroup)
    start = int(time.time()) // 2 * 2 + 2
    sleep_until(start + SECONDS + 1)

    assert daemon.metrics().total("cpulens_cgroup_offcpu_seconds_total", cgroup="[overflow]") > 0
    span = {"from_": start + 0.5, "to": start + SECONDS - 0.5}
    for query in QUERIES:
        check_wall(daemon, query, threads, threads, span, SECONDS)
