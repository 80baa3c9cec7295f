"""/profile and /api/v1/stalls on the running daemon, read with the real pprof."""

import gzip
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from harness.paths import WORKLOADS
from harness.pprof import pprof, run_pprof
from harness.store import T0, fill
from harness.waiting import wait_for

SPINNER = "burn_the_quota"


@pytest.fixture
def spinning(cgroup, watch):
    """A daemon that has seen the spinner, and has a window in its history."""
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch()
    wait_for(lambda: daemon.folded().under(SPINNER), "a sample")
    wait_for(lambda: daemon.metrics().value("cpulens_storage_oldest_timestamp_seconds"), "a window")
    return daemon


@pytest.fixture
def recorded(tmp_path, start_daemon):
    """A daemon that records nothing, and has three made-up windows of 10 s on its disk."""
    fill(tmp_path / "store", range(3), noise=50)
    return start_daemon(
        "--collector.disable-defaults",
        f"--storage.path={tmp_path}/store",
        "--web.external-url=http://host.example/lens",
    )


def covered(reply):
    times = (reply.ok().headers[f"X-Profile-{edge}"] for edge in ("From", "To"))
    return tuple(datetime.fromisoformat(text).timestamp() for text in times)


def test_pprof_opens_the_last_minute_with_its_labels(spinning, cgroup):
    raw = pprof("-raw", f"{spinning.url}/profile")
    assert "samples/count cpu/nanoseconds" in raw and "PeriodType: cpu nanoseconds" in raw
    assert f"cgroup:[{cgroup.path}] comm:[spin] thread:[spin]" in raw
    assert f"pid:[{cgroup.pids()[0]}" in raw
    assert re.search(r"Comment: Profile: cpu from \S+ to \S+, .* 0 lost", raw)

    top = pprof("-top", f"{spinning.url}/profile")
    assert top.startswith("File: spin\n")
    assert re.search(rf"cum%\n.* {SPINNER}\n", top)


def test_every_way_of_choosing_the_time(spinning):
    before = time.time()
    assert before - 0.002 <= covered(spinning.get("/profile"))[1] <= time.time()
    assert covered(spinning.get("/profile", at="now"))[1] >= before

    start, end = covered(spinning.get("/profile", seconds=2))
    assert start >= before and end - start == pytest.approx(2, abs=0.5)

    second = int(start) + 1
    zoned = datetime.fromtimestamp(second, timezone(timedelta(hours=2))).isoformat()
    wait_for(lambda: covered(spinning.get("/profile", at=second))[1] == second + 1, "its end")
    for text in (second, second + 0.999, second * 1000 + 500, zoned):
        # Not escaped, as curl sends it.
        assert covered(spinning.get(f"/profile?at={text}")) == (second, second + 1)
    assert covered(spinning.get("/profile", from_=second, to=second + 1)) == (second, second + 1)
    assert covered(spinning.get("/profile", from_="now-1h"))[0] <= before


@pytest.mark.long
def test_hz_samples_faster_and_keeps_the_total(spinning):
    report = spinning.get("/profile", seconds=1, hz=500, format="top").ok().text
    samples = int(re.search(r"(\d+) samples", report)[1])
    amount, unit = re.search(r"Total: (\S+) (m?s)", report).groups()
    assert samples > 40
    assert float(amount) / (1000 if unit == "ms" else 1) == pytest.approx(samples / 500, rel=0.35)


def test_gos_route_answers_pprof_and_scrapers(spinning):
    assert SPINNER in pprof("-top", "-seconds=1", spinning.url)
    reply = spinning.get("/debug/pprof/profile", {"Accept-Encoding": "gzip"}, seconds=0.5).ok()
    assert reply.headers["Content-Type"] == "application/octet-stream"
    assert b"nanoseconds" in gzip.decompress(reply.body)


def test_errors_have_a_status_and_one_line(spinning):
    for query, status, cause in [
        ("colour=red", 400, 'unknown parameter "colour"'),
        ("at=%0Anoon", 400, "bad at="),
        ("seconds=1&at=now", 400, "both choose the time"),
        ("seconds=100000", 400, "to 600"),
        ("type=heap", 400, "unknown type=heap"),
        ("type=heap&seconds=5", 400, "unknown type=heap"),
        ("at=1000000000", 404, "the history runs from"),
        ("from=4000000000", 404, "the history runs from"),
        ("base_from=1&base_to=2", 404, "between 1970"),
        ("id=nonsense", 404, "not a profile id"),
        ("id=KklfEX0AAAAAAADw", 404, "the history runs from"),
        ("type=ref-cycles", 501, "does not record type=ref-cycles"),
        ("type=alloc&seconds=5", 400, "needs one of cgroup="),
        ("type=alloc&pid=1", 400, "needs seconds="),
    ]:
        reply = spinning.get(f"/profile?{query}")
        assert (reply.status, reply.text.count("\n")) == (status, 1), query
        assert cause in reply.text
    assert "the history runs from" in run_pprof("-top", f"{spinning.url}/profile?at=1").stderr


