"""The daemon's history across restarts, and with the real Alertmanager."""

import json
import random
import shutil
import subprocess
import time
from datetime import datetime, timezone

import pytest

from harness import http
from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.store import query
from harness.waiting import free_port, wait_for

SPINNER = "burn_the_quota"
WRITTEN = "cpulens_storage_written_windows_total"
OLDEST = "cpulens_storage_oldest_timestamp_seconds"


def wait_written(daemon, count):
    wait_for(lambda: daemon.metrics().value(WRITTEN) >= count, f"{count} windows", interval=0.02)


def rfc3339(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def list_alerts(daemon):
    return daemon.get("/api/v1/alerts").ok().json()["alerts"]


def test_profiles_outlive_the_daemon_and_the_binary(cgroup, watch, tmp_path):
    store = tmp_path / "store"
    cgroup.spawn(shutil.copy(WORKLOADS / "spin", tmp_path))
    daemon = watch(f"--storage.path={store}", "--profile.frequency=99")
    wait_written(daemon, 2)
    oldest = daemon.metrics().value(OLDEST)
    past = {"from_": oldest, "to": int(time.time()), "type": "wall", "group_by": "thread"}
    before = {form: daemon.get("/profile", format=form, **past).text for form in ("folded", "top")}
    assert SPINNER in before["folded"]

    parameters = [f"{name.rstrip('_')}={value}" for name, value in past.items()]
    assert query(store, *parameters, "format=top").stdout.decode() == before["top"]
    cgroup.kill()
    (tmp_path / "spin").unlink()
    daemon.stop()

    daemon = watch(f"--storage.path={store}")
    assert {form: daemon.get("/profile", format=form, **past).text for form in before} == before
    assert SPINNER in pprof("-top", f"{daemon.url}/profile?from={oldest}")
    assert daemon.metrics().value(OLDEST) == oldest
    assert daemon.metrics().value("cpulens_storage_size_bytes") > 20000


def test_sigterm_keeps_the_window_in_progress(cgroup, watch, tmp_path):
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(f"--storage.path={tmp_path}/store", "--profile.window=5m")
    seen = wait_for(lambda: daemon.folded().under(SPINNER), "a sample")
    daemon.stop()
    assert watch(f"--storage.path={tmp_path}/store").folded().under(SPINNER) >= seen


@pytest.mark.long
def test_a_kill_loses_only_the_window_in_progress(cgroup, watch, tmp_path):
    cgroup.spawn(WORKLOADS / "spin")
    store, chance = tmp_path / "store", random.Random(1)
    for _ in range(3):
        daemon = watch(f"--storage.path={store}", "--profile.frequency=99")
        wait_written(daemon, 1)
        time.sleep(chance.uniform(0, 1))
        end = query(store, "format=top").stdout.decode().split()[5].rstrip(",")
        ended = daemon.get("/profile", from_=0, to=end, format="top").ok().text
        daemon.kill()
        assert query(store, "from=0", f"to={end}", "format=top").stdout.decode() == ended
        assert str(store) not in daemon.log
    assert SPINNER in ended and "Gaps: " in ended


@pytest.mark.long
def test_a_path_that_cannot_be_made_is_said_once_and_tried_again(cgroup, watch, tmp_path):
    (tmp_path / "file").touch()
    cgroup.spawn(WORKLOADS / "spin")
    daemon = watch(f"--storage.path={tmp_path}/file/store")
    errors = "cpulens_storage_errors_total"
    wait_for(lambda: daemon.metrics().value(errors, operation="write") >= 3, "three attempts")
    oldest = daemon.metrics().value(OLDEST)
    assert daemon.folded(from_=oldest).under(SPINNER)

    (tmp_path / "file").unlink()
    wait_written(daemon, 3)
    assert query(tmp_path / "file/store", f"at={oldest}").returncode == 0
    assert daemon.log.count("cannot write the history") == 1
    assert f"{tmp_path}/file/store: Not a directory" in daemon.log


@pytest.fixture
def start_alertmanager(tmp_path):
    """Starts one that sends every alert to a daemon at once, and returns its port."""
    processes = []

    def start(daemon):
        port = free_port()
        route = {"receiver": "cpulens", "group_wait": "0s", "group_interval": "1s"}
        receiver = {"name": "cpulens", "webhook_configs": [{"url": f"{daemon.url}/api/v1/alerts"}]}
        (tmp_path / "am.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))
        flags = [f"--config.file={tmp_path}/am.yml", f"--storage.path={tmp_path}/am"]
        flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
        processes.append(subprocess.Popen(["prometheus-alertmanager", *flags]))
        wait_for(lambda: http.answers(port, "/-/ready"), "Alertmanager to be ready")
        return port

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_alertmanager_leaves_links_to_a_profile_and_a_diff(
    cgroup, watch, start_alertmanager, tmp_path
):
    daemon = watch(f"--storage.path={tmp_path}/store", "--profile.frequency=99")
    port = start_alertmanager(daemon)
    wait_written(daemon, 1)
    labels = {"alertname": "Hot", "cgroup": cgroup.path}
    alert = {"labels": labels, "startsAt": rfc3339(int(time.time()))}
    cgroup.spawn(WORKLOADS / "spin")

    def send(**fields):
        body = json.dumps([{**alert, **fields}])
        headers = {"Content-Type": "application/json"}
        http.request(port, "/api/v2/alerts", headers=headers, body=body).ok()

    send()
    (kept,) = wait_for(lambda: list_alerts(daemon), "the alert")
    assert (kept["labels"], kept["status"]) == (labels, "firing")
    send(endsAt=rfc3339(time.time()))
    wait_for(lambda: list_alerts(daemon)[0]["status"] == "resolved", "its end")
    listed = list_alerts(daemon)
    daemon.stop()

    daemon = watch(f"--storage.path={tmp_path}/store")
    assert list_alerts(daemon) == listed and len(listed) == 1
    assert f"cgroup={cgroup.path}" in kept["profile"]
    assert SPINNER in pprof("-top", daemon.url + kept["profile"])
    first_row = daemon.get(kept["diff"] + "&format=top").ok().text.split("function\n")[1]
    assert first_row.split()[0] == "0.0%" and first_row.split()[6] == "burn_the_quota"
