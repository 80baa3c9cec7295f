"""Thousands of distinct programs: to the kernel and the daemon, each copy of a file is another."""

import shutil
import subprocess

from harness.paths import WORKLOADS


def copy_programs(directory, count):
    """Without DWARF, so that thousands take little room."""
    directory.mkdir()
    subprocess.run(["strip", "-g", "-o", directory / "p0", WORKLOADS / "acts"], check=True)
    for n in range(1, count):
        shutil.copy(directory / "p0", directory / f"p{n}")
    return directory


def start_all(cgroup, directory, *acts):
    """Returns the shell that starts them all, and then waits for them."""
    return cgroup.spawn("sh", "-c", 'for p in "$0"/p*; do "$p" "$@" & done; wait', directory, *acts)


def whole_sleepers(daemon):
    """How many of the programs have a whole, named stack in last_act()."""
    profile = daemon.folded(type="offcpu", group_by="comm")
    return len({s[0] for s in profile.stacks if s[1] == "_start" and {"main", "last_act"} < set(s)})
