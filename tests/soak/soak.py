"""`make soak`: one daemon under all the strains at once, and then what must still be true."""

import os
import re
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing
from statistics import median
from types import SimpleNamespace

import pytest
import strains

from harness.cgroup import Cgroup
from harness.cost import MB, fields, kernel_bytes
from harness.daemon import Daemon
from harness.pprof import pprof
from harness.sampling import count_error, lost_samples
from harness.waiting import wait_for

SECONDS = float(os.environ.get("SOAK_SECONDS", 600))
HZ = 97
CORES = 0.3
SCRAPE_SECONDS = 3

# The daemon keeps an idle file for five minutes, so its caches fill for that long.
FILLING_SECONDS = 360

# How far each may rise between the two halves of the time after that: a share, and an amount.
ALLOWED = {"heap MB": (0.05, 1), "kernel MB": (0.05, 1), "descriptors": (0.1, 8), "threads": (0, 2)}

# A process has no samples at the very end of its exit, and a virtual CPU is sampled while it waits.
UNSAMPLED_SHARE = 0.03


def footprint(pid):
    """Workers are left out, since none lives long."""
    status = fields(f"/proc/{pid}/status")
    return {
        "heap MB": int(status["RssAnon"]) * 1024 / MB,
        "kernel MB": kernel_bytes(pid) / MB,
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "threads": int(status["Threads"]),
    }


def scrapes(run):
    highest = {}
    while True:
        for series in run.daemon.metrics().series:
            if series.name.endswith(("_total", "_count", "_sum", "_bucket")):
                key = (series.name, *series.labels.values())
                if series.value < highest.get(key, 0):
                    run.falls.append((key, highest[key], series.value))
                highest[key] = series.value
        run.counters = len(highest)
        run.footprints.append((time.time() - run.start, footprint(run.daemon.process.pid)))
        yield SCRAPE_SECONDS


def take_turns(generators):
    end = time.monotonic() + SECONDS
    due = dict.fromkeys(generators, 0)
    while time.monotonic() < end:
        for generator, moment in due.items():
            if moment <= time.monotonic():
                rest = next(generator)
                due[generator] = time.monotonic() + rest
        time.sleep(0.05)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("soak")
    with ExitStack() as stack:
        cgroup = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        stack.callback(cgroup.remove)
        cgroup.set_quota(CORES)
        flags = [
            f"--target.cgroup={cgroup.path}",
            f"--profile.frequency={HZ}",
            "--profile.window=5s",
            f"--storage.path={directory}/history",
            # The writer's index grows until its block ends. With this, one ends in minutes.
            "--storage.retention.size=16MB",
        ]
        daemon = Daemon(flags, directory / "daemon.log")
        stack.callback(daemon.stop)
        daemon.wait_ready()

        run = SimpleNamespace(
            daemon=daemon, cgroup=cgroup, start=time.time(), falls=[], footprints=[], killed=[]
        )
        generators = [
            strains.fork_storms(cgroup.child("storms")),
            strains.cgroup_churn(cgroup.child("churn")),
            strains.replaced_binaries(cgroup.child("replaced"), directory),
            strains.killed_workers(daemon, run.killed),
            strains.requests(daemon, cgroup, cgroup.child("allocating")),
            scrapes(run),
        ]
        with ExitStack() as running:
            take_turns([running.enter_context(closing(generator)) for generator in generators])
        for child in cgroup.children:
            child.kill()
        yield run


def soak_counters_never_fall(run):
    print(f"\n{run.counters} counters in {len(run.footprints)} scrapes, {len(run.falls)} falls")
    assert run.falls == []


def soak_every_loss_is_counted(run, tmp_path):
    reply = run.daemon.get("/profile", from_=run.start - 1).ok()
    (tmp_path / "cpu.pb.gz").write_bytes(reply.body)
    table = pprof("-top", "-unit=ms", "-nodecount=1", tmp_path / "cpu.pb.gz")
    profiled = float(re.search(r"of ([\d.]+)ms total", table)[1]) / 1000
    lost, used = lost_samples(run.daemon, type="cpu"), run.cgroup.usage_seconds()

    metrics = run.daemon.metrics()
    counted = metrics.total("cpulens_profile_samples_total", type="cpu")
    losses = Counter()
    for series in metrics.select("cpulens_profile_lost_samples_total"):
        losses["{type} {cause}".format(**series.labels)] += int(series.value)
    print(f"\nused {used:.1f} s; profiled {profiled:.1f} s, and lost {lost / HZ:.1f} s")
    print(f"lost samples: {dict(+losses)}")

    error = count_error(used * HZ) / HZ + UNSAMPLED_SHARE * used
    assert profiled + lost / HZ == pytest.approx(used, abs=error)
    assert int(reply.headers["X-Profile-Lost-Samples"]) == lost
    assert int(reply.headers["X-Profile-Samples"]) >= counted
    assert "X-Profile-Gaps" not in reply.headers


def soak_stacks_outlive_the_workers(run):
    profile = run.daemon.folded(from_=run.start, group_by="cgroup")
    broken = profile.share_under("[broken]")
    print(f"\n{len(run.killed)} workers killed; {broken:.1%} of {profile.total} stacks broken")
    assert run.killed and broken < 0.1

    late = run.cgroup.child("late")
    late.spawn(strains.LIVES, "brief", 20).wait()
    wait_for(lambda: run.daemon.folded(cgroup=late.path).under("_start", "brief_life"), "names")


def soak_memory_and_descriptors_are_flat(run):
    def typical(name, start, end):
        return median(values[name] for moment, values in run.footprints if start <= moment < end)

    print("\nby tenths of the run:")
    for name in ALLOWED:
        tenths = (typical(name, i * SECONDS / 10, (i + 1) * SECONDS / 10) for i in range(10))
        print(f"{name:12}", *(f"{value:7.1f}" for value in tenths))
    if SECONDS < FILLING_SECONDS + 120:
        pytest.skip(f"the caches fill for {FILLING_SECONDS} s, and flatness takes 120 s more")

    middle = (FILLING_SECONDS + SECONDS) / 2
    for name, (share, amount) in ALLOWED.items():
        earlier, later = typical(name, FILLING_SECONDS, middle), typical(name, middle, SECONDS)
        assert later <= earlier * (1 + share) + amount, name
