"""The Collector's real OTLP receiver, and a gate before it that can fail in every way."""

import gzip
import json
import ssl
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from harness import http
from harness.paths import WORKLOADS
from harness.waiting import free_port, wait_for


class Receiver:
    def __init__(self, directory):
        self.port, self.path = free_port(), directory / "received.json"
        self.url = f"http://127.0.0.1:{self.port}"
        with open(self.path, "wb") as out:
            command = [WORKLOADS / "otel-receiver", f"127.0.0.1:{self.port}"]
            self.process = subprocess.Popen(command, stdout=out)

    def __enter__(self):
        def listens():
            try:
                return http.request(self.port, "/")
            except OSError:
                return None

        wait_for(listens, "the receiver")
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    def profiles(self, type="cpu"):
        lines = self.path.read_text().split("\n")[:-1]
        return [profile for profile in map(json.loads, lines) if profile["type"] == type]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        gate = self.server
        request = SimpleNamespace(
            time=time.monotonic(), headers=self.headers, size=len(gzip.decompress(body))
        )
        gate.requests.append(request)
        status, headers, reply = gate.answer(request) or self.pass_on(body)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def pass_on(self, body):
        request = urllib.request.Request(self.server.behind + self.path, body, dict(self.headers))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, {}, reply.read()

    def log_message(self, *_):
        pass


@contextmanager
def gate_before(receiver, certificate=None):
    """Set its `answer` to a function of a request that gives a reply, or None to pass it on."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as gate:
        gate.behind, gate.requests, gate.answer = receiver.url, [], lambda request: None
        gate.url = f"http{'s' if certificate else ''}://127.0.0.1:{gate.server_port}"
        gate.handle_error = lambda *_: None
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_cert_chain(certificate)
            gate.socket = context.wrap_socket(gate.socket, server_side=True)
        threading.Thread(target=gate.serve_forever, args=[0.05], daemon=True).start()
        yield gate
        gate.shutdown()
