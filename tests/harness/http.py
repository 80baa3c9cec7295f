"""An HTTP client that goes straight to loopback and returns errors as replies."""

import http.client
import json
import os
import socket
from dataclasses import dataclass
from urllib.parse import urlencode

JSON = {"Content-Type": "application/json"}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def ok(self):
        assert self.status == 200, f"{self.status}: {self.body[:500]}"
        return self


def socket_of(uid, family=socket.AF_INET, protocol=0):
    """A socket belongs to the user who made it. Only root can call this."""
    os.seteuid(uid)
    try:
        made = socket.socket(family, socket.SOCK_STREAM, protocol)
    finally:
        os.seteuid(0)
    made.settimeout(60)
    return made


def request(port, path, params=None, headers=None, body=None, timeout=90, uid=None):
    """A GET, or a POST of JSON if there is a body. `from_` in params stands for `from`."""
    if params:
        path += "?" + urlencode({k.rstrip("_"): v for k, v in params.items()}, doseq=True)
    if body is not None:
        headers = {**JSON, **(headers or {})}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        if uid is not None:
            connection.sock = socket_of(uid)
            connection.sock.connect(("127.0.0.1", port))
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def answers(port, path):
    try:
        return request(port, path).status == 200
    except OSError:
        return False
