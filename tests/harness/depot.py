"""The Go server of tests/runtimes/depot, built stripped with one release of Go."""

import json
import os
import subprocess
from contextlib import closing, contextmanager
from functools import cache
from http.client import HTTPConnection

from harness.conda import install
from harness.paths import ROOT, WORKLOADS
from harness.waiting import free_port

SOURCE = ROOT / "tests/runtimes/depot"


@cache
def build(version, *flags):
    """The version is "debian", or one of conda-forge's."""
    go = "/usr/bin/go"
    if version != "debian":
        go = install(f"go={version}", dependencies=False) / "go/bin/go"
    program = WORKLOADS / "".join(("depot-", version, *flags))
    settings = {"GOCACHE": ROOT / "build/go-cache", "GOFLAGS": "-buildvcs=false", "GOROOT": ""}
    settings |= {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    command = [go, "build", "-ldflags=-s -w", *flags, "-o", program]
    subprocess.run(command, cwd=SOURCE, env=os.environ | settings, check=True)
    return program


class Depot:
    def __init__(self, cgroup, program, n_idle=0, backend=None):
        self.port = free_port()
        arguments = (self.port, n_idle, backend.port if backend else 0)
        self.process = cgroup.spawn(program, *arguments, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        with self.process.stdout:
            assert self.process.stdout.readline() == b"ready\n"

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=120)

    @contextmanager
    def begun(self, path):
        """Yields the reply once its headers have come, on a connection of its own."""
        with closing(self.connect()) as connection:
            connection.request("GET", path)
            yield connection.getresponse()

    def ask(self, path):
        with self.begun(path) as reply:
            return json.load(reply)

    def behind(self, holder, victim, ms):
        """Returns when the victim began and ended, which needs the lock that the holder has."""
        with self.begun(f"/{holder}?ms={ms}") as reply:
            times = self.ask(f"/{victim}")
            reply.read()
        return times
