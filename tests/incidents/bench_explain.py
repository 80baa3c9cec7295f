"""Plants one incident at a time on the busy host, and asks for an explanation of its window.

It takes some minutes for each of INCIDENT_ROUNDS, so only `make explanations` runs it.
"""

import os
import time
import timeit
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from incidents.explanations import explain, rank_of
from incidents.host import WINDOW, running_host
from incidents.run import sleep_until

ROUNDS = int(os.environ.get("INCIDENT_ROUNDS", 1))
# The first of these are the base of the rest, which are compared with all that came before them.
CALM_WINDOWS, BASE_WINDOWS = 16, 6
PLANTING_SECONDS = 5
TWO_AT_ONCE = ("ledger-compute", "pools")


def plant_for_a_while(service, incident):
    end, count = time.time() + PLANTING_SECONDS, 0
    while time.time() < end:
        incident.plant(service, incident.lengths[count % len(incident.lengths)])
        count += 1
        time.sleep(0.3)


def plant_two(host, window):
    """Each is the first incident of its service. Returns them."""
    pairs = [(host.services[name], host.services[name].incidents[0]) for name in TWO_AT_ONCE]
    sleep_until(window + 0.5)
    with ThreadPoolExecutor() as pool:
        for job in [pool.submit(plant_for_a_while, *pair) for pair in pairs]:
            job.result()
    return [incident for _, incident in pairs]


def add_traffic(host, window):
    """Sends one service ten times its usual requests for two windows."""
    sleep_until(window)
    host.load(host.services["orders"].port, 180, "reconnect", "add 7", "ship 2")
    sleep_until(window + 2 * WINDOW)
    client = host.clients.processes.pop()
    client.kill()
    client.wait()


def time_ratio(daemon, **ranges):
    """How long an explanation takes, beside the comparison of the CPU profiles."""

    def seconds(path):
        return min(timeit.repeat(lambda: daemon.get(path, **ranges).ok(), number=1, repeat=5))

    return seconds("/api/v1/explain") / seconds("/profile")


def play_round(ranks, calm, others):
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
        both = plant_two(host, window)
        add_traffic(host, window + WINDOW)

        findings = explain(host.daemon, window + WINDOW, window + 3 * WINDOW)
        kinds = {finding["kind"] for finding in findings}
        others.append(("more traffic", "load" in kinds and "cpu" not in kinds, findings))
        # Each has been planted before, so their base is the calm time.
        base = {"base_from": first + 0.5, "base_to": first + CALM_WINDOWS * WINDOW - 0.5}
        findings = explain(host.daemon, window, window + WINDOW, **base)
        are_first = {rank_of(host.daemon, findings, incident) for incident in both} == {1, 2}
        others.append(("two at once", are_first, findings))
        ratio = time_ratio(host.daemon, from_=window + 0.5, to=window + WINDOW - 0.5, **base)
        others.append((f"explaining them takes {ratio:.1f} times a comparison", ratio <= 3, []))

        for start in range(first + BASE_WINDOWS * WINDOW, first + CALM_WINDOWS * WINDOW, WINDOW):
            calm.append(explain(host.daemon, start, start + WINDOW))
        for incident, start in planted:
            findings = explain(host.daemon, start, start + WINDOW)
            ranks[incident.name].append((rank_of(host.daemon, findings, incident), findings))


@pytest.mark.skipif(os.geteuid() != 0, reason="making a cgroup needs root")
def bench_explanations():
    ranks, calm, others = defaultdict(list), [], []
    for _ in range(ROUNDS):
        play_round(ranks, calm, others)

    print(f"\n{'incident':28} rank of its cause, and findings, in each round")
    for name, rounds in ranks.items():
        print(f"{name:28}", *(f"{rank or '-'}/{len(findings)}" for rank, findings in rounds))
        for finding in min(rounds, key=lambda found: found[0] == 1)[1][:3]:
            print(f"    {finding['kind']}: {finding['summary']}")
    for finding in (finding for findings in calm for finding in findings):
        print(f"In a calm window: {finding['summary']}")
    for name, is_right, findings in others:
        print(f"{name}: {'right' if is_right else 'wrong'}")
        print(*(f"    {finding['kind']}: {finding['summary']}" for finding in findings), sep="\n")

    found = [rank for rounds in ranks.values() for rank, _ in rounds]
    n_first, n_three = found.count(1), sum(rank in (1, 2, 3) for rank in found)
    print(f"first {n_first}, in the first three {n_three}, of {len(found)}")
    print(f"{calm.count([])} of {len(calm)} calm windows have no finding")
    assert n_first >= 0.9 * len(found) and n_three == len(found)
    assert calm.count([]) >= 0.95 * len(calm)
    assert all(is_right for _, is_right, _ in others)
