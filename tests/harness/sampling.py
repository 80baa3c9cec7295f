"""Judging sampled profiles."""

import os
from math import sqrt

from harness.folded import Folded
from harness.waiting import wait_for

# So many standard errors: chance alone goes beyond them once in 150,000 runs.
ERRORS = 4.5


def share_error(share, samples):
    return ERRORS * sqrt(share * (1 - share) / samples)


def count_error(samples):
    return ERRORS * sqrt(samples)


def cpu_seconds_at_exit(process):
    """Waits for a process, and returns the CPU time of it and its children by their rusage."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime


def profile_of(daemon, samples, **params):
    """The profile since the start, once it has that many samples."""

    def enough():
        profile = daemon.folded(**params)
        return profile.total >= samples and profile

    return wait_for(enough, f"{samples} samples", interval=0.3)


def afterwards(daemon, samples, **params):
    """A profile from now on, of at least that many samples."""
    pieces = []

    def enough():
        pieces.append(daemon.get("/profile", format="folded", seconds=0.2, **params).ok().text)
        profile = Folded("".join(pieces))
        return profile.total >= samples and profile

    return wait_for(enough, f"{samples} samples", interval=0)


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
    """A profile from after the landmarks have first been seen. Judge shares of stacks by this.

    A workload's start has its launcher's and its loader's stacks. And tests sample at up to 50
    times the default rate, at which stack copies can fill their buffer until the tables have come.
    """
    await_stack(daemon, *landmarks, **params)
    return afterwards(daemon, samples, **params)


def lost_samples(daemon, **labels):
    """Fails if no series has these labels, since "none was lost" would then always hold."""
    found = daemon.metrics().select("cpulens_profile_lost_samples_total", **labels)
    assert found, f"no series of lost samples has {labels}"
    return sum(series.value for series in found)
