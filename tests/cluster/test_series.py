"""How many series a full node has."""

import pytest

from harness.paths import WORKLOADS
from harness.trees import write_tree
from harness.waiting import wait_for

CPUS, CGROUPS = 64, 400
PMU_EVENTS = 6


@pytest.mark.long
def test_a_node_of_64_cpus_and_400_cgroups(node, watch, start_daemon, tmp_path):
    """Each pod has a sandbox, and a container with a quota that has met every kind of wait."""

    def n_with(reason):
        return len(daemon.metrics().select("cpulens_offcpu_seconds_count", reason=reason))

    daemon = watch(node.flag)
    for number in range(CGROUPS // 3):
        pod = node.pod("shop", f"cart-{number}")
        pod.sandbox.spawn("sleep", "infinity")
        container = pod.container("app")
        pod.cgroup.set_quota(0.1, period_us=10_000)
        container.set_quota(0.1, period_us=10_000)
        container.spawn(WORKLOADS / "every_wait", tmp_path / "synced")
    for reason in "runqueue", "throttled", "lock":
        wait_for(lambda: n_with(reason) >= CGROUPS // 3, f"waits for {reason}", interval=1)
    n_windows = daemon.metrics().total("cpulens_profile_samples_total")
    wait_for(
        lambda: daemon.metrics().total("cpulens_profile_samples_total") > n_windows, "a window"
    )
    metrics = daemon.metrics()
    assert len(metrics.select("cpulens_cgroup_info")) >= CGROUPS

    stat = "".join(f"cpu{cpu} 1 2 3 4 5 6 7 8 9 10\n" for cpu in range(CPUS))
    procfs = write_tree(tmp_path / "proc", {"stat": stat})
    cpus = start_daemon(
        "--collector.disable-defaults", "--collector.cpu", f"--path.procfs={procfs}"
    )
    n_cpu_series = sum(s.name.startswith("cpulens_cpu_") for s in cpus.metrics().series) + CPUS
    n_pmu_series = CPUS * (3 * PMU_EVENTS + 3) + CGROUPS * PMU_EVENTS
    n_others = sum("cpu" not in s.labels and "_pmu_" not in s.name for s in metrics.series)
    print(f"\n{n_others} series, {n_cpu_series} more for the CPUs, and {n_pmu_series} with a PMU")
    assert n_others + n_cpu_series + n_pmu_series <= 25_000
