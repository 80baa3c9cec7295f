"""Real cgroups for the tests' own workloads, on v1, v2 and hybrid hosts."""

import os
import signal
import subprocess
from pathlib import Path

from harness.waiting import wait_for


def find_mounts():
    """Returns the version of the cpu hierarchy, and the mounts to make cgroups in, that first."""
    mounts = {}
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options, *_ = line.split()
        if kind == "cgroup2":
            mounts["unified"] = Path(point)
        elif kind == "cgroup":
            mounts.update({option: Path(point) for option in options.split(",")})
    wanted = [mounts[name] for name in ("cpu", "cpuacct", "unified") if name in mounts]
    return (1 if "cpu" in mounts else 2), list(dict.fromkeys(wanted))


VERSION, MOUNTS = find_mounts()


class Cgroup:
    """`path` is its `cgroup` label. remove() ends what runs in it and removes its children too."""

    def __init__(self, path):
        self.path = path
        self.directories = [mount / path.lstrip("/") for mount in MOUNTS]
        self.directory = self.directories[0]
        self.children = []
        self.processes = []
        if VERSION == 2:
            (self.directory.parent / "cgroup.subtree_control").write_text("+cpu")
        for directory in self.directories:
            directory.mkdir()

    def child(self, name):
        """Under v2, a cgroup that has children cannot run processes itself."""
        self.children.append(Cgroup(f"{self.path}/{name}"))
        return self.children[-1]

    def set_quota(self, cores, period_us=100_000):
        if VERSION == 2:
            (self.directory / "cpu.max").write_text(f"{int(cores * period_us)} {period_us}")
        else:
            (self.directory / "cpu.cfs_period_us").write_text(str(period_us))
            (self.directory / "cpu.cfs_quota_us").write_text(str(int(cores * period_us)))

    def favour(self):
        """Lets it have a CPU at once, whatever else the machine is doing."""
        name, weight = ("cpu.weight", 10_000) if VERSION == 2 else ("cpu.shares", 100 * 1024)
        (self.directory / name).write_text(str(weight))

    def disfavour(self):
        """Lets it have a CPU only when its siblings leave one."""
        name, weight = ("cpu.weight", 1) if VERSION == 2 else ("cpu.shares", 2)
        (self.directory / name).write_text(str(weight))

    def cpu_stat(self):
        lines = (self.directory / "cpu.stat").read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}

    def usage_seconds(self):
        if VERSION == 2:
            return self.cpu_stat()["usage_usec"] / 1e6
        files = (directory / "cpuacct.usage" for directory in self.directories)
        return int(next(file for file in files if file.exists()).read_text()) / 1e9

    def throttled_seconds(self):
        stat = self.cpu_stat()
        return stat["throttled_usec"] / 1e6 if VERSION == 2 else stat["throttled_time"] / 1e9

    def adopt(self, pid):
        """Moves one of the test's own processes here."""
        for directory in self.directories:
            (directory / "cgroup.procs").write_text(str(pid))

    def spawn(self, *command, **popen):
        """Starts a process that is in this cgroup before it executes `command`."""
        arguments = [str(argument) for argument in command]
        self.processes.append(
            subprocess.Popen(arguments, preexec_fn=lambda: self.adopt(0), **popen)
        )
        return self.processes[-1]

    def pids(self):
        return [int(pid) for pid in (self.directory / "cgroup.procs").read_text().split()]

    def kill(self):
        def empty():
            for pid in self.pids():
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass
            return not self.pids()

        wait_for(empty, f"{self.path} to empty", interval=0.01)
        for process in self.processes:
            process.wait()

    def remove(self):
        def removed(directory):
            try:
                directory.rmdir()
            except OSError:  # Busy until the last exiting thread has left.
                pass
            return not directory.exists()

        if not self.directory.exists():
            return
        for child in self.children:
            child.remove()
        self.kill()
        for directory in self.directories:
            wait_for(lambda: removed(directory), f"{directory} to go", interval=0.01)
