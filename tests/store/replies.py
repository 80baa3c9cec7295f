"""Replies of a daemon about a stored history, in a form that two releases can be compared in."""

import gzip
import json
import lzma
import re
from pathlib import Path

RELEASES = Path(__file__).parent / "releases"
HEADERS = "Content-Type", "X-Profile-"

# The fields that replies have gained since the first release.
NEW_FIELDS = {
    "/api/v1/stalls": rb',"cause":\[.*?\](?=})',
    "/api/v1/graph": rb',"stall":{.*?}(?=,"functions":)',
    "/api/v1/labels": rb',"(namespace|pod|container)":""',
    "/api/v1/alerts": rb',"explain":"[^"]*"',
}
SVG_CHANGES = rb'; change [^)]*|<text [^>]*text-anchor="end">[^<]*</text>'


def comparable(daemon, path):
    reply = daemon.get(path)
    body = gzip.decompress(reply.body) if reply.body.startswith(b"\x1f\x8b") else reply.body
    if path.startswith("/api/v1/timeline"):
        body = json.dumps({**json.loads(body), "now": None}).encode()
    if new := NEW_FIELDS.get(path.split("?")[0]):
        body = re.sub(new, b"", body)
    if path.endswith("format=svg"):
        body = re.sub(SVG_CHANGES, b"", body)
    headers = {name: value for name, value in reply.headers.items() if name.startswith(HEADERS)}
    return {"status": reply.status, "headers": headers, "body": body.decode("latin-1")}


def without_later_changes(reply):
    """A file's name now has its host and time, and the SVG shortens a name that does not fit."""
    headers = {name: value for name, value in reply["headers"].items() if name.startswith(HEADERS)}
    body = re.sub(r'(<text x="3" y="13">)[^<]*', r"\1", reply["body"])
    return {**reply, "headers": headers, "body": body}


def shares(table):
    """A comparison's notes and totals, and the four shares of each of its functions."""
    row = r"^ *(\S+)% +(\S+)% +\S+ +(\S+)% +(\S+)% +\S+ +(.+)$"
    notes = table.split(" in the base.\n")[0]
    return notes, {name: found for *found, name in re.findall(row, table, re.M)}


def load(release):
    return json.loads(lzma.decompress((release / "replies.json.xz").read_bytes()))


def save(release, replies):
    (release / "replies.json.xz").write_bytes(lzma.compress(json.dumps(replies).encode()))
