"""What the tests of all the runtimes share."""

import subprocess

from harness.sampling import afterwards
from harness.waiting import wait_for

FAST = "--profile.frequency=997"


def start(cgroup, *command, **popen):
    """Returns the process once it has said that it is ready."""
    process = cgroup.spawn(*command, stdout=subprocess.PIPE, **popen)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    return process


def holds(stack, *names):
    """Whether these are in the stack, in this order."""
    rest = iter(stack)
    return all(name in rest for name in names)


def await_stack(daemon, *names, **params):
    """Waits for a stack that holds these, and so for the files that name them to be read."""

    def seen():
        return daemon.folded(**params).sum(lambda stack: holds(stack, *names))

    wait_for(seen, " in ".join(reversed(names)), timeout=180)


def steady(daemon, samples, *landmarks, **params):
    """A profile from after the landmarks have first been seen."""
    await_stack(daemon, *landmarks, **params)
    return afterwards(daemon, samples, **params)
