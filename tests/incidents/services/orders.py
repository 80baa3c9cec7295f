"""A threaded order service: orders.py PORT UPSTREAM_PORT.

A connection carries one request, and goes to a pool. The reply says when it began and ended, and
which thread held it up.

  add ITEM      changes the cart, under its lock
  save MS       holds that lock for that long, and says "started" and its tid once it has it
  ship MS       asks the upstream, which takes that long
  invoice MS    renders beside one C call of about that length, and reports its longest pause
"""

import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

cart, cart_lock = Counter(), threading.Lock()
local = threading.local()
background = ThreadPoolExecutor(1)


def add_to_cart(client, item):
    with cart_lock:
        cart[item % 1024] += 1


def upload_cart(ms):
    time.sleep(ms / 1000)


def save_cart(client, ms):
    with cart_lock:
        client.sendall(b"started %d\n" % threading.get_native_id())
        upload_cart(ms)
        cart.clear()


def ask_carrier(client, ms):
    if not hasattr(local, "upstream"):
        local.upstream = socket.create_connection(("127.0.0.1", int(sys.argv[2])), timeout=30)
    start = time.time()
    local.upstream.sendall(b"%d\n" % ms)
    upstream = int(local.upstream.recv(64))
    return start, time.time(), upstream


def scan_entries(entries):
    """Unlike a call, an operator is followed by no check for threads that want the GIL."""
    return 0.5 in range(entries)


def audit(entries):
    """Returns the CPU time of one call that never releases the GIL."""
    start = time.thread_time()
    scan_entries(entries)
    return time.thread_time() - start


def render_invoice(client, ms):
    last = time.time()
    pause = (last, last)
    audited = background.submit(audit, int(ms / 1000 * ENTRIES_PER_SECOND))
    finished = False
    while not finished:
        finished = audited.done()
        now = time.time()
        if now - last > pause[1] - pause[0]:
            pause = (last, now)
        last = now
    return *pause, AUDITOR


COMMANDS = {"add": add_to_cart, "save": save_cart, "ship": ask_carrier, "invoice": render_invoice}
AUDITOR = background.submit(threading.get_native_id).result()
ENTRIES_PER_SECOND = 1e6 / min(background.submit(audit, 10**6).result() for _ in range(5))


def serve(client):
    with client, client.makefile() as lines:
        command, number = lines.readline().split()
        start = time.time()
        span = COMMANDS[command](client, int(number)) or (start, time.time(), 0)
        client.sendall(b"%f %f %d\n" % span)


with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    pool = ThreadPoolExecutor(8)
    while True:
        pool.submit(serve, listener.accept()[0])
