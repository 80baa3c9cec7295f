"""What the tests of all the runtimes share."""

import subprocess
import time

from harness.sampling import profile_of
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


def afterwards(daemon, samples, **params):
    """A profile of whole windows that begin later than now."""
    begin = int(time.time()) + 1
    wait_for(lambda: time.time() > begin + 0.1, "the next window", interval=0.02)
    return profile_of(daemon, samples, **{"from": begin + 0.05}, **params)


def steady(daemon, samples, landmark, **params):
    """A profile from after the landmark has first been seen."""
    wait_for(lambda: daemon.folded(**params).under(landmark), landmark)
    return afterwards(daemon, samples, **params)
