"""The pmu collector does no harm to other users of the PMU. The arm64 guest's has 7 counters."""

import subprocess
from pathlib import Path

import pytest

from harness.paths import WORKLOADS
from harness.pmu import ONLY_PMU
from harness.waiting import wait_for

# Spellings of the raw code for cycles.
SEVEN_EVENTS = ["r" + "11".zfill(width) for width in range(2, 9)]
MAX_SAMPLE_RATE = Path("/proc/sys/kernel/perf_event_max_sample_rate")


def share_of_a_thread(when, n_events, milliseconds):
    command = [WORKLOADS / "own_counters", when, str(n_events), str(milliseconds)]
    return float(subprocess.check_output(command))


@pytest.mark.guest_only("arm64")
def test_a_thread_that_counts_itself_gets_its_share(watch):
    def seconds():
        metrics = daemon.metrics()
        return [
            metrics.total(f"cpulens_pmu_{kind}_seconds_total") for kind in ("running", "enabled")
        ]

    def our_share(meanwhile):
        before, result, after = seconds(), meanwhile(), seconds()
        return (after[0] - before[0]) / (after[1] - before[1]), result

    def await_the_whole_pmu():
        wait_for(lambda: our_share(lambda: None)[0] > 0.99, "the daemon to take every counter")

    daemon = watch(*ONLY_PMU, f"--collector.pmu.events={','.join(SEVEN_EVENTS)}")
    await_the_whole_pmu()
    assert share_of_a_thread("exec", 4, 30) > 0.7

    await_the_whole_pmu()
    ours, theirs = our_share(lambda: share_of_a_thread("now", 2, 2000))
    assert theirs > 0.5 and ours > 0.2

    # This group needs all but one of the counters, so the two must take turns.
    ours, theirs = our_share(lambda: share_of_a_thread("exec", 6, 2000))
    assert theirs > 0.25 and ours > 0.1
    await_the_whole_pmu()


@pytest.mark.guest_only("arm64")
def test_stacks_leave_the_hosts_sample_rate_alone(cgroup, watch):
    """The kernel lowers it by the average of about its last 128 interrupts."""
    daemon = watch(*ONLY_PMU, "--collector.pmu.events=cycles")
    cgroup.spawn(WORKLOADS / "characters", "add", "touch", stdout=subprocess.DEVNULL)

    def take_samples():
        def count():
            return daemon.metrics().total("cpulens_profile_samples_total")

        enough = count() + 200
        wait_for(lambda: count() > enough, "200 samples", timeout=120, interval=1)

    # The first push the interrupts of earlier tests out of that average.
    take_samples()
    MAX_SAMPLE_RATE.write_text("100000")
    take_samples()
    assert int(MAX_SAMPLE_RATE.read_text()) == 100000

    profile = daemon.folded(type="cycles")
    assert profile.under("main", "add") and profile.under("main", "touch", "do_mem_abort")
    assert not profile.sum(lambda stack: any("bpf_" in frame for frame in stack[-3:])), profile


@pytest.mark.guest_only("amd64-6.1")
def test_the_probes_for_hardware_load_on_x86(watch):
    """This guest has no PMU, so a software event keeps the collector open."""
    daemon = watch(*ONLY_PMU, "--collector.pmu.events=cycles,page-faults")
    # Descriptors come and go meanwhile, which grep -s allows for.
    command = ["grep", "-rsh", "^tp_name", f"/proc/{daemon.process.pid}/fdinfo"]
    assert b"nmi_handler" in subprocess.run(command, stdout=subprocess.PIPE).stdout
