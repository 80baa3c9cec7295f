"""A web service on a pool of threads, behind nginx: basket.py PORT REDIS_PORT.

GET /basket/MS runs a script in Redis that computes for that long. The body is Redis's own pid.
"""

import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

SCRIPT = (
    b"local function now() local t = redis.call('TIME') return t[1] * 1000 + t[2] / 1000 end"
    b" local stop = now() + ARGV[1] while now() < stop do for n = 1, 10000 do end end return 1"
)
local = threading.local()


def ask_redis(command):
    if not hasattr(local, "redis"):
        local.redis = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    local.redis.sendall(command + b"\r\n")
    return local.redis.recv(65536)


def serve(client):
    with client:
        if request := re.match(rb"GET /basket/(\d+)", client.recv(65536)):
            assert ask_redis(b'EVAL "%s" 0 %s' % (SCRIPT, request[1])) == b":1\r\n"
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(PID), PID))


PID = re.search(rb"process_id:(\d+)", ask_redis(b"INFO server"))[1]

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    pool = ThreadPoolExecutor(8)
    while True:
        pool.submit(serve, listener.accept()[0])
