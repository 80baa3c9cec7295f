"""What a service and an incident are, and what the modules that define them share."""

import re
import socket
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from harness.paths import WORKLOADS
from harness.waiting import free_port, wait_for

SOURCES = Path(__file__).with_name("services")
PROGRAMS = WORKLOADS / "incidents"
TIMEOUT = 30


@dataclass(frozen=True)
class Truth:
    """A stall as its victim measured it, in Unix seconds."""

    pid: int
    start: float
    end: float
    root: int | None = None  # the tid of the thread that held it up

    @property
    def seconds(self):
        return self.end - self.start


@dataclass(frozen=True)
class Incident:
    """`plant(service, seconds)` causes one stall of about that length, and returns its Truth."""

    name: str
    plant: Callable
    reason: str
    function: str  # in the stall's stack or profile
    detail: str | None = None
    culprit: str | None = None  # the root's slow function, if it is not the victim's own doing
    lengths: tuple = (0.3, 0.55, 0.4, 0.8)  # one for each round, in turn
    burns_cpu: bool = False  # no two such incidents run at once
    is_sampled: bool = False  # its wait is a goroutine's, so the probes neither time nor count it


class Service:
    """A program in a cgroup of its own. Its incidents run one after another, once a round.

    `idle` is a regular expression that finds its waits for work, in stacks that are written root
    first with semicolons. It is the suite's own knowledge, and owes nothing to the daemon's.
    """

    name: str
    idle: str
    incidents = ()
    only_idles = False
    shift = 0  # which of a round's windows has its incidents

    def __init__(self, host):
        self.host = host
        self.cgroup = host.cgroup.child(self.name)

    def start(self):
        """Returns once the program serves, with its steady load started."""
        raise NotImplementedError

    # Optional: deadlock(seconds) sets two threads waiting for each other, and gives their tids.
    deadlock = None

    def is_idle_at(self, stack):
        return bool(re.search(self.idle, ";".join(stack)))


class LineService(Service):
    """Takes requests of one line, and replies with the times at which the work began and ended."""

    def listen(self, command, *arguments):
        self.port = free_port()
        self.pid = self.host.spawn(self.cgroup, *command, self.port, *arguments).pid

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_for(listening, f"{self.name} to listen")

    def send(self, command, seconds=0):
        """Returns the reply, as a file."""
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as connection:
            connection.sendall(f"{command} {round(seconds * 1000)}\n".encode())
            return connection.makefile()

    def truth_in(self, reply):
        with reply:
            start, end, *root = reply.readline().split()
        return Truth(self.pid, float(start), float(end), *map(int, root))

    def starter_in(self, reply):
        """Waits until the request has what others will wait for, and returns its tid."""
        word, tid = reply.readline().split()
        assert word == "started"
        return int(tid)

    def timed(self, command, seconds=0):
        return self.truth_in(self.send(command, seconds))

    @contextmanager
    def holding(self, command, seconds=0):
        """Yields the tid of a slow request that has started, and then waits for its end."""
        with self.send(command, seconds) as reply:
            yield self.starter_in(reply)
            reply.readline()


def slow(command):
    """Plants a request that takes long by itself."""
    return lambda service, seconds: service.timed(command, seconds)


def behind(holder, victim):
    """Plants a request that needs the lock which another has just taken."""

    def plant(service, seconds):
        with service.holding(holder, seconds) as tid:
            return replace(service.timed(victim), root=tid)

    return plant


def python(script):
    return ("/usr/bin/python3", "-BI", SOURCES / script)
