"""/api/v1/explain and `cpulens explain` on a real program. The unit tests have the rules."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.command import cpulens
from harness.sampling import await_stack
from harness.waiting import wait_for

# It does a request for each byte of its input. A signal makes each dearer.
SERVER = """
import os, signal, time

def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass

def render():
    burn(0.001)

def audit():
    burn(0.012)

steps = [render]
signal.signal(signal.SIGUSR1, lambda *_: steps.append(audit))
while os.read(0, 1):
    for step in steps:
        step()
"""


def request_for(server, seconds):
    """Returns how many requests it made."""
    count = round(seconds / 0.025)
    for _ in range(count):
        server.stdin.write(b".")
        time.sleep(0.025)
    return count


@pytest.fixture
def server(cgroup):
    cgroup.favour()
    process = cgroup.spawn(sys.executable, "-BIS", "-c", SERVER, stdin=subprocess.PIPE, bufsize=0)
    with process.stdin:
        yield process


@pytest.mark.long
def test_a_slower_function_is_found_now_and_from_the_disk(server, cgroup, watch, tmp_path):
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(storage, "--profile.frequency=199", "--profile.window=1s")
    request_for(server, 1)
    await_stack(daemon, "<module>", "burn")
    request_for(server, 8)
    onset = time.time()
    server.send_signal(signal.SIGUSR1)
    request_for(server, 4)
    span = {"from": int(onset) + 1.5, "to": int(onset) + 3.5}

    def slower(reply):
        (finding,) = (finding for finding in reply["findings"] if finding["kind"] == "cpu")
        assert (finding["cgroup"], finding["function"]) == (cgroup.path, "burn")
        assert "in burn (called from audit)" in finding["summary"]
        return finding

    reply = daemon.get("/api/v1/explain", **span).ok().json()
    proof = dict(parse_qsl(urlsplit(slower(reply)["profile"]).query))
    assert "audit" in daemon.get("/profile", format="top", **proof).ok().text
    slower(daemon.get("/api/v1/explain").ok().json())
    text = daemon.get("/api/v1/explain", format="text", **span).ok().text
    assert slower(reply)["summary"] in text

    daemon.stop()
    arguments = [f"{name}={value}" for name, value in span.items()]
    slower(json.loads(cpulens("explain", storage, "format=json", *arguments).stdout))
    assert "called from audit" in cpulens("explain", storage, *arguments).stdout


def test_wakeups_count_the_requests(server, watch):
    daemon = watch("--profile.window=1s")
    count = request_for(server, 3)

    def counted():
        return daemon.folded(type="wakeups").total

    # A request that comes while the server is still at work wakes nobody.
    wait_for(lambda: counted() >= count / 2, "half of the requests")
    assert counted() <= 1.2 * count


def used_seconds():
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return (sum(ticks[:3]) + sum(ticks[5:7])) / 100


def test_the_hosts_use_of_its_cpus_is_the_kernels(cgroup, watch):
    daemon = watch()
    cgroup.spawn("sh", "-c", "while :; do :; done")
    before = used_seconds()
    profile = daemon.folded(type="host", reason="used", seconds=1)
    assert 0.5 <= profile.total / 1e9 <= used_seconds() - before + 0.1
    assert all(root.startswith("cpu") and leaf == "used" for root, leaf in profile.stacks)


def test_a_bad_request_is_refused(watch):
    daemon = watch()
    for parameters, status, message in (
        ({"type": "cpu"}, 400, 'unknown parameter "type"'),
        ({"format": "top"}, 400, "expected json or text"),
        ({"base_from": "now-2m", "base_to": "now-1m"}, 400, "base_from= needs from="),
        ({"from": "now-2h", "to": "now-1h"}, 404, "nothing is kept for that range"),
        ({"from": "now-1m", "base_from": "now-2h", "base_to": "now-1h"}, 404, "for that base"),
    ):
        reply = daemon.get("/api/v1/explain", **parameters)
        assert reply.status == status and message in reply.text
