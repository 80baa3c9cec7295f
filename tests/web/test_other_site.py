"""Chromium, on a page of another site that tries to use the daemon.

A relay before the daemon notes each request's status, which the browser would keep from the page.
Every name leads to 127.0.0.1. A browser trusts only that address, so by the name `db1.test` the
daemon is as one on another host, over plain HTTP, and gets no Sec-Fetch headers.
"""

import json
import threading
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from harness.browser import Browser
from harness.daemon import Daemon
from harness.waiting import wait_for

pytestmark = pytest.mark.unsanitized("test_cross_site.py runs the same code")

FLAGS = [
    "--collector.disable-defaults",
    "--collector.profiler",
    "--target.cgroup=/cpulens-test-none",
    "--web.allow-host=db1.test",
]
PROBE = "type=alloc&seconds=0.1&cgroup=/cpulens-test-none"

# Each has the browser ask for `url`, and leaves the page where it is.
EMBEDDINGS = {
    "img": "add('img', {src: url})",
    "bare-img": "add('img', {referrerPolicy: 'no-referrer', src: url})",
    "script": "add('script', {src: url})",
    "iframe": "add('iframe', {src: url})",
    "object": "add('object', {data: url})",
    "fetch": "fetch(url).catch(() => {})",
    "blind-fetch": "fetch(url, {mode: 'no-cors', referrer: ''}).catch(() => {})",
    "head": "fetch(url, {mode: 'no-cors', method: 'HEAD'}).catch(() => {})",
    "own-header": "fetch(url, {headers: {'X-Cpulens-Request': '1'}}).catch(() => {})",
    "blind-header": "fetch(url, {mode: 'no-cors', headers: {'X-Cpulens-Request': '1'}})",
    "prefetch": "add('link', {rel: 'prefetch', href: url})",
}
# Chromium does this only for an address that it trusts.
SPECULATION = {
    "speculation": """add('script', {type: 'speculationrules',
        text: JSON.stringify({prefetch: [{urls: [url]}]})})""",
}
NAVIGATIONS = {
    "link": "add('a', {href: url}).click()",
    "bare-link": "add('a', {href: url, rel: 'noreferrer'}).click()",
    "redirect": "location = '/redirect?' + encodeURIComponent(url)",
    "form": """const form = add('form', {action: url});
        for (const [name, value] of new URL(url).searchParams)
          form.append(add('input', {name, value}));
        form.submit()""",
}
PRELUDE = """const url = arguments[0];
    const add = (tag, properties) =>
      document.body.appendChild(Object.assign(document.createElement(tag), properties));
"""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, headers, body=b""):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class OtherSite(Handler):
    def do_GET(self):
        if self.path.startswith("/redirect?"):
            self.reply(302, [("Location", unquote(self.path.partition("?")[2]))])
        else:
            self.reply(200, [("Content-Type", "text/html")], b"<!doctype html><body>Another site")


class Relay(OtherSite):
    """/rebound is the page that the other site served before its name moved here."""

    def do_GET(self):
        if self.path == "/rebound":
            return super().do_GET()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(HTTPConnection("127.0.0.1", self.server.daemon_port)) as daemon:
            daemon.request(self.command, self.path, body or None, dict(self.headers))
            reply = daemon.getresponse()
            self.server.seen.append((self.path, reply.status))
            self.reply(reply.status, reply.getheaders(), reply.read())

    do_HEAD = do_POST = do_OPTIONS = do_GET


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as stack:
        daemon = Daemon(FLAGS, tmp_path_factory.mktemp("other-site") / "log")
        stack.callback(daemon.stop)
        daemon.wait_ready()
        relay = stack.enter_context(serving(Relay))
        relay.daemon_port, relay.seen = daemon.port, []
        yield SimpleNamespace(
            daemon=daemon,
            relay=relay,
            other=stack.enter_context(serving(OtherSite)),
            browser=stack.enter_context(Browser(names=["db1.test", "other.test"])),
        )


class Scene:
    def __init__(self, world, daemon_host, other_host):
        self.daemon, self.browser, self.seen = world.daemon, world.browser, world.relay.seen
        self.url = f"http://{daemon_host}:{world.relay.server_port}"
        self.other = f"http://{other_host}:{world.other.server_port}"
        self.browser.driver.get(self.other)
        self.seen.clear()

    def statuses(self, text):
        return [status for path, status in self.seen if text in path]

    def wait_for_statuses(self, text):
        return wait_for(lambda: self.statuses(text), f"a request with {text}", interval=0.02)

    def follow(self, script, path):
        self.browser.driver.get(self.other)
        self.seen.clear()
        self.browser.run(PRELUDE + script, self.url + path)
        arrived = "return document.readyState == 'complete' && location.origin"
        wait_for(lambda: self.browser.run(arrived) == self.url, "the navigation", interval=0.02)


