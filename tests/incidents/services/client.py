"""A steady client: client.py PORT PER_SECOND keep-alive|reconnect REQUEST...

It sends the requests in turn, at random intervals. Each must have a reply that one read takes.
"""

import itertools
import random
import socket
import sys
import time

port, rate, mode, *requests = sys.argv[1:]
chance = random.Random(port)
server = None
for request in itertools.cycle(requests):
    time.sleep(chance.expovariate(float(rate)))
    server = server or socket.create_connection(("127.0.0.1", int(port)))
    server.sendall(request.encode() + b"\r\n")
    if not server.recv(65536):
        sys.exit(f"the server on port {port} did not answer {request!r}")
    if mode == "reconnect":
        server.close()
        server = None
