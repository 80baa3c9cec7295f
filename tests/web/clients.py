"""Clients whose sockets belong to other users, and the daemon's own list of routes."""

import re
import socket
from collections import namedtuple
from contextlib import closing
from http.client import HTTPConnection

from harness.command import cpulens
from harness.http import socket_of
from secured import ask

NOBODY = 65534
Route = namedtuple("Route", "path methods is_open")


def routes():
    rows = re.findall(r"`(.+)` \| (.+) \| (\w+) \|", cpulens("reference", "routes").stdout)
    return [Route(path, methods.split(", "), access == "open") for path, methods, access in rows]


def dial(uid, port, host="127.0.0.1", source=None):
    client = socket_of(uid, socket.AF_INET6 if ":" in host else socket.AF_INET)
    if source:
        client.bind((source, 0))
    client.connect((host, port))
    return client


def over(client):
    """HTTP on a socket that is connected."""
    connection = HTTPConnection("localhost")
    connection.sock, connection.auto_open = client, False
    return closing(connection)


def get(client, path="/api/v1/alerts", headers=None, **more):
    with over(client) as connection:
        return ask(connection, path, headers, **more)


def refusal(reply):
    """The one line of a 403."""
    assert (reply.status, reply.text.count("\n")) == (403, 1), (reply.status, reply.body[:300])
    return reply.text
