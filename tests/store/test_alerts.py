"""The webhook for alerts: what it refuses, what it keeps under a flood, and its links."""

import json
import time
from datetime import datetime, timezone
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import http
from harness.store import T0, fill

HOUR, DAY, IN_2099 = 3600, 86400, 4_070_908_800
MAX_ALERTS = 200


@pytest.fixture
def serve(start_daemon, tmp_path):
    return lambda: start_daemon("--collector.disable-defaults", f"--storage.path={tmp_path}/store")


def alert(name, start, **labels):
    moment = datetime.fromtimestamp(start, timezone.utc).isoformat()
    return {"labels": {"alertname": name, **labels}, "startsAt": moment}


def post_body(daemon, body):
    headers = {"Content-Type": "application/json"}
    return http.request(daemon.port, "/api/v1/alerts", headers=headers, body=body)


def post(daemon, *alerts):
    return post_body(daemon, json.dumps({"alerts": alerts}))


def listed(daemon):
    return daemon.get("/api/v1/alerts").ok().json()["alerts"]


def names(daemon):
    return [kept["labels"]["alertname"] for kept in listed(daemon)]


def test_what_is_no_webhook_is_refused(serve):
    daemon = serve()
    for body in (b"", b"{", b"[]", b'{"alerts": 1}', b'{"alerts": [], "x": "\xff"}'):
        assert post_body(daemon, body).status == 400
    assert listed(daemon) == []


def test_alerts_from_the_future_are_refused_and_evict_nothing(serve):
    daemon = serve()
    post(daemon, alert("Real", time.time() - HOUR)).ok()
    reply = post(daemon, *(alert("False", IN_2099 + n) for n in range(MAX_ALERTS)))
    assert reply.status == 400 and '"False" starts at 2099-' in reply.text
    assert names(daemon) == ["Real"]


def test_bad_alerts_do_not_cost_the_good_ones_beside_them(serve):
    daemon = serve()
    good = alert("Good", time.time())
    zero = {"labels": {}, "startsAt": "0001-01-01T00:00:00Z"}
    reply = post(daemon, zero, good, 7, good, alert("False", IN_2099), {"labels": {}})
    assert reply.status == 400 and "kept 2 alerts and refused 4" in reply.text
    daemon.stop()
    assert names(serve()) == ["Good"]


def test_an_alert_from_a_clock_that_is_ahead_links_to_the_present(serve):
    daemon, before = serve(), time.time()
    early = alert("Early", int(before) + 1200)
    post(daemon, early).ok()
    (kept,) = listed(daemon)
    (start,) = parse_qs(urlsplit(kept["profile"]).query)["from"]
    assert before - 0.01 <= datetime.fromisoformat(start).timestamp() <= time.time()
    assert datetime.fromisoformat(kept["startsAt"]).timestamp() == int(before) + 1200

    daemon.stop()
    daemon = serve()
    post(daemon, early).ok()
    assert listed(daemon) == [kept]


@pytest.mark.parametrize(
    "flooding",
    [
        lambda now, n: alert("Flood", now, n=str(n)),
        lambda now, n: alert(f"Flood{n}", now - n),
        lambda now, n: alert("Flood", now - 4000 * DAY + n * DAY),
    ],
    ids=["one name", "many names", "ancient"],
)
def test_a_flood_pushes_out_only_its_own(serve, flooding):
    daemon, now = serve(), time.time()
    real = [alert(f"Real{n}", now - age) for n, age in enumerate([60, HOUR, DAY, 300 * DAY])]
    post(daemon, *real).ok()
    post(daemon, *(flooding(now, n) for n in range(1000))).ok()
    kept = names(daemon)
    assert len(kept) == MAX_ALERTS
    assert [name for name in kept if "Real" in name] == ["Real0", "Real1", "Real2", "Real3"]


def test_an_alert_gets_in_during_a_storm(serve):
    daemon, now = serve(), time.time()
    post(daemon, *(alert("Storm", now, n=str(n)) for n in range(300))).ok()
    post(daemon, alert("Real", now - 1)).ok()
    assert "Real" in names(daemon)


def test_saved_alerts_from_the_future_give_way(serve, tmp_path):
    saved = [alert("False", IN_2099 + n) for n in range(MAX_ALERTS)]
    saved = [{**one, "status": "firing", "from": one["startsAt"]} for one in saved]
    (tmp_path / "store").mkdir(0o700)
    (tmp_path / "store/alerts.json").write_text(json.dumps({"format": 1, "alerts": saved}))
    daemon = serve()
    post(daemon, *(alert("Real", time.time() - n * DAY) for n in range(MAX_ALERTS))).ok()
    assert names(daemon) == ["Real"] * MAX_ALERTS


def test_labels_narrow_the_link_or_say_why_not(serve, tmp_path):
    fill(tmp_path / "store", range(3))
    daemon = serve()
    labels = {"a": "x" * 990, "cgroup": "/sys/fs/cgroup/spread/ ", "reason": "lock"}
    post(daemon, alert("Pasted", T0 + 5, **labels, cpu="total", unit="bytes")).ok()
    post(daemon, alert("Kube", T0, container_id="containerd://0123", reason="major")).ok()
    pasted, kube = listed(daemon)

    assert pasted["omittedLabels"] == 1 and set(pasted["ignoredLabels"]) == {"cpu", "unit"}
    assert daemon.get(pasted["profile"] + "&format=folded").ok().text.startswith("größe;outer")
    assert kube["profile"].endswith("&container_id=containerd://0123&type=faults&reason=major")
    assert kube["explain"].endswith("&container_id=containerd://0123")
    assert daemon.get(pasted["explain"]).ok().json()["findings"] == []
