"""What thousands of distinct programs cost the daemon, and what they cost its scrapes."""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.cost import Scraper, spread
from harness.crowd import copy_programs, crowd, whole_sleepers
from harness.waiting import wait_for

WINDOW_SECONDS = 10


def await_met(daemon, count):
    def met():
        return daemon.metrics().value("cpulens_profile_files") > count

    wait_for(met, "the programs to be met", timeout=300, interval=2)


def bench_ten_times_the_programs(target, metered, tmp_path):
    costs = []
    for count in (300, 3000):
        programs, group = copy_programs(tmp_path / str(count), count), target.child(str(count))
        ours = metered()
        ours.own.favour()
        before = ours.cpu_seconds()
        with crowd(group, programs):
            # Asking for a profile costs CPU too, so that comes after the measurement.
            await_met(ours.daemon, count)
            time.sleep(WINDOW_SECONDS)
            costs.append(ours.cpu_seconds() - before)
            print(f"\n{count:,} programs: {costs[-1]:.2f} s of CPU")
            assert whole_sleepers(ours.daemon) == count
            ours.daemon.stop()

    print(f"{costs[1] / costs[0]:.1f} times the CPU")
    assert costs[1] <= 12 * costs[0]


def bench_scrapes_with_a_thousand_programs_and_descriptors(cgroup, watch, tmp_path):
    programs = copy_programs(tmp_path / "programs", 1000)
    daemon = watch(
        f"--storage.path={tmp_path / 'history'}",
        f"--profile.window={WINDOW_SECONDS}s",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )

    def all_named():
        await_met(daemon, 1000)
        wait_for(lambda: whole_sleepers(daemon) == 1000, "their stacks", timeout=120, interval=2)

    times_ms = []
    with crowd(cgroup, programs), ThreadPoolExecutor() as meanwhile:
        named = meanwhile.submit(all_named)
        while not named.done():
            start = time.monotonic()
            # Each has a new connection, which needs a descriptor.
            with closing(Scraper(daemon.port)) as scrape:
                scrape()
            times_ms.append(1000 * (time.monotonic() - start))
            time.sleep(0.05)
        named.result()

    print(f"\n{len(times_ms)} scrapes took {spread(times_ms, ' ms')}")
    assert max(times_ms) < 1000
