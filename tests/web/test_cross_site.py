"""What the headers of a browser's request may be. test_other_site.py has a real browser."""

import os
import uuid

import pytest

from clients import refusal, routes
from harness import http
from harness.paths import CPULENS
from secured import BARE, basic, users

ALERTS = "/api/v1/alerts"
BROWSER = {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64)", "Accept-Language": "en"}
NODE = {"User-Agent": "node", "Accept-Language": "*", "Sec-Fetch-Mode": "cors"}
RECORDINGS = (
    "/profile?seconds=0.1",
    "/profile?%73econds=0.1&hz=50",
    "/profile?type=alloc&seconds=0.1&pid=1",
    "/debug/pprof/profile",
    "/api/v1/graph?seconds=0.1",
    "/api/v1/labels?seconds=0.1",
)


def fetched(site, mode="navigate", dest="document"):
    return {**BROWSER, "Sec-Fetch-Site": site, "Sec-Fetch-Mode": mode, "Sec-Fetch-Dest": dest}


def test_hosts(start_daemon):
    names = "--web.allow-host=https://Alias.example:8443/ui, *.fleet.example"
    daemon = start_daemon(BARE, names, "--web.external-url=https://proxy.example/db1")
    for host in """localhost:8080 LOCALHOST. a.localhost 127.0.0.1:1 192.0.2.1 [::1]:9 db1:19747
    [fe80::1%25eth0]:9 proxy.example alias.example.:19747 db1.eu.fleet.example""".split():
        daemon.get(ALERTS, {"Host": host}).ok()
        daemon.get("/metrics", {"Host": host, **BROWSER}).ok()
    for host in """other.example other.example.:19747 127.0.0.1.other.example fleet.example
    localhost.other.example notfleet.example proxy.example.other.example 1.2.3.4.5""".split():
        assert "--web.allow-host" in refusal(daemon.get(ALERTS, {"Host": host}))
        for scraper in ({"User-Agent": "Prometheus/3.0.0"}, NODE):
            daemon.get("/metrics", {"Host": host, **scraper}).ok()
        for page in (BROWSER, {"User-Agent": "Prometheus/3.0.0", "Accept-Language": ""}):
            refusal(daemon.get("/metrics", {"Host": host, **page}))
    for route in routes():
        refusal(daemon.get(route.path, {"Host": "other.example", **BROWSER}))


@pytest.mark.skipif(os.geteuid() != 0, reason="naming the host needs root")
def test_the_hosts_own_names(start_daemon, tmp_path):
    (tmp_path / "hosts").write_text("127.0.1.1 db1.full.example db1\n")
    (tmp_path / "resolv.conf").write_text("search searched.example\n")
    (tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    files = ("hosts", "resolv.conf", "nsswitch.conf")
    steps = [f"mount --bind {tmp_path}/{name} /etc/{name}" for name in files]
    steps += ["echo db1 >/proc/sys/kernel/hostname", f'exec {CPULENS} "$@"']
    launcher = tmp_path / uuid.uuid4().hex
    launcher.write_text(f"#!/bin/sh\nexec unshare -mu sh -c '{' && '.join(steps)}' - \"$@\"\n")
    launcher.chmod(0o755)
    daemon = start_daemon(BARE, program=launcher)

    for host in ("db1.full.example:19747", "DB1.searched.example", "db1.local"):
        daemon.get(ALERTS, {"Host": host}).ok()
    for host in ("db1.other.example", "db2.searched.example", "db1.full.example.other.example"):
        refusal(daemon.get(ALERTS, {"Host": host}))


def test_a_post_needs_json_and_no_foreign_origin(start_daemon):
    daemon = start_daemon(BARE, "--web.external-url=https://Proxy.example:443/db1")

    def post(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return http.request(daemon.port, ALERTS, headers=headers, body='{"alerts": []}').status

    assert post(Content_Type="text/plain", Origin="http://other.example") == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", f"{daemon.url}.example"):
        assert post(Origin=origin) == 403
    for kind in ("text/plain", "", "multipart/form-data", "text/plain; a=application/json"):
        assert post(Content_Type=kind) == 415
    assert post(Content_Type="Application/JSON ; charset=utf-8") == 200
    assert post(Origin=daemon.url) == post(Origin="https://proxy.example") == 200


def test_another_site_may_only_link(start_daemon):
    daemon = start_daemon(BARE)
    for site in ("cross-site", "same-site"):
        for path in ("/", "/ui", "/metrics", ALERTS):
            reply = daemon.get(path, fetched(site)).ok()
            assert reply.headers.get_all("X-Frame-Options") == ["DENY"]
            assert reply.headers["Cross-Origin-Resource-Policy"] == "same-origin"
            refusal(daemon.get(path, fetched(site, "navigate", "iframe")))
            refusal(daemon.get(path, fetched(site, "no-cors", "script")))


def test_what_may_start_a_recording(start_daemon):
    daemon = start_daemon(BARE)

    def refused(path, headers):
        """This daemon records nothing, so a request that gets past the guard ends in 501."""
        status = daemon.get(path, headers).status
        assert status in (403, 501), (path, headers)
        return status == 403

    for path in RECORDINGS:
        for headers in (
            fetched("cross-site"),
            fetched("same-site"),
            {**fetched("none"), "Sec-Purpose": "prefetch"},
            BROWSER,
            {"Referer": "http://other.example/"},
        ):
            assert "press Record" in refusal(daemon.get(path, headers))
    for path in RECORDINGS[:3]:
        for headers in (
            {},
            NODE,
            fetched("same-origin"),
            {**BROWSER, "X-Cpulens-Request": "1"},
            {**BROWSER, "Referer": f"{daemon.url}/ui?a=b"},
        ):
            assert not refused(path, headers), (path, headers)
    assert [refused(path, fetched("none")) for path in RECORDINGS[:3]] == [False, True, True]


def test_a_password_does_not_let_another_site_in(serve):
    daemon = serve(users(alice="secret"))
    alice = basic("alice", "secret")
    refusal(daemon.get(RECORDINGS[0], {**alice, **fetched("cross-site")}))
    refusal(daemon.get(ALERTS, {**alice, "Origin": "http://other.example"}))
