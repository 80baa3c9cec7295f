"""Who may read profiles."""

import ctypes
import json
import os
import signal
import socket
import struct
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pytest

from clients import NOBODY, dial, get, over, refusal, routes
from harness import command
from harness.http import socket_of
from harness.paths import CPULENS, ROOT, WORKLOADS
from harness.waiting import free_port, wait_for
from secured import BARE, ask, basic, mutual_tls, tls, users

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users needs root")

ALICE, BOB = 61001, 61002
CLONE_NEWNET = 0x40000000
IPPROTO_MPTCP = 262
OPEN = {"/", "/metrics", "/-/healthy", "/-/ready"}


def alert(name):
    now = datetime.now(timezone.utc).isoformat()
    return json.dumps(
        {"alerts": [{"status": "firing", "labels": {"alertname": name}, "startsAt": now}]}
    )


def post(name):
    head = "POST /api/v1/alerts HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    body = alert(name)
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def alert_names(daemon):
    alerts = daemon.get("/api/v1/alerts").ok().json()["alerts"]
    return [kept["labels"]["alertname"] for kept in alerts]


def run_ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def new_network():
    """This thread, with the sockets and the processes that it makes, has a network of its own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            run_ip("link set lo up")
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


@pytest.fixture
def own_network():
    with new_network():
        yield


@pytest.fixture
def start_under(start_daemon, tmp_path):
    """Starts a daemon through a line of shell, which ends in a command that runs its arguments."""

    def start(line, *flags, **options):
        script = tmp_path / f"launch-{uuid.uuid4().hex[:8]}"
        script.write_text(f'#!/bin/sh\n{line} {CPULENS} "$@"\n')
        script.chmod(0o755)
        return start_daemon(BARE, *flags, program=script, **options)

    return start


@pytest.fixture(params=["sock_diag", "procfs"])
def everywhere(request, own_network, start_under):
    """A daemon that also listens on every address, at `any_port`. It may have no netlink."""
    port = free_port()
    line = "exec" if request.param == "sock_diag" else f"exec {WORKLOADS}/no_netlink"
    daemon = start_under(line, f"--web.listen-address=:{port}")
    daemon.any_port = port
    assert ("/proc/net/tcp" in daemon.log) == (request.param == "procfs")
    return daemon


@pytest.fixture
def start_with_users(start_under, tmp_path):
    """Starts a daemon whose /etc/group is tmp_path/group, and which knows alice and bob."""
    (tmp_path / "passwd").write_text(f"alice:x:{ALICE}:700::/:\nbob:x:{BOB}:701::/:\n")
    (tmp_path / "nsswitch.conf").write_text("passwd: files\ngroup: files\n")
    names = ("passwd", "group", "nsswitch.conf")
    mounts = " && ".join(f"mount --bind {tmp_path}/{name} /etc/{name}" for name in names)
    return lambda *flags: start_under(f"exec unshare -m sh -c '{mounts} && exec \"$@\"' -", *flags)


def test_every_route_but_four_is_closed_to_nobody(everywhere):
    assert {route.path for route in routes() if route.is_open} == OPEN
    assert {"/profile", "/ui", "/ui/main.js", "/api/v1/graph"} < {route.path for route in routes()}
    ways = [(everywhere.port, "127.0.0.1"), (everywhere.any_port, "127.0.0.1")]
    for port, host in [*ways, (everywhere.any_port, "::1")]:
        for route in routes():
            for method in route.methods:
                body = alert("from nobody") if method == "POST" else None
                reply = get(dial(NOBODY, port, host), route.path, method=method, body=body)
                assert reply.status == (200 if route.path in OPEN else 403), (route, method, host)
        get(dial(0, port, host)).ok()
    assert alert_names(everywhere) == []


def test_a_prefix_opens_nothing(start_daemon):
    daemon = start_daemon(BARE, "--web.external-url=http://proxy.example/db1")
    line = refusal(get(dial(NOBODY, daemon.port), "/db1/profile?type=alloc&seconds=1&pid=1"))
    assert "uid 65534" in line and "--web.allow-group (cpulens, adm, sudo, wheel)" in line
    get(dial(NOBODY, daemon.port), "/db1/metrics").ok()


@pytest.mark.guest
def test_root_and_nobody_on_this_kernel(start_daemon):
    daemon = start_daemon(BARE)
    get(dial(0, daemon.port)).ok()
    assert "uid 65534" in refusal(get(dial(NOBODY, daemon.port)))


def test_the_owner_is_found_however_a_local_client_connects(everywhere):
    run_ip("address add 192.0.2.1/24 dev lo", "address add fe80::1/64 dev lo nodad")
    port = everywhere.any_port

    def bound_to_the_device(uid):
        client = socket_of(uid)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        client.connect(("127.0.0.1", port))
        return client

    def link_local(uid):
        client = socket_of(uid, socket.AF_INET6)
        client.connect(("fe80::1", port, 0, socket.if_nametoindex("lo")))
        return client

    def multipath(uid):
        """Its TCP socket is one that the kernel makes."""
        has_it = Path("/proc/sys/net/mptcp").exists()
        client = socket_of(uid, protocol=IPPROTO_MPTCP if has_it else 0)
        client.connect(("127.0.0.1", port))
        return client

    for connect in (
        lambda uid: dial(uid, port, "127.9.8.7", source="127.200.0.1"),
        lambda uid: dial(uid, port, "::ffff:127.0.0.1"),
        lambda uid: dial(uid, everywhere.port, "::ffff:127.0.0.1"),
        lambda uid: dial(uid, port, "192.0.2.1"),
        bound_to_the_device,
        link_local,
        multipath,
    ):
        get(connect(0)).ok()
        assert "uid 65534" in refusal(get(connect(NOBODY)))


def test_a_client_that_stops_sending_is_still_known(everywhere):
    for uid in (0, NOBODY):
        with dial(uid, everywhere.port) as client:
            client.sendall(post(f"from {uid}"))
            client.shutdown(socket.SHUT_WR)
            client.recv(1)
    assert alert_names(everywhere) == ["from 0"]


@contextmanager
def stopped(daemon):
    """The daemon finds what happened meanwhile only when it is all over."""
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def wait_until_served(daemon):
    def unserved():
        tables = "".join(Path(f"/proc/thread-self/net/{t}").read_text() for t in ("tcp", "tcp6"))
        close_wait = "08"
        return any(line.split()[3] == close_wait for line in tables.splitlines())

    get(dial(0, daemon.any_port), "/-/ready").ok()
    wait_for(lambda: not unserved(), "the daemon to close what its clients closed")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_socket_that_closes_early_is_not_root(everywhere, host):
    def send_and_close(reset=False):
        with dial(NOBODY, everywhere.any_port, host) as client:
            client.sendall(post("from nobody"))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
            return client.getsockname()

    for _ in range(50):
        send_and_close()
    with stopped(everywhere):
        send_and_close()
        # Root takes over the ports of two that were reset: one to listen, and one to connect.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server(send_and_close(reset=True)[:2], family=family)
        successor = socket_of(0, family)
        successor.bind(send_and_close(reset=True))
        successor.connect((host, everywhere.any_port))
    with listener:
        get(successor).ok()
        wait_until_served(everywhere)
    assert alert_names(everywhere) == []


def test_other_hosts_need_a_trusted_network(own_network, start_daemon):
    here, ports = os.open("/proc/thread-self/ns/net", os.O_RDONLY), (free_port(), free_port())
    start_daemon(BARE, f"--web.listen-address=:{ports[0]}")
    networks = "--web.trusted-network=192.0.2.9/29, 2001:db8::/64"
    trusting = start_daemon(BARE, f"--web.listen-address=:{ports[1]}", networks)
    with new_network():
        run_ip(
            f"link add far type veth peer name near netns /proc/{os.getpid()}/fd/{here}",
            "link set far up",
            *(f"address add 192.0.2.{n}/24 dev far" for n in (7, 8, 15, 16)),
            "address add 2001:db8::2/64 dev far nodad",
        )
        sources = ["192.0.2.7", "192.0.2.8", "192.0.2.15", "192.0.2.16", "2001:db8::2"]
        families = {s: socket.AF_INET6 if ":" in s else socket.AF_INET for s in sources}
        spare = {s: [socket_of(0, families[s]) for _ in range(3)] for s in sources}
    os.close(here)
    run_ip(
        "link set near up",
        "address add 192.0.2.1/24 dev near",
        "address add 2001:db8::1/64 dev near nodad",
    )

    def from_afar(source, port, path="/api/v1/alerts"):
        client = spare[source].pop()
        client.bind((source, 0))
        client.connect(("2001:db8::1" if ":" in source else "192.0.2.1", port))
        return get(client, path, {"X-Forwarded-For": "192.0.2.9"})

    for source in sources:
        from_afar(source, ports[0], "/metrics").ok()
        line = refusal(from_afar(source, ports[0]))
        assert line.startswith(f"{source} may not") and "--web.trusted-network" in line
    assert [from_afar(s, ports[1]).status for s in sources] == [403, 200, 200, 403, 200]
    assert "anyone in 192.0.2.8/29, 2001:db8::/64 who can reach" in trusting.log


def test_groups_take_effect_at_once(start_with_users, tmp_path):
    groups = tmp_path / "group"
    groups.write_text("staff:x:700:\n")
    daemon = start_with_users()
    crowd = ",".join(f"user{n}" for n in range(20000))
    with over(dial(ALICE, daemon.port)) as alice:
        for text, status in (
            ("adm:x:4:bob\n", 403),
            ("adm:x:4:bob,alice\n", 200),
            ("adm:x:4:bob\n", 403),
            ("cpulens:x:700:\n", 200),
            (f"wheel:x:10:{crowd},alice\n", 200),
        ):
            groups.write_text(text)
            assert ask(alice, "/api/v1/alerts").status == status, text[:40]
    assert "has no group" not in daemon.log


@pytest.mark.parametrize(
    "flag,admitted", [("oncall", [ALICE]), ("702", [ALICE]), ("701, oncal", [BOB]), ("", [])]
)
def test_given_groups_replace_the_defaults(start_with_users, tmp_path, flag, admitted):
    (tmp_path / "group").write_text("oncall:x:702:alice\nadm:x:4:alice,bob\n")
    daemon = start_with_users(f"--web.allow-group={flag}")
    uids = (0, ALICE, BOB, NOBODY)
    assert [uid for uid in uids if get(dial(uid, daemon.port)).status == 200] == [0, *admitted]
    if flag.endswith("oncal"):
        wait_for(lambda: "this host has no group" in daemon.log, "the warning")


def test_a_user_database_that_hangs_holds_up_nothing_else(start_with_users, tmp_path):
    os.mkfifo(tmp_path / "group")
    daemon = start_with_users("--web.allow-group=oncall")
    clients = [dial(ALICE, daemon.port) for _ in range(140)]
    with ThreadPoolExecutor(len(clients)) as pool:
        replies = [pool.submit(get, client) for client in clients]
        wait_for(lambda: any(reply.done() for reply in replies), "the limit on those who wait")
        get(dial(ALICE, daemon.port), "/metrics").ok()
        get(dial(0, daemon.port)).ok()
        assert {reply.result().status for reply in replies} == {503}
    daemon.stop()


def test_the_daemons_user_and_the_one_who_ran_sudo(start_under):
    become = f"exec setpriv --reuid={BOB} --regid={BOB} --clear-groups"
    daemon = start_under(become, env={**os.environ, "SUDO_UID": str(ALICE)})
    statuses = [get(dial(uid, daemon.port)).status for uid in (0, ALICE, BOB, NOBODY)]
    assert statuses == [200, 200, 200, 403]
    assert f"uid {BOB}, which runs cpulens; uid {ALICE}, which ran sudo" in daemon.log


@pytest.mark.unsanitized("it adds nothing under the sanitizers")
def test_make_run_knows_who_ran_sudo():
    port = free_port()
    run = ["make", "run", f"ARGS={BARE} --storage.path= --web.listen-address=127.0.0.1:{port}"]
    options = dict(cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True)
    with subprocess.Popen(run, env={**os.environ, "SUDO_UID": str(ALICE)}, **options) as make:
        try:
            assert any(" is ready" in line for line in make.stderr)
            assert [get(dial(uid, port)).status for uid in (ALICE, BOB)] == [200, 403]
        finally:
            os.killpg(make.pid, signal.SIGTERM)


def test_users_that_a_namespace_does_not_map_are_not_the_daemons(start_under):
    daemon = start_under(f"exec unshare --map-user={NOBODY} --map-group={NOBODY}")
    assert "cannot tell which user" in refusal(get(dial(ALICE, daemon.port)))


def test_a_proxy_does_not_lend_its_user(start_daemon):
    daemon, trusting = start_daemon(BARE), start_daemon(BARE, "--web.trusted-network=127.0.0.2")
    for header in ("Forwarded", "X-Forwarded-For", "x-real-ip", "Via"):
        forwarded = {header: "127.0.0.1"}
        assert "a proxy's clients" in refusal(daemon.get("/profile", forwarded))
        daemon.get("/metrics", forwarded).ok()
        get(dial(NOBODY, trusting.port, source="127.0.0.2"), headers=forwarded).ok()
        refusal(get(dial(NOBODY, trusting.port), headers={header: "127.0.0.2"}))


@pytest.mark.parametrize("abstract,status", [(False, 200), (True, 403)])
def test_a_unix_socket_is_guarded_by_its_mode_if_it_has_one(tmp_path, abstract, status):
    address = "\0" * abstract + f"{tmp_path}/s"
    activate = ["systemd-socket-activate", "-l", address.replace("\0", "@")]
    daemon = [CPULENS, BARE, "--storage.path=", "--web.systemd-socket"]

    def connect(uid):
        """The effective user is the peer, while root's right to files stays."""
        client = socket.socket(socket.AF_UNIX)
        os.seteuid(uid)
        try:
            ctypes.CDLL(None).setfsuid(0)
            client.connect(address)
        finally:
            os.seteuid(0)
        return client

    with subprocess.Popen([*activate, *daemon], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Listening" in process.stderr.readline()
            wait_for(lambda: get(connect(0)).status == 200, "the daemon to be ready")
            assert get(connect(NOBODY)).status == status
        finally:
            process.terminate()
        assert process.wait() == 0, process.stderr.read()


def test_a_password_lets_anyone_in_by_any_name_and_is_asked_of_root(serve):
    daemon = serve(users(alice="secret"))
    headers = {**basic("alice", "secret"), "Host": "db1.example", "X-Forwarded-For": "192.0.2.1"}
    get(dial(NOBODY, daemon.port), headers=headers).ok()
    assert {daemon.get(route.path).status for route in routes()} == {401}


@pytest.mark.parametrize(
    "settings,certificate,status",
    [
        (mutual_tls(), "client", 200),
        (mutual_tls("VerifyClientCertIfGiven"), "client", 200),
        (mutual_tls("VerifyClientCertIfGiven"), None, 403),
        (tls(client_auth_type="RequireAnyClientCert"), "stranger", 403),
        (tls(), None, 403),
    ],
)
def test_only_a_verified_certificate_lets_nobody_in(serve, settings, certificate, status):
    daemon = serve(settings)
    for uid, expected in ((NOBODY, status), (0, 200)):
        raw = dial(uid, daemon.port)
        client = daemon.client(certificate).wrap_socket(raw, server_hostname="127.0.0.1")
        assert get(client, headers={"Host": "db1.example"}).status == expected


def test_pprof_shows_the_refusal(start_daemon, tmp_path):
    daemon = start_daemon(BARE)
    tool = subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()
    as_nobody = ["setpriv", f"--reuid={NOBODY}", tool, "-top", f"{daemon.url}/profile"]
    result = subprocess.run(as_nobody, capture_output=True, text=True, env={"HOME": str(tmp_path)})
    assert "403 Forbidden - uid 65534 may not read profiles: use sudo" in result.stderr


@pytest.mark.parametrize(
    "flag,message",
    [
        ("--web.allow-group=root,nonesuch", 'this host has no group "nonesuch"'),
        ("--web.trusted-network=10.0.0/8", "is not a network such as 10.0.0.0/8"),
        ("--web.trusted-network=db1.example", "is not a network such as 10.0.0.0/8"),
        ("--web.trusted-network=10.0.0.0/33", "needs a prefix length from 0 to 32"),
        ("--web.trusted-network=10.0.0.0/255.0.0.0", "needs a prefix length from 0 to 32"),
        ("--web.trusted-network=fd00::/", "needs a prefix length from 0 to 128"),
        ("--web.allow-host=*", "is not a name such as db1.example.com"),
    ],
)
def test_bad_values(flag, message):
    assert message in command.refusal(flag)


def test_the_doctor_says_who_may_read(tmp_path):
    def verdict(*flags):
        return command.cpulens("doctor", BARE, *flags, env={}).stdout.splitlines()[0]

    networks = "--web.trusted-network=[::1],10.1.2.3/8,::ffff:192.0.2.0/120"
    assert verdict(networks) == (
        "working      access to profiles: root; local members of cpulens, adm, sudo, wheel; "
        "anyone in ::1/128, 10.0.0.0/8, 192.0.2.0/24"
    )
    file = tmp_path / "config.json"
    for groups, readers in (([], "root"), ([4, " root "], "root; local members of 4, root")):
        file.write_text(json.dumps({"web": {"allow-group": groups}}))
        assert verdict(f"--config.file={file}").endswith(f": {readers}")
    assert verdict("--web.allow-group=nonesuch").startswith("not working  access to profiles")
