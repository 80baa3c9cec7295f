"""--web.config.file: what it enforces, what it refuses, and its renewal."""

import os
import re
import select
import shutil
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import http
from harness.command import cpulens, refusal
from harness.prometheus import Prometheus
from harness.waiting import free_port
from secured import BARE, ask, basic, bcrypt, issue, mutual_tls, tls, users

HASH = bcrypt("secret")
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
VERIFY = "  client_auth_type: RequireAndVerifyClientCert\n"
ALICE = basic("alice", "secret")


@pytest.mark.parametrize(
    "text,message",
    [
        ("rate_limit:\n  burst: 1", "1: rate_limit: cpulens enforces no such key"),
        ("basic_auth_user: {}", "1: basic_auth_user: .* the nearest is basic_auth_users"),
        (TLS + "  client_cas: ca.crt", "4: client_cas: cpulens enforces no such key"),
        (TLS + TLS, "4: tls_server_config: duplicate key"),
        ("a: b\n\tc: d", "2: malformed YAML"),
        ("{}\n---\n" + TLS, "3: a second document"),
        ("a:\n\tc: d", "2: malformed YAML: .* such as a tab"),
        ("basic_auth_users:\n  a:\u00a0b", "1: basic_auth_users: has a no-break space"),
        ("- a", "1: must hold lines of the form key: value"),
        ("tls_server_config:\n  cert_file: server.crt", "1: .*key_file is missing"),
        ("tls_server_config:\n  min_version: TLS13", "1: .*cert_file is missing"),
        (TLS.replace("server.key", "next.key"), "1: .*do not match"),
        (TLS.replace("server.crt", "server.key"), "1: .*are not a certificate and its plain key"),
        (TLS.replace("server.key", "gone"), "3: key_file: cannot read .*/web/gone: No such file"),
        (TLS.replace("server.key", "fifo"), "3: key_file: .*not a regular file"),
        (TLS.replace("server.key", "huge"), "3: key_file: .*larger than the limit of 1MB"),
        (TLS + "  key: x", "3: key_file: cannot stand beside key"),
        (TLS + "  client_ca_file: ca.crt", "4: client_ca_file: has no effect without"),
        (TLS + VERIFY, "4: client_auth_type: needs client_ca_file"),
        (TLS + VERIFY + "  client_ca_file: ca.key", "5: client_ca_file: holds no certificate"),
        (TLS + "  client_auth_type: Yes", '4: client_auth_type: "Yes" is not one of NoClientCert'),
        (TLS + "  client_allowed_sans: [a]", "4: client_allowed_sans: needs client_auth_type"),
        (TLS + "  max_version: TLS11", "4: max_version: is below min_version, TLS12"),
        (TLS + "  curve_preferences: X25519", "4: curve_preferences: must be a list"),
        (TLS + "  cipher_suites: [TLS_RSA_WITH_RC4_128_SHA]", '4: .*RC4_128_SHA" is not one of'),
        (TLS + "  cipher_suites: [TLS_AES_128_GCM_SHA256]", "4: .*none is a TLS_ECDHE_ECDSA"),
        ("http_server_config:\n  http2: true", "2: http2: cpulens serves only HTTP/1.1"),
        ("http_server_config:\n  headers: {Server: x}", "2: Server: cpulens enforces no such"),
        ("http_server_config:\n  headers: {X-Frame-Options: x}", "2: .*not one of deny"),
        ("basic_auth_users:\n  bob: hunter2", "2: bob: is not a bcrypt hash(?!.*hunter2)"),
        ("basic_auth_users:\n  bob:", "2: bob: is not a bcrypt hash"),
        (f"basic_auth_users:\n  bob: {HASH[:-1]}", "2: bob: is not a bcrypt hash"),
        (f"basic_auth_users:\n  bob: {HASH.replace('04', '17', 1)}", "2: .*the limit is 16"),
        (f"basic_auth_users:\n  'a:b': {HASH}", "2: a:b: .*no colon"),
    ],
    ids=lambda text: text[-30:],
)
def test_bad_file(certificates, text, message):
    os.mkfifo(certificates / "fifo")
    (certificates / "huge").write_bytes(bytes(2**20 + 1))
    path = certificates / "web.yml"
    path.write_text(text)
    assert re.match(f"{path}:{message}", refusal("--web.config.file", path))