@pytest.fixture(
    params=[("127.0.0.1", "other.test"), ("127.0.0.1", "127.0.0.1"), ("db1.test", "other.test")],
    ids=["loopback", "another-port", "plain-http"],
)
def scene(world, request):
    return Scene(world, *request.param)


def test_nothing_starts_a_recording(scene):
    paths = [f"/profile?{PROBE}", "/profile?seconds=0.1&hz=50", "/debug/pprof/profile?type=cpu"]
    ways = {**EMBEDDINGS, **(SPECULATION if "127.0.0.1" in scene.url else {})}
    attempts = {f"{path}&comm={name}.": script for name, script in ways.items() for path in paths}
    scripts = [f"{{const url = '{scene.url}{path}'; {code}}}" for path, code in attempts.items()]
    scene.browser.run(PRELUDE + "".join(scripts))
    for path in attempts:
        assert set(scene.wait_for_statuses(path)) == {403}, path
    for name, script in NAVIGATIONS.items():
        scene.follow(script, paths[0])
        assert scene.statuses("/profile") == [403], name
    assert "press Record" in scene.browser.text("body")

    scene.browser.driver.get(f"{scene.other}/redirect?{scene.url}{paths[0]}")
    assert scene.statuses("/profile") == [403, 403]


def test_the_page_records_only_when_its_user_says_so(scene):
    for query in (PROBE, "seconds=0.1"):
        scene.follow(NAVIGATIONS["bare-link"], f"/ui?{query}")
        scene.browser.settle()
        # The site that opened the page can go on changing its fragment.
        scene.browser.run("location.hash = 'again'")
        scene.browser.pick("group_by", "comm")
        assert "Start a recording?" in scene.browser.text("#message")
        assert scene.statuses("graph") == []
    scene.browser.click("#record")
    assert scene.statuses("graph") == [200]

    download = scene.browser.find("#svg")
    scene.browser.run("arguments[0].search = 'format=top&seconds=0.1'", download)
    scene.browser.run("arguments[0].removeAttribute('download')", download)
    download.click()
    assert scene.wait_for_statuses("format=top") == [200]


def test_a_link_opens_what_is_stored(scene):
    wait_for(lambda: scene.daemon.get("/profile").status == 200, "a stored window")
    scene.follow(NAVIGATIONS["link"], "/ui?from=now-1m")
    scene.browser.settle()
    assert "samples" in scene.browser.text("#summary")
    assert {status for _, status in scene.seen} == {200}
    scene.follow(NAVIGATIONS["bare-link"], "/profile?format=top")
    assert scene.statuses("/profile") == [200]


def test_nothing_is_read_embedded_or_changed(scene):
    alerts = {"alerts": [{"status": "firing", "labels": {}, "startsAt": "2026-01-01T00:00:00Z"}]}
    outcomes = scene.browser.driver.execute_async_script(
        PRELUDE
        + """const [, body, done] = arguments;
        const loads = (tag, src) =>
          new Promise((onload, onerror) => add(tag, {src, onload, onerror}));
        const post = (mode, body, headers) =>
          fetch(`${url}/api/v1/alerts`, {method: 'POST', mode, body, headers});
        Promise.allSettled([
          fetch(`${url}/metrics`),
          fetch(`${url}/api/v1/alerts`),
          loads('img', `${url}/ui/icon.svg`),
          loads('img', `${url}/profile?format=svg`),
          loads('script', `${url}/ui/text.js`),
          post('no-cors', body),
          post('no-cors', new Blob([body])),
          post('cors', body, {'Content-Type': 'application/json'}),
        ]).then((all) => loads('iframe', `${url}/ui`).then(() => done(all.map((a) => a.status))));
        """,
        scene.url,
        json.dumps(alerts),
    )
    assert outcomes == ["rejected"] * 8
    assert scene.statuses("/api/v1/alerts") == [403] * 4
    assert scene.statuses("/ui/main.js") == [], "the page ran in a frame"
    assert scene.daemon.get("/api/v1/alerts").json()["alerts"] == []


def test_a_rebound_name_reads_nothing(world):
    world.browser.driver.get(f"http://other.test:{world.relay.server_port}/rebound")
    statuses = world.browser.driver.execute_async_script(
        """const scraper = {'User-Agent': 'Prometheus/3.0.0', 'Accept-Language': '',
          'Sec-Fetch-Mode': 'cors', 'Host': 'localhost', 'X-Cpulens-Request': '1'};
        const paths = ['/metrics', '/api/v1/alerts', '/profile?seconds=0.1', '/ui', '/'];
        Promise.all(paths.flatMap((path) => [fetch(path), fetch(path, {headers: scraper})]))
          .then((replies) => arguments[0](replies.map((reply) => reply.status)));"""
    )
    assert statuses == [403] * 10
