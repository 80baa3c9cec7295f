"""More distinct Python functions in one window than the daemon's cache of names holds."""

import re
import subprocess

import pytest

from harness.sampling import await_stack

CACHED_NAMES = 2 * 32768

# Each line of input asks for so many chains of 300 functions that have never run before.
SCRIPT = """
import itertools, sys, time, types

def burn():
    end = time.process_time() + 0.01
    while time.process_time() < end:
        pass

def link():
    inner()

numbers = itertools.count()
while line := sys.stdin.readline():
    for _ in range(int(line)):
        function = burn
        for _ in range(300):
            name = f"link{next(numbers)}"
            code = link.__code__.replace(co_name=name, co_qualname=name)
            function = types.FunctionType(code, {"inner": function})
        function()
"""


@pytest.mark.long
def test_every_function_keeps_its_own_name(cgroup, watch):
    daemon = watch("--profile.frequency=149", "--profile.window=1h", "--no-collector.offcpu")
    python = cgroup.spawn("/usr/bin/python3", "-c", SCRIPT, stdin=subprocess.PIPE, bufsize=0)
    python.stdin.write(b"10\n")
    await_stack(daemon, "<module>", "burn")
    python.communicate(b"350\n")

    profile = daemon.folded()
    names = set()
    for stack in profile.stacks:
        assert "[unknown]" not in stack, stack
        numbers = [int(name[4:]) for name in stack if re.fullmatch(r"link\d+", name)]
        assert all(outer == inner + 1 for outer, inner in zip(numbers, numbers[1:])), stack
        names.update(numbers)
    assert len(names) > CACHED_NAMES