def test_files_as_people_save_them(certificates):
    full = f"# ours\n{TLS}http_server_config:\n  http2: no\nbasic_auth_users:\n  zoë: {HASH}\n"
    windows = full.replace("\n", "\r\n")
    empty = (b"", b"---\n", b"tls_server_config:\nbasic_auth_users: ~\n")
    for content in (*empty, windows.encode("utf-8-sig"), windows.encode("utf-16")):
        (certificates / "web.yml").write_bytes(content)
        result = cpulens("--config.check", "--web.config.file=web.yml", cwd=certificates)
        assert result.returncode == 0, (content, result)


def test_every_route_needs_the_password(serve):
    headers = {"http_server_config": {"headers": {"X-Frame-Options": "deny"}}}
    daemon = serve({**users(alice="secret", zoë="pä:ss"), **headers})
    routes = re.findall(r'href="\.([^"]+)"', daemon.get("/", ALICE).ok().text)
    assert {"/metrics", "/profile", "/ui", "/-/healthy", "/-/ready"} <= set(routes)
    for path in ("/", "/debug/pprof/profile", "/nothing", *routes):
        reply = daemon.get(path)
        assert (reply.status, reply.headers["X-Frame-Options"]) == (401, "deny"), path
        assert reply.headers["WWW-Authenticate"].startswith("Basic ")
    assert http.request(daemon.port, "/api/v1/alerts", body="{}").status == 401

    daemon.get("/metrics", basic("zoë", "pä:ss")).ok()
    wrong = [("alice", ""), ("alice", "pä:ss"), ("alice", "secret\0x"), ("alice", "x" * 999)]
    # An unknown name is checked against some user's hash, which must not let it in.
    wrong += [(name, word) for name in ("", "Alice", "bob") for word in ("secret", "pä:ss")]
    for credentials in wrong * 2:
        assert daemon.get("/metrics", basic(*credentials)).status == 401, credentials
    for header in ("Basic", "Basic !", "Basic YWxpY2U=", "Bearer x"):
        assert daemon.get("/metrics", {"Authorization": header}).status == 401


def test_unknown_names_cost_as_much_and_verdicts_are_remembered(serve):
    daemon = serve(users(cost=11, alice="secret"))

    def ticks(*credentials):
        def used():
            fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()
            return int(fields[13]) + int(fields[14])

        before = used()
        reply = daemon.get("/-/healthy", basic(*credentials))
        assert reply.status == (200 if credentials == ("alice", "secret") else 401)
        return used() - before

    attempts = [("alice", "secret"), ("alice", "wrong"), ("nobody", "wrong")]
    first = [ticks(*attempt) for attempt in attempts]
    again = [ticks(*attempt) for attempt in attempts]
    assert max(first) < 4 * min(first) and min(again) < min(first) / 2, (first, again)


def test_wrong_passwords_do_not_starve_a_scrape(serve):
    daemon = serve(users(cost=10, alice="secret", bob="secret"))
    daemon.get("/metrics", ALICE).ok()
    with ExitStack() as held:
        guessers = [held.enter_context(daemon.connect()) for _ in range(200)]
        for i, guesser in enumerate(guessers):
            guesser.request("GET", "/metrics", headers=basic("alice", i))
        daemon.get("/metrics", ALICE).ok()
        daemon.get("/metrics", basic("bob", "secret"), source="127.0.0.2").ok()

        answered, _, _ = select.select([guesser.sock for guesser in guessers], [], [], 0)
        assert len(answered) < len(guessers)
        replies = (guesser.getresponse() for guesser in reversed(guessers))
        refused = next(reply for reply in replies if reply.status != 401)
        assert refused.status == 429 and b"64 passwords are waiting" in refused.read()


@pytest.mark.parametrize(
    "settings,admitted",
    [
        (tls(client_auth_type="RequestClientCert"), "- client colleague stranger not-a-client"),
        (tls(client_auth_type="RequireAnyClientCert"), "client colleague stranger not-a-client"),
        (mutual_tls("VerifyClientCertIfGiven"), "- client colleague"),
        (mutual_tls(), "client colleague"),
        (mutual_tls(client_allowed_sans=["prometheus"]), "client"),
        (mutual_tls(client_allowed_sans=["x", "127.0.0.9"]), "client"),
    ],
)
def test_client_certificates(serve, settings, admitted):
    daemon = serve(settings)
    for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
        for name in ("-", "client", "colleague", "stranger", "not-a-client"):
            context = daemon.client(name.strip("-"))
            context.maximum_version = version
            assert daemon.admits(context) == (name in admitted.split()), (name, version)


