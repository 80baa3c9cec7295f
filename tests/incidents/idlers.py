"""Programs that never have anything to do."""

import subprocess

from incidents.parts import PROGRAMS, Service, python

SLEEPERS = 20


def start_idlers(cgroup, *command):
    assert cgroup.spawn(*command, stdout=subprocess.PIPE).stdout.readline() == b"ready\n"


class Idlers(Service):
    idle = ""
    only_idles = True


class NativeIdlers(Idlers):
    """A process of 1,900 threads, in one cgroup with the small sleepers that it could drown."""

    name = "idle-native"

    def start(self):
        start_idlers(self.cgroup, PROGRAMS / "idlers", 1900, 40_000, 0)
        for seed in range(SLEEPERS):
            start_idlers(self.cgroup, PROGRAMS / "idlers", 1, 500 * (1 + seed), seed)


class PythonIdlers(Idlers):
    name = "idle-python"

    def start(self):
        start_idlers(self.cgroup, *python("idlers.py"), 100)
