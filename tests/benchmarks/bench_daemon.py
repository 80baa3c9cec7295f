"""The running daemon under two kinds of strain."""

import subprocess
import time
from pathlib import Path
from statistics import median

from harness.paths import ROOT, WORKLOADS
from harness.sampling import lost_samples


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def scrape_ms(daemon, seconds):
    times, end = [], time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        daemon.get("/metrics").ok()
        times.append(1000 * (time.monotonic() - start))
        time.sleep(0.02)
    return f"median {median(times):.1f} ms, longest {max(times):.1f} ms"


def bench_scrapes_while_large_files_are_parsed(cgroup, watch):
    """clang maps libLLVM and libclang-cpp, of more than 100 MB and 50 MB."""
    daemon = watch("--profile.frequency=99")
    compile_once = f"clang -O2 -S -o /dev/null {ROOT}/tests/workloads/split.c"
    cgroup.spawn("sh", "-c", f"while :; do {compile_once}; done")
    print(f"\nscrapes while they are parsed: {scrape_ms(daemon, 3)}")
    profile = daemon.folded()
    print(f"{profile.whole_share():.1%} of the {profile.total} samples of that time are whole")
    print(f"scrapes afterwards: {scrape_ms(daemon, 3)}")
    assert daemon.metrics().value("cpulens_profile_unwind_table_bytes") > 3e6


def bench_ten_thousand_threads_and_a_storm(cgroup, watch, tmp_path):
    daemon = watch("--profile.window=10s", f"--storage.path={tmp_path}/store")
    print(f"\nat rest: {resident_mb(daemon.process.pid):.0f} MB resident")
    cgroup.spawn(WORKLOADS / "stalls", "parked", 10_000, stdout=subprocess.PIPE).stdout.readline()
    cgroup.spawn(WORKLOADS / "stalls", "storm", stdout=subprocess.DEVNULL)

    sizes = []
    for _ in range(4):
        time.sleep(12)
        sizes.append(resident_mb(daemon.process.pid))
    waits = daemon.metrics().total("cpulens_offcpu_seconds_count")
    print("every 12 s: " + ", ".join(f"{size:.0f} MB" for size in sizes))
    print(f"{waits / 1e6:.1f} million waits, {lost_samples(daemon):.0f} samples lost")
    assert sizes[-1] < 1.1 * sizes[1]