def test_versions_suites_and_curves(serve, certificates):
    issue(certificates, "rsa", "subjectAltName=IP:127.0.0.1", by="ca", key="rsa:2048")
    suites = ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"]
    in_place = {
        "cert": (certificates / "rsa.crt").read_text(),
        "key": (certificates / "rsa.key").read_text(),
    }
    daemon = serve({"tls_server_config": dict(in_place, max_version="TLS12", cipher_suites=suites)})
    with daemon.open() as connection:
        assert connection.cipher()[:2] == ("ECDHE-RSA-AES128-GCM-SHA256", "TLSv1.2")

    daemon.configure(tls(min_version="TLS13", curve_preferences=["CurveP384"]))
    old, other_curve = daemon.client(), daemon.client()
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    other_curve.set_ecdh_curve("prime256v1")
    assert [daemon.admits(c) for c in (daemon.client(), old, other_curve)] == [True, False, False]
    assert not http.answers(daemon.port, "/-/healthy")


def test_certificate_is_renewed_and_half_a_pair_is_not(serve, certificates):
    daemon = serve(tls())

    def shown():
        with daemon.open() as connection:
            return connection.getpeercert()["subject"][0][0][1]

    with daemon.connect() as earlier:
        shutil.copy(certificates / "next.crt", certificates / "server.crt")
        assert [shown(), shown()] == ["server", "server"]
        assert daemon.log.count("keeping the last good web configuration") == 1
        (certificates / "next.key").rename(certificates / "server.key")
        assert shown() == "next"
        ask(earlier).ok()


def test_users_and_authorities_are_renewed_on_open_connections(serve):
    daemon = serve({**mutual_tls(), **users(alice="secret")})
    with daemon.connect(daemon.client("client")) as connection:
        ask(connection, headers=ALICE).ok()
        daemon.configure({**mutual_tls(), **users(alice="new")})
        assert ask(connection, headers=ALICE).status == 401
        ask(connection, headers=basic("alice", "new")).ok()

        daemon.configure({**mutual_tls(client_ca_file="other-ca.crt"), **users(alice="secret")})
        with pytest.raises((ssl.SSLError, ConnectionError)):
            ask(connection, headers=ALICE)
    daemon.get("/metrics", ALICE, daemon.client("stranger")).ok()


def test_a_broken_renewal_never_falls_open(serve):
    strict, alice = mutual_tls(client_allowed_sans=["prometheus"]), users(alice="secret")
    daemon = serve({**strict, **alice})
    changes = {
        "malformed YAML": lambda: daemon.file.write_text("{"),
        "only a restart can turn TLS off": lambda: daemon.file.write_text(""),
        "No such file": daemon.file.unlink,
        "remove the last user": lambda: daemon.configure(strict),
        "weaken client_auth_type": lambda: daemon.configure({**tls(), **alice}),
        "remove client_allowed_sans": lambda: daemon.configure({**mutual_tls(), **alice}),
    }
    for cause, change in changes.items():
        change()
        daemon.get("/metrics", ALICE, daemon.client("client")).ok()
        assert daemon.get("/metrics", context=daemon.client("client")).status == 401
        with pytest.raises((ssl.SSLError, ConnectionError)):
            daemon.get("/metrics", ALICE, daemon.client("colleague"))
        assert daemon.log.count(cause) == 1


@pytest.mark.parametrize(
    "host,settings,warned",
    [
        ("127.0.0.2", {}, False),
        ("", {}, True),
        ("0.0.0.0", mutual_tls("VerifyClientCertIfGiven"), True),
        ("", mutual_tls(), False),
        ("", users(alice="secret"), False),
    ],
)
def test_warning_beyond_loopback(serve, host, settings, warned):
    daemon = serve(settings, [BARE, f"--web.listen-address={host}:{free_port()}"])
    assert daemon.log.count("can read the metrics, which name") == warned
    assert "can read profiles" not in daemon.log


def test_curl(serve, certificates):
    daemon = serve({**mutual_tls(), **users(alice="secret")})
    command = "curl -fsS --noproxy * --cacert ca.crt --cert client.crt --key client.key".split()
    command += ["-u", "alice:secret", f"https://127.0.0.1:{daemon.port}/metrics"]
    assert b"cpulens_build_info" in subprocess.check_output(command, cwd=certificates)


@pytest.mark.unsanitized("other tests run the same code sooner")
def test_prometheus(serve, certificates):
    daemon = serve({**mutual_tls(), **users(alice="secret")})
    job = {
        "scheme": "https",
        "tls_config": {"ca_file": "ca.crt", "cert_file": "client.crt", "key_file": "client.key"},
        "basic_auth": {"username": "alice", "password": "secret"},
    }
    with Prometheus(certificates, daemon.port, job=job) as prometheus:
        prometheus.wait_scraped()
        assert prometheus.query("cpulens_build_info")
