"""The whole cost of unwinding and naming distinct programs, at one number and at ten times that."""

import time

from harness.crowd import copy_programs, start_all, whole_sleepers
from harness.waiting import wait_for

WINDOW_SECONDS = 10


def bench_ten_times_the_programs(target, metered, tmp_path):
    costs = []
    for count in (300, 3000):
        programs, group = copy_programs(tmp_path / str(count), count), target.child(str(count))
        ours = metered()
        ours.own.favour()
        before = ours.cpu_seconds()
        start_all(group, programs, "brief", "sleep")

        # Asking for a profile costs CPU too, so that comes after the measurement.
        def met():
            return ours.daemon.metrics().value("cpulens_profile_files") > count

        wait_for(met, "the programs to be met", timeout=300, interval=2)
        time.sleep(WINDOW_SECONDS)
        costs.append(ours.cpu_seconds() - before)
        print(f"\n{count:,} programs: {costs[-1]:.2f} s of CPU")
        assert whole_sleepers(ours.daemon) == count
        ours.daemon.stop()
        group.remove()

    print(f"{costs[1] / costs[0]:.1f} times the CPU")
    assert costs[1] <= 12 * costs[0]
