"""A blocking client of nginx: storefront.py PORT NGINX_PORT. A connection carries one request.

  basket MS     gets /basket/MS. The reply says when that began and ended, and has its body.
"""

import socket
import sys
import time


def fetch_basket(ms):
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as nginx:
        nginx.sendall(b"GET /basket/%d HTTP/1.0\r\n\r\n" % ms)
        with nginx.makefile("rb") as reply:
            return int(reply.read().split()[-1])


with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as client, client.makefile() as lines:
            if line := lines.readline():
                start = time.time()
                body = fetch_basket(int(line.split()[1]))
                client.sendall(b"%f %f %d\n" % (start, time.time(), body))