def test_a_host_that_records_nothing_says_so(start_daemon):
    daemon = start_daemon("--collector.disable-defaults")
    for path in ("/profile", "/profile?seconds=1", "/profile?type=wall", "/api/v1/stalls"):
        reply = daemon.get(path)
        assert reply.status == 501 and "does not record" in reply.text, (path, reply.text)


def test_requests_past_the_limit_are_refused_until_clients_leave(spinning):
    def status():
        return spinning.get("/profile", seconds=0.1).status

    def hold_one_more():
        clients.append(socket.create_connection(("127.0.0.1", spinning.port)))
        clients[-1].sendall(b"GET /debug/pprof/profile HTTP/1.1\r\nHost: cpulens\r\n\r\n")

    clients = []
    for _ in range(15):
        hold_one_more()
    assert status() == 200
    # The probe can take the last place from a client, so each round sends another.
    wait_for(lambda: hold_one_more() or status() == 429, "the limit", timeout=10)
    spinning.get("/profile").ok()
    spinning.metrics()
    for client in clients:
        client.close()
    wait_for(lambda: status() == 200, "the requests to be given up", timeout=15)


def test_stopping_ends_a_live_request(spinning):
    def is_under_way():
        """Only the live request can raise the rate from 19 Hz."""
        return int(spinning.get("/profile", seconds=0.3).ok().headers["X-Profile-Samples"]) > 30

    with ThreadPoolExecutor() as pool:
        live = pool.submit(spinning.get, "/profile", seconds=300, hz=1000)
        wait_for(is_under_way, "the request to raise the rate", timeout=30)
        assert not live.done()
        spinning.stop()
    assert (live.result().status, live.result().text) == (503, "the request was given up\n")


def test_an_empty_profile_is_valid(recorded):
    raw = pprof("-raw", f"{recorded.url}/profile?from=0&comm=nobody")
    assert "Duration: 30s" in raw and "0 samples" in raw


def test_pprof_has_groups_and_ids_in_order(recorded):
    raw = pprof("-raw", f"{recorded.url}/profile?from=0&type=wall&group_by=reason")
    locations, mappings = raw.split("\nLocations\n")[1].split("\nMappings\n")
    for table in (locations, mappings):
        ids = [int(number) for number in re.findall(r"^ *(\d+): ", table, re.M)]
        assert ids and ids == list(range(1, len(ids) + 1))
    assert "wall/nanoseconds" in raw and "reason:[disk]" in raw
    assert " running " in locations and " disk " in locations
    assert mappings.count("[FN]") == len(ids)


def test_pprof_shows_a_comparison(recorded):
    url = f"{recorded.url}/profile?cgroup=/marker&at={T0 + 25}&base_from={T0}"
    top = pprof("-top", f"{url}&base_to={T0 + 20}")
    flat = {name: value for value, name in re.findall(r"^ *(\S+) .* (window_\d)$", top, re.M)}
    assert flat == {"window_0": "-5ms", "window_1": "-5ms", "window_2": "10ms"}
    assert "of 10ms total" in top

    itself = f"{recorded.url}/profile?from=0&base_from=0&base_to=now"
    assert "pprof::base:[true]" in pprof("-raw", itself)
    assert pprof("-top", itself).endswith("cum%\n")


def test_stalls_are_listed_and_open_in_pprof(recorded):
    def stalls(**params):
        return recorded.get("/api/v1/stalls", **params).ok().json()["stalls"]

    assert [stall["seconds"] for stall in stalls()] == [0.003, 0.002, 0.001]
    assert stalls(reason="lock") == stalls(cgroup="/batch") == []
    (stall,) = stalls(from_=T0, to=T0 + 20, limit=1)
    assert stall == {
        "id": stall["id"],
        "seconds": 0.002,
        "end": "2026-01-01T00:00:15.000Z",
        "reason": "runqueue",
        "cgroup": "/app",
        "comm": "app",
        "pid": 7,
        "thread": "worker",
        "tid": 8,
        "cpu": 2,
        "holder": {"cgroup": "/batch", "comm": "hog", "pid": 9},
        "profile": f"http://host.example/lens/profile?id={stall['id']}",
        "cause": [{"relation": "held_cpu", "end": stall["end"], **stall["holder"]}],
    }
    raw = pprof("-raw", f"{recorded.url}/profile?id={stall['id']}")
    assert re.search(r"\n +1 +2000000: ", raw) and "window_1" in raw
    assert "holder_cgroup:[/batch] holder_comm:[hog]" in raw and "reason:[runqueue]" in raw

    assert recorded.get("/api/v1/stalls", format="top").status == 400
    assert recorded.get("/api/v1/stalls", to=1).status == 404
