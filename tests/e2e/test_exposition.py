"""The three formats, as promtool and a real Prometheus read them."""

import gzip
import math
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.plugins import only_plugins
from harness.prometheus import Prometheus

TEXT = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS = "application/openmetrics-text; version=1.0.0; charset=utf-8"
PROTOBUF = (
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
)
HOSTILE = 'a"b\\x2d\nc,d=} # {e'


@pytest.fixture
def daemon(tmp_path, start_daemon):
    return start_daemon(*only_plugins(tmp_path, "values", "buggy"))


@contextmanager
def proxy(daemon, accept=None):
    """Passes scrapes on, with another Accept if one is given, and notes the replies' types."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = daemon.get(self.path, {"Accept": accept or self.headers["Accept"]})
            server.types.add(reply.headers["Content-Type"])
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.types = set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_negotiation(daemon):
    for accept, expected in {
        "": TEXT,
        "*/*": TEXT,
        "text/html": TEXT,
        "application/openmetrics-text": OPENMETRICS,
        "application/openmetrics-text;q=0": TEXT,
        "application/openmetrics-text;version=2.0.0": TEXT,
        "application/openmetrics-text;q=0.3, text/plain;q=0.4": TEXT,
        'text/plain;q=0.1 , Application/OpenMetrics-Text; Version="1.0.0"': OPENMETRICS,
        "application/openmetrics-text;escaping=allow-utf-8;q=0.5,*/*;q=0.1": OPENMETRICS,
        f"{OPENMETRICS};q=0.5,{PROTOBUF};q=0.6": PROTOBUF,
        PROTOBUF.replace("delimited", "text"): TEXT,
        ";;,=,;q,;q=x": TEXT,
    }.items():
        reply = daemon.get("/metrics", {"Accept": accept}).ok()
        assert reply.headers["Content-Type"] == expected, accept


def test_gzip(daemon):
    reply = daemon.get("/metrics", {"Accept-Encoding": "br, gzip;q=0.5"})
    assert reply.headers["Content-Encoding"] == "gzip"
    assert b'values_things_total{key="ticks"} 5482.82\n' in gzip.decompress(reply.body)
    for refusing in ("gzip;q=0", "identity", "*, gzip;q=0"):
        plain = daemon.get("/metrics", {"Accept-Encoding": refusing}).ok()
        assert "Content-Encoding" not in plain.headers and "values_things_total" in plain.text


@pytest.mark.guest("arm64")
def test_gzip_on_each_architecture(start_daemon):
    """The compressor has different code for each."""
    daemon = start_daemon("--collector.disable-defaults", "--collector.cpu")
    reply = daemon.get("/metrics", {"Accept-Encoding": "gzip"}).ok()
    text = gzip.decompress(reply.body)
    assert b"cpulens_build_info" in text and len(reply.body) < len(text) / 2


def test_promtool_accepts_every_family(tmp_path, watch, cgroup):
    cgroup.set_quota(0.5)
    cgroup.spawn("sleep", 60)
    daemon = watch(*only_plugins(tmp_path, "values", "buggy")[1:])
    text = daemon.get("/metrics").ok().text
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (check.returncode, check.stderr) == (0, "")


def check_scalars(prometheus, job):
    found = prometheus.query(f'{{__name__=~"values_things_total|values_level", job="{job}"}}')
    values = {s.labels["key"]: s.value for s in found if s.labels["key"] not in ("runs", "windows")}
    assert values == {
        "ticks": 5482.82,
        HOSTILE: 1,
        "caf\N{REPLACEMENT CHARACTER}": 2,
        "third": -1 / 3,
        "huge": 1e300,
        "infinite": math.inf,
    }


def check_classic_histogram(prometheus, job):
    selector = f'{{job="{job}", key="waits"}}'
    counts = {s.labels["le"]: s.value for s in prometheus.query(f"values_seconds_bucket{selector}")}
    assert sorted(map(float, counts)) == [4.0**power for power in range(-8, 3)] + [math.inf]
    assert all(le == "+Inf" or le == repr(float(le)) for le in counts)
    assert [counts[le] for le in ("0.0625", "0.25", "1.0", "16.0", "+Inf")] == [1, 3, 6, 6, 7]
    assert prometheus.query(f"values_seconds_sum{selector}")[0].value == 100.5
    assert prometheus.query(f"values_seconds_count{selector}")[0].value == 7


def check_native_histogram(prometheus, job):
    found = {s.labels["key"]: s.value for s in prometheus.query(f'values_seconds{{job="{job}"}}')}
    assert found["none"]["count"] == "0"
    assert (found["waits"]["count"], found["waits"]["sum"]) == ("7", "100.5")
    buckets = [tuple(map(float, bucket[1:])) for bucket in found["waits"]["buckets"]]
    assert buckets[0][1:] == (2**-20, 1)
    assert buckets[1:] == [(0.125, 0.25, 2), (0.25, 0.5, 3), (64, 128, 1)]


@pytest.mark.long
def test_prometheus_reads_every_format(tmp_path, daemon):
    with (
        proxy(daemon, "text/plain") as text,
        proxy(daemon) as openmetrics,
        proxy(daemon) as protobuf,
        Prometheus(tmp_path, {"text": text.server_port, "om": openmetrics.server_port}) as classic,
        Prometheus(
            tmp_path, {"pb": protobuf.server_port, "gzip": daemon.port}, native_histograms=True
        ) as native,
    ):
        classic.wait_scraped()
        native.wait_scraped()
        assert (text.types, openmetrics.types, protobuf.types) == (
            {TEXT},
            {OPENMETRICS},
            {PROTOBUF},
        )
        for job in ("text", "om"):
            check_scalars(classic, job)
            check_classic_histogram(classic, job)
        for job in ("pb", "gzip"):
            check_scalars(native, job)
            check_native_histogram(native, job)
