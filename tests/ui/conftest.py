"""One daemon that has seen one story, and one browser, for all the page's tests."""

import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from datetime import datetime
from types import SimpleNamespace

import pytest

from harness.browser import Browser
from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.paths import BUILD, SANITIZED, WORKLOADS
from harness.prometheus import Prometheus
from harness.skips import PLAIN_BUILD_ONLY
from harness.waiting import free_port, wait_for


def next_window(daemon):
    """Waits for a window to end, and returns that time. A busy daemon joins some windows."""
    now = time.time()

    def edge():
        points = daemon.get("/api/v1/timeline", from_=now).ok().json()["points"]
        return len(points) > 1 and datetime.fromisoformat(points[1]["from"]).timestamp()

    return wait_for(edge, "the next window")


def play(story, group):
    story.hostile = group.child("<img src=x onerror=alert(1)>&\"'")
    story.split, story.needle = group.child("split"), group.child("needle")
    story.hostile.spawn(WORKLOADS / "markup", stdout=subprocess.PIPE).stdout.readline()
    start = next_window(story.daemon)
    assert story.split.spawn(WORKLOADS / "split", 1).wait() == 0
    story.split_range = {"from": start, "to": next_window(story.daemon)}
    assert story.needle.spawn(
        WORKLOADS / "stalls", "needle", stdout=subprocess.PIPE
    ).stdout.readline()
    story.needle.kill()
    story.needle_range = {"from": story.split_range["to"], "to": next_window(story.daemon)}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """`markup`, `split` and `stalls needle` have run in turn, each in a cgroup of that name.

    The daemon's external URL has the prefix /hosts/a on `proxy_port`, where nothing listens yet.
    """
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    directory = tmp_path_factory.mktemp("story")
    with ExitStack() as stack:
        group = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        stack.callback(group.remove)
        story = SimpleNamespace(start=int(time.time()), proxy_port=free_port())
        flags = [
            f"--target.cgroup={group.path}",
            "--profile.frequency=499",
            "--exemplars.max-per-minute=600",
            f"--web.external-url=http://127.0.0.1:{story.proxy_port}/hosts/a",
        ]
        story.daemon = Daemon(flags, directory / "daemon.log")
        stack.callback(story.daemon.stop)
        story.daemon.wait_ready()
        story.prometheus = stack.enter_context(Prometheus(directory, story.daemon.port))
        play(story, group)
        yield story


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """Starts a daemon on the history that write_history.c writes with these arguments."""

    def start(*arguments):
        history = tmp_path_factory.mktemp("made-up") / "history"
        subprocess.run([BUILD / "tests/ui/write_history", history, *arguments], check=True)
        flags = ["--collector.disable-defaults", f"--storage.path={history}"]
        daemon = Daemon(flags, history.with_name("daemon.log"))
        stack.callback(daemon.stop)
        daemon.wait_ready()
        daemon.history = history
        return daemon

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def chromium():
    if SANITIZED:
        pytest.skip(PLAIN_BUILD_ONLY)
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Checks at the end that the console got nothing, and that only one host was asked."""
    chromium.complaints()
    yield chromium
    assert chromium.complaints() == []
    origin = chromium.run("return location.origin")
    assert [url for url in chromium.requests() if not url.startswith(f"{origin}/")] == []
