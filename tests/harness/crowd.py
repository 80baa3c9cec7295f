"""Thousands of distinct programs: to the kernel and the daemon, each copy of a file is another."""

import os
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager

from harness.paths import WORKLOADS

# Thousands of runnable processes would starve everything else on the machine.
BATCH = 16

# Each program writes a line to the FIFO just before it goes to sleep.
START = f"""
mkfifo "$0/asleep" && exec 3<>"$0/asleep" && rm "$0/asleep" || exit
awake=0
for program in "$0"/p*; do
    "$program" brief pause sleep >&3 &
    if [ $((awake += 1)) = {BATCH} ]; then
        read -r line <&3
        awake=$((awake - 1))
    fi
done
wait
"""


def copy_programs(directory, count):
    """Without DWARF, so that thousands take little room."""
    directory.mkdir()
    subprocess.run(["strip", "-g", "-o", directory / "p0", WORKLOADS / "acts"], check=True)
    for n in range(1, count):
        shutil.copy(directory / "p0", directory / f"p{n}")
    return directory


def end_batch(pids):
    handles = [os.pidfd_open(pid) for pid in pids]
    for handle in handles:
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    for handle in handles:
        select.select([handle], [], [], 10)
        os.close(handle)


@contextmanager
def crowd(cgroup, directory):
    """Starts the programs in the background. Each runs brief_act(), and sleeps in last_act()."""
    shell = cgroup.spawn("sh", "-c", START, directory)
    try:
        yield
    finally:
        shell.send_signal(signal.SIGSTOP)
        pids = [pid for pid in cgroup.pids() if pid != shell.pid]
        for start in range(0, len(pids), BATCH):
            end_batch(pids[start : start + BATCH])
        shell.send_signal(signal.SIGCONT)
        cgroup.kill()


def whole_sleepers(daemon):
    """How many of the programs have a whole, named stack in last_act()."""
    profile = daemon.folded(type="offcpu", group_by="comm")
    return len({s[0] for s in profile.stacks if s[1] == "_start" and {"main", "last_act"} < set(s)})
