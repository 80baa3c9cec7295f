"""Starts programs as Debian ships them, each in `server`, with its load in `clients`."""

import shutil
import subprocess
from glob import glob
from pathlib import Path

from harness import http
from harness.waiting import free_port, wait_for

PYTHON_WORK = """
import json, re, zlib
while True:
    text = json.dumps([{"n": n, "square": str(n * n)} for n in range(2000)])
    sorted(json.loads(text), key=lambda row: row["square"])
    re.findall(r"\\d+", text)
    zlib.compress(text.encode())
"""
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def succeeds(*command):
    return subprocess.run([str(word) for word in command], **QUIET).returncode == 0


def redis_server(server, directory, *launcher):
    """Returns its port."""
    port = free_port()
    options = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", directory]
    server.spawn(*launcher, "redis-server", *options, **QUIET)
    wait_for(lambda: succeeds("redis-cli", "-p", port, "ping"), "redis")
    return port


def redis(server, clients, directory):
    port = redis_server(server, directory)
    work = ["-t", "set,get,lpush,sadd,zadd,lrange_100", "-P", 16, "-r", 10000, "-n", 200000]
    for _ in range(2):
        clients.spawn("redis-benchmark", "-p", port, *work, **QUIET)


def nginx_server(server, directory, locations=""):
    """Returns its port."""
    port = free_port()
    (directory / "index.html").write_text("".join(f"<p>{n}</p>" for n in range(500)))
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (directory / "nginx.conf").write_text(
        f"daemon off; pid {directory}/pid; error_log stderr; events {{}}"
        f"http {{ access_log off; gzip on; {''.join(f'{t}_temp_path {t};' for t in temporary)}"
        f"server {{ listen 127.0.0.1:{port}; root {directory}; {locations} }} }}"
    )
    server.spawn("/usr/sbin/nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr", **QUIET)
    wait_for(lambda: http.answers(port, "/"), "nginx")
    return port


def nginx(server, clients, directory):
    port = nginx_server(server, directory)
    for headers in ([], ["-H", "Accept-Encoding: gzip"]):
        clients.spawn("wrk", "-t1", "-c4", "-d60", *headers, f"http://127.0.0.1:{port}/", **QUIET)


def postgres_tools():
    return Path(max(glob("/usr/lib/postgresql/*/bin")))


def postgres_server(server, directory):
    """Returns the arguments that connect a client to it. It has pgbench's tables."""
    tools = postgres_tools()
    as_user = ("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups")
    data, connection = directory / "data", ("-h", directory, "-U", "postgres", "postgres")
    shutil.chown(directory, "postgres")
    assert succeeds(*as_user, tools / "initdb", "--no-sync", "--no-locale", "-A", "trust", data)
    # Its shared memory goes with the namespace and the directory, however it is ended.
    settings = ["-h", "", "-k", directory, "-F", "-c", "dynamic_shared_memory_type=mmap"]
    server.spawn("unshare", "--ipc", *as_user, tools / "postgres", "-D", data, *settings, **QUIET)
    wait_for(lambda: succeeds(tools / "pgbench", "-i", *connection), "postgres")
    return connection


def postgres(server, clients, directory):
    connection = postgres_server(server, directory)
    clients.spawn(postgres_tools() / "pgbench", "-c2", "-T60", *connection, **QUIET)


def program(*command):
    return lambda server, clients, directory: server.spawn(*command)
