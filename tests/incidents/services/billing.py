"""A client that leaves its transactions open: billing.py PORT CONNECTION.

A connection carries one request. It says "started" and its tid once PostgreSQL has given it a lock.

  charge MS     updates a row, and sleeps for that long before it commits
  reprice MS    locks a table, and does the same
"""

import ctypes
import socket
import sys
import threading
import time

PGRES_COMMAND_OK = 1
STATEMENTS = {"charge": b"UPDATE stock SET units = units + 1", "reprice": b"LOCK TABLE rates"}

libpq = ctypes.CDLL("libpq.so.5")
libpq.PQconnectdb.restype = libpq.PQexec.restype = ctypes.c_void_p
database = ctypes.c_void_p(libpq.PQconnectdb(sys.argv[2].encode()))


def execute(statement):
    result = ctypes.c_void_p(libpq.PQexec(database, statement))
    assert libpq.PQresultStatus(result) == PGRES_COMMAND_OK, statement
    libpq.PQclear(result)


def call_the_bank(ms):
    time.sleep(ms / 1000)


def serve(client, line):
    command, ms = line.split()
    execute(b"BEGIN")
    execute(STATEMENTS[command])
    client.sendall(b"started %d\n" % threading.get_native_id())
    call_the_bank(int(ms))
    execute(b"COMMIT")


with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as client, client.makefile() as lines:
            if line := lines.readline():
                serve(client, line)
