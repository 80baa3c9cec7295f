"""The daemon as a process and as an HTTP server."""

import os
import resource
import select
import shutil
import signal
import socket
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse

import pytest

from harness import http
from harness.command import cpulens
from harness.daemon import Daemon
from harness.paths import CPULENS
from harness.plugins import only_plugins
from harness.waiting import free_port, wait_for

BARE = "--collector.disable-defaults"


def ask(port, method, path, host="127.0.0.1", **request):
    with closing(HTTPConnection(host, port, timeout=30)) as connection:
        connection.request(method, path, **request)
        reply = connection.getresponse()
        return http.Reply(reply.status, reply.headers, reply.read())


def test_busy_port_is_refused_by_name(start_daemon):
    address = f"127.0.0.1:{start_daemon(BARE).port}"
    result = cpulens(BARE, "--storage.path=", f"--web.listen-address={address}")
    assert result.returncode == 1
    assert f"cannot listen on {address}: the address is already in use" in result.stderr


def test_several_addresses_and_both_families(start_daemon):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError as error:
        pytest.skip(f"this host has no IPv6 loopback: {error}")
    six, both = free_port(), free_port()
    start_daemon(BARE, f"--web.listen-address=[::1]:{six}", f"--web.listen-address=:{both}")
    for host, port in (("::1", six), ("::1", both), ("127.0.0.1", both)):
        ask(port, "GET", "/-/healthy", host).ok()
    assert not http.answers(six, "/-/healthy")


def test_methods_and_paths(start_daemon):
    daemon = start_daemon(BARE)
    head = ask(daemon.port, "HEAD", "/metrics").ok()
    assert head.body == b"" and int(head.headers["Content-Length"]) > 0

    post = ask(daemon.port, "POST", "/metrics", body="x")
    assert (post.status, post.headers["Allow"]) == (405, "GET, HEAD")

    missing = daemon.get("/a%0A%FF<b>")
    assert (missing.status, missing.text.count("\n")) == (404, 1)
    assert missing.headers["Content-Type"].startswith("text/plain")

    assert daemon.get("/metrics?collect[]=a%00b").status == 400


def test_external_url_prefix(start_daemon):
    daemon = start_daemon(BARE, "--web.external-url=http://127.0.0.1/a&b'/")
    for path in ("/metrics", "/a&b'/metrics", "/a&b'/-/ready", "/a&b'", "/a&b'/"):
        daemon.get(path).ok()
    assert daemon.get("/a&b'metrics").status == 404
    assert 'href="http://127.0.0.1/a&amp;b&apos;/metrics"' in daemon.get("/").text


def test_exemplar_url_that_cannot_fit_is_announced(start_daemon):
    daemon = start_daemon(BARE, f"--web.external-url=http://127.0.0.1/{'x' * 60}")
    assert "exemplars will have no profile_url" in daemon.log


def test_healthy_comes_before_ready(tmp_path):
    flags = [*only_plugins(tmp_path, "hang_open"), "--collector.timeout=5m"]
    daemon = Daemon(flags, tmp_path / "log")
    try:
        wait_for(lambda: http.answers(daemon.port, "/-/healthy"), "the daemon to be up")
        assert daemon.get("/-/ready").status == daemon.get("/metrics").status == 503
    finally:
        daemon.kill()


def test_signals(start_daemon):
    daemon = start_daemon(BARE)
    daemon.process.send_signal(signal.SIGPIPE)
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "ignoring SIGHUP" in daemon.log, "SIGHUP to be logged")
    daemon.get("/-/ready").ok()
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(60) == 0
    assert "stopping on SIGINT" in daemon.log


def test_process_metrics_and_descriptor_limit(start_daemon):
    began = time.time()
    daemon = start_daemon(
        BARE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1000))
    )
    metrics = daemon.metrics()
    assert metrics.value("process_max_fds") == 1000
    assert began - 0.01 <= metrics.value("process_start_time_seconds") <= time.time()
    descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    assert metrics.value("process_open_fds") == pytest.approx(descriptors, abs=3)
    assert 2**20 < metrics.value("process_resident_memory_bytes") < 2**30
    assert 0 < metrics.value("process_cpu_seconds_total") < 30


def test_live_profiles_do_not_starve_a_scrape_or_the_stop(watch):
    daemon = watch()
    with ExitStack() as connections:
        address = ("127.0.0.1", daemon.port)
        lives = [connections.enter_context(socket.create_connection(address)) for _ in range(200)]
        for live in lives:
            live.sendall(b"GET /profile?seconds=120 HTTP/1.1\r\nHost: x\r\n\r\n")
        assert daemon.metrics().value("cpulens_build_info") == 1
        daemon.get("/-/ready").ok()
        answered, _, _ = select.select(lives, [], [], 60)
        assert len(answered) < len(lives)
        refusal = HTTPResponse(answered[0])
        refusal.begin()
        assert refusal.status == 429 and b"16 requests with seconds=" in refusal.read()
        daemon.stop()


def test_without_privileges_the_file_collectors_serve(watch):
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        nobody = dict(
            program=shutil.copy(CPULENS, public), user=65534, group=65534, extra_groups=[]
        )
        daemon = watch(**nobody)
        daemon.metrics()
        metrics = daemon.metrics()
        daemon.stop()
        doctor = cpulens("doctor", "--target.cgroup=/nonexistent", "--storage.path=/", **nobody)

    assert metrics.select("cpulens_cpu_seconds_total")
    assert metrics.select("cpulens_cgroup_cpu_usage_seconds_total")
    assert {series.value for series in metrics.select("cpulens_collector_success")} == {1}
    for name in ("offcpu", "profiler"):
        assert metrics.value("cpulens_collector_supported", collector=name) == 0
        assert daemon.log.count(f"collector {name} is off") == 1
        assert f"not working  collector {name}" in doctor.stdout
    assert "CAP_BPF" in daemon.log
    assert doctor.returncode == 0, doctor
    assert "cannot write to / (Permission denied)" in doctor.stdout
