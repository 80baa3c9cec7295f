"""Pushing to the Collector's own receiver. OUTAGE_SECONDS lengthens the outage."""

import os
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from cluster.receivers import Receiver, gate_before
from cluster.spans import serve_until_seen, start
from harness.paths import CPULENS, WORKLOADS
from harness.waiting import wait_for

FAST = "--profile.frequency=199"
OUTAGE_SECONDS = int(os.environ.get("OUTAGE_SECONDS", 4))
SECRET = "s3cr3t-t0ken"


@pytest.fixture
def receiver(tmp_path):
    with Receiver(tmp_path) as running:
        yield running


@pytest.fixture
def gate(receiver):
    with gate_before(receiver) as running:
        yield running


def endpoint(server):
    return f"--export.otlp.endpoint={server.url}"


def windows(daemon, outcome):
    return daemon.metrics().total("cpulens_export_windows_total", outcome=outcome)


def pending(daemon):
    return daemon.metrics().total("cpulens_export_pending_windows")


def text_field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def folded(profiles, groups=lambda resource, sample: ()):
    """The folded format gives CPU time as a number of samples. Other types have a period of 1."""
    stacks = Counter()
    for profile in profiles:
        for sample in profile["samples"]:
            names = [line["function"] for line in reversed(sample["stack"])]
            value = sum(sample["values"]) / profile["period"]
            stacks[(*groups(profile["resource"], sample), *names)] += value
    return stacks


def plain(profile):
    """The folded format marks the kernel's frames."""
    stacks = Counter()
    for stack, value in profile.stacks.items():
        stacks[tuple(name.removesuffix("_[k]") for name in stack)] += value
    return stacks


def test_the_receiver_gets_what_profile_gives(node, watch, receiver):
    def groups(resource, sample):
        own = sample["attributes"]
        return (
            *(resource[f"k8s.{name}.name"] for name in ("namespace", "pod", "container")),
            resource["process.linux.cgroup"],
            resource["process.executable.name"],
            str(own["process.pid"]),
            own["thread.name"],
            own.get("cpulens.reason", "running"),
            sample["span_id"] or "[none]",
        )

    daemon = watch(node.flag, FAST, endpoint(receiver))
    pod = node.pod("shop", "cart-0")
    container = pod.container("app")
    process = start(container, "otel-traced")
    spans = serve_until_seen(daemon, process)
    process.kill()
    ended = time.time()
    sent = windows(daemon, "sent")
    wait_for(lambda: windows(daemon, "sent") > sent + 2 and not pending(daemon), "the last windows")

    keys = "namespace,pod,container,cgroup,comm,pid,thread,reason,span_id"
    for type in "cpu", "offcpu":
        expected = plain(daemon.folded(type=type, from_=0, to=ended + 60, group_by=keys))
        assert folded(receiver.profiles(type), groups) == expected != {}

    profile = next(p for p in receiver.profiles() if any(s["trace_id"] for s in p["samples"]))
    assert (profile["unit"], profile["period"]) == ("nanoseconds", 10**9 // 199)
    assert 0 < profile["end"] - profile["start"] <= 10**9 and profile["end"] % 10**9 == 0
    assert profile["resource"]["service.name"] == "app"
    assert profile["resource"]["host.name"] == os.uname().nodename
    assert profile["resource"]["k8s.pod.uid"] == pod.uid
    assert profile["resource"]["container.id"] in container.path
    samples = [sample for profile in receiver.profiles() for sample in profile["samples"]]
    sample = next(sample for sample in samples if sample["span_id"] == spans[0].span_id)
    assert sample["trace_id"] == spans[0].trace_id
    assert sample["attributes"]["process.context.label.span_name"] == spans[0].name
    line = next(line for line in sample["stack"] if line["function"] == "main.serve")
    assert line["file"].endswith("main.go") and line["line"] and line["mapping"].endswith("traced")


def resident_kb(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0])


def test_an_outage_and_a_restart_lose_and_repeat_nothing(cgroup, watch, receiver, gate, tmp_path):
    flags = FAST, endpoint(gate), f"--storage.path={tmp_path / 'history'}"
    spinner = cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(*flags)
    wait_for(lambda: windows(daemon, "sent") > 1, "the first windows")
    gate.answer = lambda request: (503, {}, b"")
    wait_for(
        lambda: pending(daemon) >= OUTAGE_SECONDS / 4, "a backlog", timeout=OUTAGE_SECONDS + 60
    )
    early_kb = resident_kb(daemon)
    wait_for(lambda: pending(daemon) >= OUTAGE_SECONDS, "the outage", timeout=OUTAGE_SECONDS + 60)
    print(f"\n{early_kb} kB a quarter into the outage, and {resident_kb(daemon)} kB at its end")
    daemon.stop()
    assert daemon.log.count("HTTP 503") == 1

    gate.answer = lambda request: None
    daemon = watch(*flags)
    wait_for(lambda: windows(daemon, "sent") > OUTAGE_SECONDS and not pending(daemon), "the rest")
    spinner.kill()
    assert windows(daemon, "expired") == windows(daemon, "refused") == 0
    daemon.stop()

    starts = [(p["start"], p["resource"]["process.executable.name"]) for p in receiver.profiles()]
    assert sorted(set(starts)) == sorted(starts)
    assert folded(receiver.profiles()) == plain(watch(FAST, flags[-1]).folded(from_=0))


