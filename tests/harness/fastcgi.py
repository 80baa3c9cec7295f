"""A FastCGI client. As `fastcgi.py PORT PER_SECOND SCRIPT QUERY...` it is a steady load."""

import itertools
import random
import socket
import struct
import sys
import time

BEGIN_REQUEST, END_REQUEST, PARAMS, STDIN, STDOUT = 1, 3, 4, 5, 6
RESPONDER, KEEP_CONNECTION = 1, 1
HEADER = struct.Struct(">BBHHBx")


def record(kind, content=b""):
    return HEADER.pack(1, kind, 1, len(content), 0) + content


class Connection:
    """It stays open between requests, as with nginx's `fastcgi_keep_conn`."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), 30)
        self.replies = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.replies.close()
        self.socket.close()

    def send(self, script, query):
        """Returns an iterator over the pieces of the reply's body."""
        params = {"SCRIPT_FILENAME": str(script), "QUERY_STRING": query, "REQUEST_METHOD": "GET"}
        pairs = b""
        for name, value in ((name.encode(), value.encode()) for name, value in params.items()):
            pairs += struct.pack(">BI", len(name), len(value) | 1 << 31) + name + value
        begin = record(BEGIN_REQUEST, struct.pack(">HB5x", RESPONDER, KEEP_CONNECTION))
        self.socket.sendall(begin + record(PARAMS, pairs) + record(PARAMS) + record(STDIN))
        return self.pieces()

    def pieces(self):
        while True:
            _, kind, _, size, padding = HEADER.unpack(self.replies.read(HEADER.size))
            content = self.replies.read(size + padding)[:size].decode()
            if kind == END_REQUEST:
                return
            assert kind == STDOUT, content
            if body := content.split("\r\n\r\n")[-1]:
                yield body

    def get(self, script, query):
        return "".join(self.send(script, query))


def load(port, rate, script, *queries):
    chance = random.Random(port)
    for query in itertools.cycle(queries):
        time.sleep(chance.expovariate(float(rate)))
        with Connection(int(port)) as connection:
            connection.get(script, query)


if __name__ == "__main__":
    load(*sys.argv[1:])
