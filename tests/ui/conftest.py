"""One daemon that has seen one story, and one browser, for all the page's tests."""

import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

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
        return serve(flags, history)

    def serve(flags, history, port=None):
        daemon = Daemon(flags, history.with_name("daemon.log"), port=port)
        stack.callback(daemon.stop)
        daemon.wait_ready()
        daemon.history = history
        daemon.start_again = lambda: serve(flags, history, daemon.port)
        return daemon

    with ExitStack() as stack:
        yield start


class Shop:
    """A daemon on the history of shop.h. Times are seconds from the start of its last minute."""

    def __init__(self, daemon):
        self.daemon = daemon
        end = daemon.get("/api/v1/status").ok().json()["kept"][-1]["to"]
        self.start = int(datetime.fromisoformat(end).timestamp()) - 60

    def range(self, start=0, end=60, prefix=""):
        return {f"{prefix}from": self.start + start, f"{prefix}to": self.start + end}

    def page(self, **parameters):
        """Of the last minute, unless they name another time."""
        time = {} if {"from", "id"} & parameters.keys() else self.range()
        return f"{self.daemon.url}/ui?{urlencode({**time, **parameters})}"

    def clock(self, second, form="%F %T"):
        return datetime.fromtimestamp(self.start + second, UTC).strftime(form)

    def fetch(self, browser, selector, **changes):
        """What a download link of the page leads to."""
        link = urlsplit(browser.find(selector).get_property("href"))
        return self.daemon.get(link.path, **{**dict(parse_qsl(link.query)), **changes}).ok()


@pytest.fixture(scope="module")
def shop(made_up):
    return Shop(made_up("shop"))


@pytest.fixture(scope="session")
def started():
    """Holds the browser from one module to the next, since it takes seconds to start."""
    with ExitStack() as stack:
        yield SimpleNamespace(stack=stack, browser=None)


@pytest.fixture(scope="module")
def chromium(request, started):
    if SANITIZED:
        pytest.skip(PLAIN_BUILD_ONLY)
    started.browser = started.browser or started.stack.enter_context(Browser())
    yield started.browser
    users = [item for item in request.session.items if "started" in item.fixturenames]
    if users[-1].module is request.module:
        started.stack.close()
        started.browser = None
    else:
        # The page would go on asking the module's daemon.
        started.browser.driver.get("about:blank")


@pytest.fixture
def browser(chromium):
    """Checks at the end that the console got nothing, and that only one host was asked."""
    chromium.complaints()
    yield chromium
    assert chromium.complaints() == []
    origin = chromium.run("return location.origin")
    assert [url for url in chromium.requests() if not url.startswith(f"{origin}/")] == []
