"""What cpulens is for, however it was installed."""

import os
import shlex
import shutil
import subprocess

from harness.paths import WORKLOADS
from harness.waiting import wait_for

COLLECTORS = ("cpu", "cgroup", "pmu", "offcpu", "profiler")
# Software events stand in for a PMU, which many machines lack.
FLAGS = ("--profile.frequency=199", "--collector.pmu.events=cpu-clock")
STRANGER = dict(user=4242, group=4242, extra_groups=[])


def run(*command, **options):
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", **options
    )
    assert result.returncode == 0, f"{command}:\n{result.stdout[-6000:]}"
    return result.stdout


def make(*arguments, cwd):
    """Runs make as a user would, with none of the settings of the make that runs the tests."""
    return run("make", "-C", cwd, *arguments, env={"PATH": os.environ["PATH"]})


def launcher(directory, *command):
    """A program for the harness to start, which is `command` and then its own arguments."""
    path = directory / "launcher"
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def spin_as_stranger(cgroup, path, mode=0o700, delete=False):
    """Runs a copy of `spin` as another user, who by default is alone in being able to read it."""
    shutil.copy(WORKLOADS / "spin", path)
    os.chown(path, STRANGER["user"], STRANGER["group"])
    path.chmod(mode)
    process = subprocess.Popen([path], **STRANGER)
    if delete:
        path.unlink()
    cgroup.adopt(process.pid)
    cgroup.processes.append(process)
    return process


def is_spinning(profile):
    return profile.share_under("_start", "main", "burn_the_quota") > 0.9


def assert_main_job(daemon):
    """`daemon` has FLAGS, and a `spin` among its targets."""

    def exemplar():
        usage = daemon.metrics().exemplars("cpulens_cgroup_cpu_usage_seconds_total")
        ids = {series.exemplar.labels["profile_id"] for series in usage}
        return any(daemon.folded(id=each, group_by="comm").under("spin") for each in ids)

    def sampled():
        profile = daemon.folded(comm="spin")
        return profile.total >= 100 and is_spinning(profile)

    wait_for(sampled, "100 samples with whole stacks", timeout=900, interval=0.3)
    wait_for(exemplar, "an exemplar that leads to the workload", timeout=900, interval=0.3)

    metrics = daemon.metrics()
    for collector in COLLECTORS:
        assert metrics.value("cpulens_collector_supported", collector=collector) == 1, collector
        assert metrics.value("cpulens_collector_success", collector=collector) == 1, collector
    assert metrics.total("cpulens_pmu_events_total") > 0
