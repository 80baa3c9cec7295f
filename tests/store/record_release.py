"""
python3 -m store.record_release PROGRAM NAME, as root in tests/

Has a released daemon record a small shop, and saves its history and its replies about that history
in releases/NAME. Every later release must give the same replies.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import http
from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.paths import ROOT
from store import replies

FORMATS = "pprof", "folded", "top", "svg", "json"
TYPES = "cpu", "offcpu", "lock", "wall", "faults", "cpu-clock"
CONTAINER = "c0ffee" * 10 + "c0de"
POD = "0f3c6c1e-6a5b-4d0e-9c1d-2b7a8e9f0a1b"
SCRIPT = "def price():\n    while True: sum(range(100))\nprice()"


def start_shop(shop, programs):
    """Returns the pid of one of its processes."""
    for name in "stalls", "jit", "spin":
        command = "cc", "-D_GNU_SOURCE", "-O2", "-g", "-pthread", f"-ffile-prefix-map={ROOT}=."
        source = f"tests/workloads/{name}.c"
        subprocess.run([*command, "-o", programs / name, source], cwd=ROOT, check=True)
    pod = shop.child("kubepods").child(f"pod{POD}").child(CONTAINER)
    pod.set_quota(0.2)
    pod.spawn("/usr/bin/python3", "-c", SCRIPT)
    cart = shop.child("cart.service")
    cart.spawn(programs / "stalls", "needle", stdout=subprocess.DEVNULL)
    cart.spawn("taskset", "-c", "0", programs / "spin")
    batch = shop.child("batch.service")
    batch.spawn("taskset", "-c", "0", programs / "jit", stdout=subprocess.DEVNULL)
    named = batch.spawn(programs / "jit", stdout=subprocess.DEVNULL)
    Path(f"/tmp/perf-{named.pid}.map").write_text("10000000 100 compiled_report\n")
    return named.pid


def record(daemon, shop, programs):
    """Returns a pid and the exemplars' ids."""
    pid = start_shop(shop, programs)
    time.sleep(7)
    alert = {
        "labels": {"alertname": "Slow", "cgroup": "/shop/cart.service", "reason": "lock"},
        "startsAt": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    headers = {"Content-Type": "application/json"}
    http.request(daemon.port, "/api/v1/alerts", None, headers, json.dumps({"alerts": [alert]})).ok()
    text = daemon.get("/metrics", {"Accept": "application/openmetrics-text"}).text
    Path(f"/tmp/perf-{pid}.map").unlink()
    return pid, sorted(
        {line.split('profile_id="')[1][:16] for line in text.splitlines() if "# {" in line}
    )


def questions(daemon, pid, exemplars):
    stalls = daemon.get("/api/v1/stalls", limit=1000, to="now").json()
    first, last = stalls["from"], stalls["to"]
    middle = stalls["stalls"][0]["end"]
    whole = f"from={first}&to={last}"
    by_reason = {(stall["reason"], "holder" in stall): stall["id"] for stall in stalls["stalls"]}
    filters = [
        *("cgroup=/shop/kubepods", "unit=cart.service", f"pod_uid={POD}", f"pid={pid}"),
        *(f"container_id={CONTAINER[:12]}", "comm=python3", "cpu=0", "reason=runqueue"),
    ]
    profiles = [
        *(f"{whole}&type={name}" for name in TYPES),
        *(f"{whole}&type=wall&{one}" for one in filters),
        *(f"{whole}&type=wall&group_by={key}" for key in ("cgroup", "comm", "thread", "reason")),
        *(f"id={one}" for one in [*exemplars, *by_reason.values()]),
        f"at={middle}&base_from={first}&base_to={last}",
    ]
    return [
        *(f"/profile?{query}&format={name}" for query in profiles for name in FORMATS),
        *(f"/api/v1/{route}?{query}" for query in profiles for route in ("graph", "labels")),
        *(f"/api/v1/stalls?{whole}&{one}" for one in ["limit=1000", *filters]),
        *(f"/api/v1/timeline?{whole}", f"/debug/pprof/profile?{whole}", "/api/v1/alerts"),
    ]


def main(program, name):
    release = replies.RELEASES / name
    release.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="shop") as scratch:
        scratch, shop = Path(scratch), Cgroup("/shop")
        storage = f"--storage.path={release / 'history'}"
        flags = "--target.cgroup=/shop", "--profile.window=2s", "--collector.pmu.events=cpu-clock"
        daemon = Daemon([storage, *flags], scratch / "log", program)
        try:
            daemon.wait_ready()
            found = record(daemon, shop, scratch)
        finally:
            daemon.stop()
            shop.remove()

        shutil.copytree(release / "history", scratch / "copy")
        flags = "--collector.disable-defaults", f"--storage.path={scratch / 'copy'}"
        daemon = Daemon(flags, scratch / "log", program)
        try:
            daemon.wait_ready()
            paths = questions(daemon, *found)
            replies.save(release, {path: replies.comparable(daemon, path) for path in paths})
        finally:
            daemon.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
