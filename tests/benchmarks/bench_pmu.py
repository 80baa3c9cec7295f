"""What the pmu collector takes from a busy CPU."""

import statistics
import subprocess
import time

import pytest

from harness.paths import WORKLOADS
from harness.pmu import CPU, ONLY_PMU, need_events

ROUNDS, SECONDS = 5, 10
SETTLING_SECONDS = 12


def interrupted_share(cgroup):
    command = ["taskset", "-c", CPU, WORKLOADS / "interruptions", SECONDS]
    return float(cgroup.spawn(*command, stdout=subprocess.PIPE).communicate()[0])


@pytest.mark.parametrize("events", ["default", "cpu-clock"])
def bench_pmu_on_a_busy_cpu(cgroup, watch, events):
    """The clock takes the same path, but for the PMU's own traps, and works on every host."""
    flags = [*ONLY_PMU, "--profile.window=10s"]
    if events == "default":
        need_events("instructions")
    else:
        flags.append(f"--collector.pmu.events={events}")

    costs = []
    for _ in range(ROUNDS):
        without = interrupted_share(cgroup)
        daemon = watch(*flags)
        warm_up = cgroup.spawn("taskset", "-c", CPU, WORKLOADS / "spin")
        time.sleep(SETTLING_SECONDS)
        warm_up.kill()
        costs.append(interrupted_share(cgroup) - without)
        assert daemon.metrics().total("cpulens_profile_samples_total") > SECONDS
        daemon.stop()

    cost = statistics.median(costs)
    print(f"\n{events} events take {cost:.3%} of a busy CPU ({min(costs):.3%} to {max(costs):.3%})")
    assert cost <= 0.003
