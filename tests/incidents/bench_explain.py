"""Plants one incident at a time on the busy host, and asks for an explanation of its window.

It takes some minutes for each of INCIDENT_ROUNDS, so only `make explanations` runs it.
"""

import os
import time
from collections import defaultdict

import pytest

from incidents.explanations import explain, rank_of
from incidents.host import WINDOW, running_host
from incidents.run import sleep_until

ROUNDS = int(os.environ.get("INCIDENT_ROUNDS", 1))
# The first of these are the base of the rest, which are compared with all that came before them.
CALM_WINDOWS, BASE_WINDOWS = 16, 6
PLANTING_SECONDS = 5


def plant_for_a_while(service, incident):
    end, count = time.time() + PLANTING_SECONDS, 0
    while time.time() < end:
        incident.plant(service, incident.lengths[count % len(incident.lengths)])
        count += 1
        time.sleep(0.3)


def play_round(ranks, calm):
    with running_host() as host:
        first = int(time.time()) // WINDOW * WINDOW + WINDOW
        window = first + CALM_WINDOWS * WINDOW
        planted = []
        for service in host.services.values():
            for incident in service.incidents:
                sleep_until(window + 0.5)
                plant_for_a_while(service, incident)
                planted.append((incident, window))
                window += WINDOW
        sleep_until(window + 2)

        for start in range(first + BASE_WINDOWS * WINDOW, first + CALM_WINDOWS * WINDOW, WINDOW):
            calm.append(explain(host.daemon, start, start + WINDOW))
        for incident, start in planted:
            findings = explain(host.daemon, start, start + WINDOW)
            ranks[incident.name].append((rank_of(host.daemon, findings, incident), findings))


@pytest.mark.skipif(os.geteuid() != 0, reason="making a cgroup needs root")
def bench_explanations():
    ranks, calm = defaultdict(list), []
    for _ in range(ROUNDS):
        play_round(ranks, calm)

    print(f"\n{'incident':28} rank of its cause, and findings, in each round")
    for name, rounds in ranks.items():
        print(f"{name:28}", *(f"{rank or '-'}/{len(findings)}" for rank, findings in rounds))
        for finding in min(rounds, key=lambda found: found[0] == 1)[1][:3]:
            print(f"    {finding['kind']}: {finding['summary']}")
    for finding in (finding for findings in calm for finding in findings):
        print(f"In a calm window: {finding['summary']}")

    found = [rank for rounds in ranks.values() for rank, _ in rounds]
    n_first, n_three = found.count(1), sum(rank in (1, 2, 3) for rank in found)
    print(f"first {n_first}, in the first three {n_three}, of {len(found)}")
    print(f"{calm.count([])} of {len(calm)} calm windows have no finding")
    assert n_first >= 0.9 * len(found) and n_three == len(found)
    assert calm.count([]) >= 0.95 * len(calm)