def test_a_window_in_parts_goes_on_after_a_restart(cgroup, watch, receiver, gate, tmp_path):
    def until_the_second_part(request):
        if request.size > 6000:
            return 413, {}, b""
        taken.append(request)
        return (503, {}, b"") if len(taken) > 1 and len(taken) < len(gate.requests) else None

    taken, gate.answer = [], until_the_second_part
    flags = "--profile.frequency=999", endpoint(gate), f"--storage.path={tmp_path / 'history'}"
    daemon = watch(*flags, "--profile.window=1h")
    cgroup.spawn("/usr/bin/python3", "-c", "import asyncio, email.mime.text, http.server").wait()
    daemon.stop()
    assert len(taken) == 2 and '"samples":"0"' not in (tmp_path / "history/otlp.json").read_text()

    gate.answer = lambda request: None
    daemon = watch(*flags)
    wait_for(lambda: windows(daemon, "sent") and not pending(daemon), "the rest")
    for type in "cpu", "faults":
        assert folded(receiver.profiles(type)) == plain(daemon.folded(from_=0, type=type))


def test_a_receiver_that_hangs_delays_nothing(cgroup, watch, gate, tmp_path):
    released = threading.Event()
    gate.answer = lambda request: released.wait(120) and None
    cgroup.spawn(WORKLOADS / "spin")
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(FAST, endpoint(gate), storage, "--export.otlp.timeout=10m")
    wait_for(lambda: gate.requests and pending(daemon) > 2, "windows to go on ending")
    assert daemon.metrics().total("cpulens_storage_written_windows_total") > 2
    daemon.stop()
    assert len(gate.requests) == 1
    released.set()


def test_the_rules_for_each_reply(cgroup, watch, receiver, gate):
    partial = text_field(1, b"\x08\x03" + text_field(2, b"too old"))
    replies = [
        (429, {"Retry-After": 2}, b""),
        (400, {}, text_field(2, b"bad\nprofile")),
        (200, {}, partial),
    ]
    gate.answer = lambda request: replies.pop(0) if replies else None
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(FAST, endpoint(gate))
    wait_for(receiver.profiles, "a window to get through")

    first, again = gate.requests[:2]
    assert again.time - first.time >= 2 and again.size == first.size
    assert windows(daemon, "refused") == 2
    assert daemon.metrics().total("cpulens_export_rejected_profiles_total") == 3
    assert daemon.metrics().total("cpulens_export_retries_total") == 1
    assert "HTTP 400: bad profile" in daemon.log and "rejected 3 profiles: too old" in daemon.log


def test_what_the_history_drops_first_is_counted(cgroup, watch, gate):
    gate.answer = lambda request: (503, {}, b"")
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(FAST, endpoint(gate), "--storage.retention.time=1s")
    wait_for(lambda: pending(daemon) > 3, "a backlog")
    gate.answer = lambda request: None
    wait_for(lambda: windows(daemon, "expired") >= 2, "the loss to be counted")


def test_tls_and_headers_that_reach_no_log(cgroup, watch, receiver, tmp_path):
    pem, headers = tmp_path / "both.pem", tmp_path / "headers"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=gate -keyout - -out -".split()
    made = subprocess.run([*make, "-addext", "subjectAltName=IP:127.0.0.1"], capture_output=True)
    pem.write_bytes(made.stdout)
    text = f'\ufeff# for the gate\r\nAuthorization: Bearer {SECRET} \r\nx-org="a%20b"\r\n'
    headers.write_text(text)
    cgroup.spawn(WORKLOADS / "spin")
    with gate_before(receiver, pem) as gate:
        flags = [FAST, endpoint(gate), f"--export.otlp.headers-file={headers}", "--log.level=debug"]
        distrustful = watch(*flags)
        wait_for(lambda: "certificate" in distrustful.log, "the certificate to be refused")
        distrustful.stop()
        assert not gate.requests

        gate.answer = lambda request: (401, {}, text_field(2, f"{SECRET} has expired".encode()))
        daemon = watch(*flags, *(f"--export.otlp.tls.{name}-file={pem}" for name in ("ca", "cert")))
        wait_for(lambda: "HTTP 401: *** has expired" in daemon.log, "the refusal")
        assert gate.requests[0].headers["Authorization"] == f"Bearer {SECRET}"
        assert gate.requests[0].headers["x-org"] == "a b"
        gate.answer = lambda request: None
        headers.write_text("Authorization: Bearer renewed\n")
        wait_for(
            lambda: gate.requests[-1].headers["Authorization"] == "Bearer renewed", "the new one"
        )
        wait_for(receiver.profiles, "a window to get through")
        daemon.stop()
    assert SECRET not in daemon.log + distrustful.log


@pytest.mark.parametrize(
    "flag, message",
    [
        (f"endpoint=http://user:{SECRET}@127.0.0.1:1", "headers-file"),
        ("endpoint=127.0.0.1:4318", "such as http://"),
        (f"headers-file=Authorization={SECRET}", "No such file"),
        ("headers-file=HERE/headers", "line 2: expected Name: value"),
        ("tls.ca-file=HERE/headers", "https://"),
    ],
)
def test_bad_flags_are_refused_without_their_secrets(flag, message, tmp_path):
    (tmp_path / "headers").write_text(f"a: b\nBearer {SECRET}\n")
    flags = [f"--export.otlp.{flag.replace('HERE', str(tmp_path))}"]
    flags += ["--export.otlp.endpoint=http://127.0.0.1:1"] * (not flag.startswith("endpoint"))
    result = subprocess.run([CPULENS, "--config.check", *flags], capture_output=True, text=True)
    assert result.returncode == 2 and message in result.stderr and SECRET not in result.stderr


def test_with_no_endpoint_nothing_of_it_is_there(watch):
    daemon = watch()
    assert "cpulens_export" not in daemon.get("/metrics").ok().text
    assert "libcurl" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
