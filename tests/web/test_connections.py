"""The server's limits, and that scrapes go on while other clients press on them."""

import gzip
import os
import resource
import select
import socket
import struct
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

import pytest

from harness.command import cpulens
from harness.paths import CPULENS, SANITIZED
from harness.plugins import only_plugins
from harness.waiting import wait_for
from secured import BARE, ask, tls

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def hold():
    """Keeps connections open until the test ends."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 2048:
        pytest.skip("it needs a hard limit of 2048 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    with ExitStack() as held:
        yield held.enter_context
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def send(connection, data):
    connection.sendall(data)
    return connection


def readable(connections):
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLIN)
    ready = dict(poll.poll(0))
    return [connection for connection in connections if connection.fileno() in ready]


def status(daemon, field):
    text = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(text.split(f"\n{field}:")[1].split()[0])


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def check_answers(daemon):
    scrape = daemon.get("/metrics", {"Accept-Encoding": "gzip"}).ok()
    assert b"cpulens_build_info" in gzip.decompress(scrape.body)
    daemon.get("/-/ready").ok()


def test_sizes_of_requests(serve):
    daemon = serve({})

    def answer(**request):
        with daemon.connect() as connection:
            return ask(connection, **request)

    answer(headers={"Cookie2": "x" * 32_000}).ok()
    for request in ({"headers": {"Cookie2": "x" * 2**15}}, {"path": "/?" + "x" * 2**15}):
        reply = answer(**request)
        assert reply.status == 431 and "the limit of 32KB" in reply.text

    assert answer(method="POST", body=b"x" * 2**20).status == 405
    for request in (
        {"headers": {"Content-Length": 2**21}},
        {"body": iter([b"x" * 2**20, b"x"])},
    ):
        reply = answer(method="POST", **request)
        assert reply.status == 413 and "the limit of 1MB" in reply.text


@pytest.mark.parametrize("settings", [{}, tls()], ids=["plain", "tls"])
def test_more_slow_and_idle_connections_than_the_limit(serve, hold, settings):
    daemon = serve(settings)
    before_kb = status(daemon, "VmRSS")
    slow = [hold(send(daemon.open(), SCRAPE[:-2])) for _ in range(100)]
    silent = [hold(daemon.dial()) for _ in range(1000)]
    check_answers(daemon)

    assert len(readable(slow + silent)) >= 1100 - 1024
    assert status(daemon, "Threads") < 20
    assert SANITIZED or status(daemon, "VmRSS") - before_kb < 32 << 10
    daemon.stop()


def test_the_oldest_connection_makes_room_and_is_told_why(serve, hold):
    daemon = serve({}, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100)))
    held = [hold(daemon.open()) for _ in range(60)]
    check_answers(daemon)
    answer = held[0].makefile().read()
    assert answer.startswith("HTTP/1.1 503 ")
    assert answer.endswith("\n\n50 connections are open, which is the limit\n")
    assert daemon.log.count("50 connections are open") == 1
    assert send(held[-1], SCRAPE).recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("settings,count", [({}, 500), (tls(), 100)], ids=["plain", "tls"])
def test_clients_that_do_not_read_or_leave_mid_reply(serve, hold, tmp_path, settings, count):
    daemon = serve(settings, only_plugins(tmp_path, "megabyte"))
    before = descriptors(daemon)
    readers = [hold(send(daemon.open(), SCRAPE)) for _ in range(100 if SANITIZED else count)]
    check_answers(daemon)
    wait_for(lambda: "bodies and replies under way" in daemon.log, "the limit on memory")
    assert SANITIZED or status(daemon, "VmHWM") < 256 << 10
    if not settings:
        wait_for(lambda: descriptors(daemon) <= before + 17, "all but 16MB of replies to go")

    for reader in readers:
        reader.close()
    wait_for(lambda: descriptors(daemon) <= before, "the readers to be closed")
    for _ in range(20):
        with send(daemon.open(), SCRAPE) as leaver:
            assert leaver.recv(12) == b"HTTP/1.1 200"
            leaver.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: descriptors(daemon) <= before, "every connection to be closed")
    assert len(daemon.get("/metrics").ok().body) > 2**20


def test_unfinished_bodies_are_bounded(serve, hold):
    daemon = serve({})
    head = b"POST /api/v1/alerts HTTP/1.1\r\nHost: x\r\nContent-Length: 1000001\r\n\r\n"
    posts = [hold(send(daemon.open(), head + bytes(1_000_000))) for _ in range(80)]
    check_answers(daemon)
    first, *_ = wait_for(lambda: readable(posts), "a refusal")
    assert b"bodies and replies under way" in first.recv(1000)


def test_scrapes_past_the_limit_are_refused(serve, hold, tmp_path):
    daemon = serve({}, [*only_plugins(tmp_path, "hang"), "--collector.timeout=5m"])
    try:
        scrapes = [hold(send(daemon.open(), SCRAPE)) for _ in range(16 + 512 + 1)]
        (refused,) = wait_for(lambda: readable(scrapes), "a refusal")
        reply = HTTPResponse(refused)
        reply.begin()
        assert reply.status == 503 and b"512 scrapes are waiting" in reply.read()
        daemon.get("/-/ready").ok()
    finally:
        daemon.kill()


def test_sockets_from_systemd(tmp_path):
    flags = [BARE, "--storage.path=", "--web.systemd-socket"]
    result = cpulens(*flags, env={**os.environ, "LISTEN_FDS": "1", "LISTEN_PID": "1"})
    assert result.returncode == 1 and "systemd passed no socket" in result.stderr

    def activate(first, second):
        script = 'LISTEN_PID=$$ LISTEN_FDS=2 exec "$@" 3<&0 4<&1'
        command = ["sh", "-c", script, "sh", CPULENS, *flags]
        return subprocess.Popen(command, stdin=first, stdout=second, stderr=subprocess.PIPE)

    path = str(tmp_path / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as local:
        local.bind(path)
        assert b"descriptor 4 is not a listening" in activate(tcp, local).communicate()[1]
        local.listen()
        daemon = activate(tcp, local)
        try:
            for family, address in ((socket.AF_INET, tcp.getsockname()), (socket.AF_UNIX, path)):
                with closing(HTTPConnection("localhost")) as connection:
                    connection.sock = socket.socket(family)
                    connection.sock.settimeout(60)
                    connection.sock.connect(address)
                    ask(connection).ok()
        finally:
            daemon.terminate()
        log = daemon.communicate()[1].decode()
    assert daemon.returncode == 0 and f"listening on {path}" in log and "anyone" not in log, log
