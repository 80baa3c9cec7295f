"""What the tests of all the runtimes share."""

import subprocess

from harness.command import cpulens

FAST = "--profile.frequency=997"


def start(cgroup, *command, **popen):
    """Returns the process once it has said that it is ready."""
    process = cgroup.spawn(*command, stdout=subprocess.PIPE, **popen)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    return process


def advice(cgroup):
    flags = ("--collector.disable-defaults", "--collector.profiler", "--storage.path=")
    report = cpulens("doctor", f"--target.cgroup={cgroup.path}", *flags).stdout
    return [line for line in report.splitlines() if " process " in line]
