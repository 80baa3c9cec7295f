"""What the soak does to the daemon. Each strain is a generator: it yields how long to rest."""

import os
import signal
import subprocess
from contextlib import suppress
from itertools import count, cycle

from harness.cgroup import Cgroup
from harness.paths import WORKLOADS

LIVES = WORKLOADS / "lives"
STORM = "for i in $(seq 100); do /bin/true & done; wait"


def one_after_another(start, rest):
    """`start` gets the number of the turn, and returns a process."""
    for turn in count():
        process = start(turn)
        yield rest
        while process.poll() is None:
            yield 0


def fork_storms(cgroup):
    return one_after_another(lambda _: cgroup.spawn("sh", "-c", STORM), rest=1)


def cgroup_churn(parent):
    for turn in count():
        cgroup = Cgroup(f"{parent.path}/job-{turn}.scope")
        try:
            process = cgroup.spawn(LIVES, "brief", 1)
            yield 0.2
            while process.poll() is None:
                yield 0
        finally:
            cgroup.remove()
        yield 0


def replaced_binaries(cgroup, directory):
    """Each is a file that the daemon has never seen, and loses its path as soon as it runs."""
    path, draft = directory / "service", directory / "service.new"
    program = LIVES.read_bytes()

    def replace(turn):
        draft.write_bytes(program + bytes(turn))
        draft.chmod(0o755)
        draft.rename(path)

    def start(turn):
        process = cgroup.spawn(path, "brief", 2)
        replace(turn + 1)
        return process

    replace(0)
    return one_after_another(start, rest=0.5)


def killed_workers(daemon, killed):
    while True:
        yield 7
        with suppress(FileNotFoundError, ProcessLookupError):
            for pid in daemon.workers():
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)


def requests(daemon, cgroup, allocating):
    allocating.spawn(WORKLOADS / "allocs", "family", stdout=subprocess.DEVNULL)
    queries = [{"type": type} for type in ("cpu", "wall", "faults")]
    for query in cycle([*queries, {"type": "alloc", "cgroup": cgroup.path, "seconds": 0.5}]):
        yield 10
        reply = daemon.get("/profile", **query)
        assert reply.status == 200 or "processes pass the filters" in reply.text, reply.text
