"""PostgreSQL, Redis and nginx as Debian ships them, and their incidents."""

import socket
import subprocess
from pathlib import Path

from harness.programs import nginx_server, postgres_server, postgres_tools, redis_server
from incidents.parts import TIMEOUT, Incident, LineService, Service, Truth, python

# The backend's own clock, from the arrival of the statement to its result.
TIMES = (
    "pg_backend_pid(), extract(epoch FROM statement_timestamp()),"
    " extract(epoch FROM clock_timestamp())"
)


class Session:
    """One psql, with its connection."""

    def __init__(self, host, connection):
        command = [postgres_tools() / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *connection]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.psql = host.spawn(host.clients, *command, **pipes)
        self.run("SET statement_timeout = '30s'")

    def send(self, statements):
        self.psql.stdin.write(f"{statements};\n")

    def row(self):
        return self.psql.stdout.readline().strip().split("|")

    def run(self, statements):
        self.send(f"{statements}; SELECT 'done'")
        assert self.row() == ["done"], statements


def behind_transaction(holding, waiting):
    """Plants a statement that waits for a transaction which its client has left open."""

    def plant(postgres, seconds):
        with postgres.host.services["billing"].holding(holding, seconds) as client:
            postgres.victim.send(waiting)
            pid, start, end = postgres.victim.row()
        return Truth(int(pid), float(start), float(end), client)

    return plant


class Postgres(Service):
    name = "postgres"
    # A backend reads its next command, or one of the server's other processes naps.
    idle = r"secure_read|^(?!.*(PostgresMain|ProcSleep)).*(WaitLatch|select|pg_usleep)"
    incidents = (
        Incident(
            "PostgreSQL row lock",
            behind_transaction(
                "charge",
                f"UPDATE stock SET units = units - 1 RETURNING {TIMES}",
            ),
            "lock",
            "XactLockTableWait",
            "row lock",
            culprit="call_the_bank",
            # After deadlock_timeout, which is 1 s, the backend wakes to check and then waits on.
            lengths=(0.35, 1.5, 0.28, 0.7),
        ),
        Incident(
            "PostgreSQL table lock",
            behind_transaction("reprice", f"SELECT {TIMES} FROM rates"),
            "lock",
            "LockRelationOid",
            "table lock",
            culprit="call_the_bank",
        ),
    )

    def start(self):
        connection = postgres_server(self.cgroup, self.host.folder(self.name))
        self.victim, *_idle = [Session(self.host, connection) for _ in range(7)]
        self.victim.run("CREATE TABLE stock AS SELECT 0 units; CREATE TABLE rates AS SELECT 1 rate")
        load = ("--client=4", "--rate=20", "--time=86400", *connection)
        self.host.spawn(self.host.clients, postgres_tools() / "pgbench", *load)


class Billing(LineService):
    name = "billing"
    idle = r"\baccept4?\b"

    def start(self):
        self.listen(python("billing.py"), f"host={self.host.directory / 'postgres'} user=postgres")


class Redis(Service):
    name = "redis"
    idle = r"epoll_p?wait|pthread_cond_"
    KEYS_SECONDS, BATCH = 0.3, 100_000

    def start(self):
        self.port = redis_server(self.cgroup, self.host.folder(self.name))
        self.pid = self.cgroup.processes[0].pid
        self.keys = 0
        self.fill(5 * self.BATCH)
        while self.cpu_seconds_of_keys() < self.KEYS_SECONDS:
            self.fill(self.keys // 3)
        self.host.load(self.port, 100, "keep-alive", "GET session:7", "INCR visits")

    def fill(self, more):
        script = "for n = ARGV[1], ARGV[2] do redis.call('SET', 'session:' .. n, n) end"
        for first in range(self.keys, self.keys + more, self.BATCH):
            self.keys = first + self.BATCH
            self.ask(f'EVAL "{script}" 0 {first} {self.keys}')

    def cpu_seconds_of_keys(self):
        """By CPU time, so that a busy machine does not make the database look large enough."""
        schedstat = Path(f"/proc/{self.pid}/schedstat")
        before = int(schedstat.read_text().split()[0])
        self.ask("KEYS *")
        return (int(schedstat.read_text().split()[0]) - before) / 1e9

    def ask(self, *commands):
        """Sends them in one write, so that Redis runs them in one turn. Returns the raw replies."""
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as connection:
            connection.sendall("\r\n".join([*commands, "QUIT", ""]).encode())
            return connection.makefile("rb").read()

    def list_keys(self, _seconds):
        """The size of the database decides the length."""
        replies = self.ask("TIME", "KEYS *", "TIME")
        first, last = replies[:100].split()[:5], replies[-100:].split()[-6:-1]
        return Truth(self.pid, *(int(reply[2]) + int(reply[4]) / 1e6 for reply in (first, last)))

    incidents = (Incident("Redis KEYS *", list_keys, "busy", "keysCommand", burns_cpu=True),)


class Sessions(Service):
    """A second Redis, behind Basket."""

    name = "sessions"
    idle = Redis.idle

    def start(self):
        self.port = redis_server(self.cgroup, self.host.folder(self.name))
        self.host.load(self.port, 20, "keep-alive", "INCR visits")


class Nginx(Service):
    name = "nginx"
    idle = r"epoll_p?wait|sigsuspend"

    def start(self):
        basket = f"http://127.0.0.1:{self.host.services['basket'].port}"
        proxy = f"location /basket/ {{ proxy_pass {basket}; }}"
        self.port = nginx_server(self.cgroup, self.host.folder(self.name), proxy)
        request = "GET / HTTP/1.0\r\nAccept-Encoding: gzip\r\n"
        self.host.load(self.port, 40, "reconnect", request)
        for per_second in (4, 7):
            self.host.load(self.port, per_second, "reconnect", "GET /basket/0 HTTP/1.0\r\n")
