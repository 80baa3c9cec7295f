"""What the tests of all the runtimes share."""

import subprocess

FAST = "--profile.frequency=997"


def start(cgroup, *command, **popen):
    """Returns the process once it has said that it is ready."""
    process = cgroup.spawn(*command, stdout=subprocess.PIPE, **popen)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    return process
