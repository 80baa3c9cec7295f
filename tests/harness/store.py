"""Stores on disk: filling them through tests/store/driver.c, and reading them."""

import subprocess
from collections import namedtuple

from harness.folded import Folded
from harness.paths import BUILD, CPULENS

T0 = 1767225600

Kept = namedtuple("Kept", "number written errors")


class Driver:
    """Use it in a `with`. `prefix` is a command that runs the rest of its arguments."""

    def __init__(self, path, days=30, max_kb=2**20, window=10, prefix=()):
        command = [*prefix, BUILD / "tests/store/driver", path, days, max_kb, window]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.log = self.process.communicate(timeout=60)[1]
        assert self.process.returncode in (0, -9), self.log

    def send(self, numbers, noise=0):
        self.process.stdin.write("".join(f"{number} {noise}\n" for number in numbers))
        self.process.stdin.flush()

    def receive(self):
        """The next window that was kept, and that a query found; or None after the last."""
        line = self.process.stdout.readline()
        if not line:
            return None
        number, written, errors, found = line.split(maxsplit=3)
        assert found == f"main;window_{number} 1\n"
        return Kept(int(number), int(written), int(errors))

    def add(self, numbers, noise=0):
        self.send(numbers, noise)
        return [self.receive() for _ in numbers][-1]


def fill(path, numbers, noise=0, **options):
    with Driver(path, **options) as driver:
        driver.add(numbers, noise)


def query(path, *parameters, prefix=()):
    command = [*prefix, CPULENS, "query", "--storage.path", path, *parameters]
    return subprocess.run([str(word) for word in command], capture_output=True, timeout=60)


def markers(path, prefix=()):
    """The numbers of the driver's windows that `cpulens query` finds, each as often as it does."""
    result = query(path, "from=0&to=9000000000", "cgroup=/marker", "format=folded", prefix=prefix)
    assert result.returncode == 0, result.stderr
    stacks = Folded(result.stdout.decode()).stacks
    return sorted(int(s[-1].removeprefix("window_")) for s, n in stacks.items() for _ in range(n))
