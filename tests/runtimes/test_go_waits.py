"""Goroutines' waits, in a stripped server that has 10,000 idle ones.

GOS lists the builds of Go, and GO_ROUNDS says how often each stall is planted.
"""

import json
import os
import re
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import http
from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.depot import SOURCE, Depot, build
from harness.go_prometheus import start_prometheus
from harness.pprof import pprof
from harness.waiting import wait_for

pytestmark = pytest.mark.long

ROUNDS = int(os.environ.get("GO_ROUNDS", 1))
N_IDLE = 10_000
# A length that is found by sampling is off by at most half an interval at each end.
ERROR = 0.16
SEEN_WITHIN = 0.25  # after its end, a wait has been found to have ended
CONTENDED_SECONDS = 3 if ROUNDS == 1 else 10

HISTOGRAM = "cpulens_offcpu_seconds"
BUCKET = f"{HISTOGRAM}_bucket"
ACTIVE = "cpulens_cgroup_active_offcpu_seconds_total"


@pytest.fixture(scope="module", params=os.environ.get("GOS", "debian").split())
def scene(request, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    if os.uname().machine != "x86_64":
        pytest.skip("goroutines are read only on x86-64")
    directory = tmp_path_factory.mktemp("go")
    program = Path(shutil.copy(build(*request.param.split(",")), directory / "depot"))
    with ExitStack() as stack:
        top = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        stack.callback(top.remove)
        top.favour()
        target, own = top.child("depot"), top.child("daemon")
        backend = Depot(top.child("backend"), program)
        depot = Depot(target, program, N_IDLE, backend)
        flags = [f"--target.cgroup={target.path}", f"--storage.path={directory / 'history'}"]
        flags.append("--profile.frequency=99")
        started = time.time()
        daemon = Daemon(flags, directory / "daemon.log", preexec_fn=lambda: own.adopt(0))
        stack.callback(daemon.stop)
        daemon.wait_ready()

        def is_sampled():
            depot.ask("/supplier?ms=300")
            return daemon.folded(type="offcpu", thread="goroutine").under("main.askSupplier")

        wait_for(is_sampled, "the goroutines to be sampled")
        time.sleep(SEEN_WITHIN)
        found = SimpleNamespace(daemon=daemon, depot=depot, backend=backend, cgroup=target.path)
        found.started, found.program = started, program
        found.knows_parents = b"parentGoid" in program.read_bytes()
        yield found


def stalls(scene, since, **params):
    reply = scene.daemon.get("/api/v1/stalls", from_=since, limit=1000, **params).ok().json()
    return [stall for stall in reply["stalls"] if stall["thread"] == "goroutine"]


def end_of(stall):
    return datetime.fromisoformat(stall["end"].replace("Z", "+00:00")).timestamp()


def listed(scene, function, plant, rounds=ROUNDS):
    """Plants a stall in each round, and returns those that were listed, each with its true length.

    One in twenty may be missed. A run of under twenty plants another in place of one such miss.
    """

    def planted_whole():
        """On a busy machine, a victim can reach its lock late."""
        time.sleep(-time.time() % 1)  # Like stalls of one window are one row.
        start, end = plant()
        return end - start > 0.28 and (start, end)

    found, n_missed = [], 0
    while len(found) + (n_missed if rounds >= 20 else 0) < rounds:
        start, end = wait_for(planted_whole, "a wait of the whole length", interval=0)
        time.sleep(SEEN_WITHIN)
        near = [
            stall
            for stall in stalls(scene, start - 1)
            if stall.get("function") == function and abs(end_of(stall) - end) < 0.25
        ]
        found += [(stall, end - start) for stall in near[:1]]
        n_missed += not near
        assert n_missed <= max(1, rounds // 20), stalls(scene, start - 1)
    errors = [stall["seconds"] - seconds for stall, seconds in found]
    print(f"\n{function}: {len(found)} listed, {n_missed} missed,", end=" ")
    print(f"off by {min(errors):+.3f} to {max(errors):+.3f} s")
    return found


def stack_of(scene, stall, **params):
    (stack,) = scene.daemon.folded(id=stall["id"], **params).stacks
    return stack


@pytest.mark.parametrize(
    "path, function, reason, detail",
    [
        ("supplier", "main.askSupplier", "park", "select"),
        ("carrier", "main.askCarrier", "io", None),
        ("packer", "main.awaitPacker", "park", "channel receive"),
    ],
)
def test_a_slow_backend_is_a_stall(scene, path, function, reason, detail):
    for stall, seconds in listed(scene, function, lambda: scene.depot.ask(f"/{path}?ms=300")):
        assert (stall["reason"], stall.get("detail")) == (reason, detail)
        assert stall["seconds"] == pytest.approx(seconds, abs=ERROR)
        assert stall["pid"] == scene.depot.pid and "cause" not in stall
        assert stall.get("peer") == (f"127.0.0.1:{scene.backend.port}" if reason == "io" else None)
        stack = stack_of(scene, stall)
        assert (stack[0], stack[-1]) == ("runtime.goexit", "runtime.gopark")
        assert stack.index("net/http.(*conn).serve") < stack.index(function)


@pytest.mark.parametrize(
    "holder, victim, function, detail, culprit",
    [
        ("restock", "shelf", "main.findShelf", "sync.Mutex", "main.askSupplier"),
        ("audit", "shelf", "main.findShelf", "sync.Mutex", "main.countStock"),
        ("tidy", "shelf", "main.findShelf", "sync.Mutex", None),
        ("reprint", "price", "main.findPrice", "sync.RWMutex", "main.reprint"),
    ],
)
def test_a_wait_for_a_lock_is_a_stall(scene, holder, victim, function, detail, culprit):
    def plant():
        return scene.depot.behind(holder, victim, 300)

    found = listed(scene, function, plant)
    print(f"{sum('cause' in stall for stall, _ in found)} have a cause")
    if culprit and not any("cause" in stall for stall, _ in found):
        found += listed(scene, function, plant) + listed(scene, function, plant)
    for stall, seconds in found:
        assert (stall["reason"], stall["detail"]) == ("lock", detail)
        assert stall["seconds"] == pytest.approx(seconds, abs=ERROR)

    caused = [stall for stall, _ in found if "cause" in stall]
    assert bool(caused) == bool(culprit)
    for stall in caused:
        (cause,) = stall["cause"]
        assert (cause["relation"], cause["pid"]) == ("held_lock", scene.depot.pid)
        profile = scene.daemon.folded(id=stall["id"], view="cause")
        assert profile.share_under(f"main.{holder}", culprit) > 0.5
    if culprit:
        assert scene.daemon.folded(type="blame", reason="lock").under(f"main.{holder}")


def test_a_goroutine_that_was_idle_for_long_is_found(scene):
    """Each request comes on one of many connections, which has not been used before."""

    def ask(path):
        with closing(connections.pop(len(connections) // 2 - 20 * len(asked))) as connection:
            asked.append(path)
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def behind_holder():
        with scene.depot.begun("/tidy?ms=300") as reply:
            return ask("/shelf"), reply.read()

    connections, asked = [scene.depot.connect() for _ in range(600)], []
    try:
        for connection in connections:
            connection.connect()
        listed(scene, "main.askSupplier", lambda: ask("/supplier?ms=300"), rounds=1)
        listed(scene, "main.findShelf", lambda: behind_holder()[0], rounds=1)
        if scene.knows_parents:
            listed(scene, "main.askCarrier", lambda: ask("/carrier?ms=300"), rounds=1)
    finally:
        for connection in connections:
            connection.close()


def test_a_stall_has_its_lines(scene):
    ((stall, _), *_) = listed(
        scene, "main.findShelf", lambda: scene.depot.behind("tidy", "shelf", 300), rounds=1
    )
    lines = (SOURCE / "main.go").read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "the line of findShelf" in text)
    raw = pprof("-raw", f"{scene.daemon.url}/profile?id={stall['id']}")
    assert re.search(rf"main\.findShelf \S*/main\.go:{line}\b", raw), raw


def test_a_wait_that_goes_on_is_listed_and_then_gets_an_exemplar(scene):
    def ongoing():
        return [stall for stall in stalls(scene, since, reason="lock") if stall.get("ongoing")]

    def exemplars():
        found = scene.daemon.metrics().exemplars(BUCKET, cgroup=scene.cgroup, reason="lock")
        return [series.exemplar for series in found if series.exemplar.value > 2]

    since = time.time()
    scene.daemon.metrics()
    with ThreadPoolExecutor(1) as pool:
        victim = pool.submit(scene.depot.behind, "tidy", "shelf", 2800)
        assert wait_for(ongoing, "an ongoing stall")[0]["function"] == "main.findShelf"
        start, end = victim.result()
    (exemplar,) = wait_for(exemplars, "an exemplar")
    assert exemplar.value == pytest.approx(end - start, rel=0.15)
    assert scene.daemon.folded(id=exemplar.labels["profile_id"]).share_under("main.findShelf") == 1


def since_start(scene, **params):
    return scene.daemon.folded(thread="goroutine", from_=scene.started, **params)


def wait_for_counters(scene, reason):
    """Returns the seconds in the profile, once the counter of active time has them too."""

    def agreed():
        profile = scene.daemon.folded(
            type="offcpu", idle="exclude", reason=reason, from_=scene.started
        )
        counted = scene.daemon.metrics().total(ACTIVE, cgroup=scene.cgroup, reason=reason)
        return counted == pytest.approx(profile.total / 1e9, rel=0.02, abs=0.005) and profile

    return wait_for(agreed, "the counter to agree with the profile")


@pytest.mark.parametrize("n, hold_us", [(8, 200), (40, 2000)])
def test_the_time_at_a_contended_lock(scene, n, hold_us):
    def profiled():
        return since_start(scene, type="lock").under("main.book") / 1e9

    before = profiled()
    truth = scene.depot.ask(f"/contend?n={n}&hold_us={hold_us}&ms={1000 * CONTENDED_SECONDS}")
    time.sleep(SEEN_WITHIN)
    print(f"\n{n} goroutines waited {truth:.2f} s, and the profile has {profiled() - before:.2f}")
    assert profiled() - before == pytest.approx(truth, rel=0.2)
    assert since_start(scene, type="wall").under("main.book") / 1e9 >= profiled()
    wait_for_counters(scene, "lock")


def test_pauses_and_assists_are_gc(scene):
    def paused():
        return since_start(scene, type="offcpu", reason="gc").under("runtime.gcMarkTermination")

    def has_all_pauses():
        scene.depot.ask("/delay")
        return (paused() - before) / 1e9 == pytest.approx(seconds - seconds_before, rel=1e-6)

    def has_assist():
        scene.depot.ask("/churn?ms=500")
        profile = since_start(scene, type="offcpu", reason="gc", group_by="detail")
        return profile.under("assist", "main.litter")

    def is_quiet():
        last = paused()
        for _ in range(8):
            scene.depot.ask("/delay?ms=100")
        return paused() == last

    seconds_before = scene.depot.ask("/pauses")
    wait_for(is_quiet, "earlier pauses to be read")
    before = paused()
    wait_for(has_assist, "an assist")
    seconds = scene.depot.ask("/pauses")
    assert seconds > seconds_before
    wait_for(has_all_pauses, "the runtime's own sum of its pauses")
    assert scene.daemon.metrics().total(f"{HISTOGRAM}_count", cgroup=scene.cgroup, reason="gc")


def test_idle_goroutines_stay_out(scene):
    """Beside the 10,000: a stream of events, and a connection that is kept between requests."""
    with scene.depot.begun("/events?ms=350") as events, closing(scene.depot.connect()) as kept:
        for _ in range(6):
            events.read(1)
            kept.request("GET", "/shelf")
            json.load(kept.getresponse())
        since = time.time()
        events.read(4)
        assert [stall for stall in stalls(scene, since) if stall["reason"] != "gc"] == []
    profile = since_start(scene, type="offcpu", group_by="reason")
    assert profile.share(lambda stack: stack[1] not in ("[broken]", "[truncated]")) > 0.95
    idle = re.compile(r"startIdlers|streamEvents|readRequest|backgroundRead|Accept|readLoop")
    assert [s for s in profile.stacks if s[0] not in ("gc", "lock") and idle.search(str(s))] == []


def test_a_program_that_is_touched_and_deleted_keeps_its_names(scene):
    def is_named():
        scene.depot.ask("/churn?ms=30")  # so that the probes meet the file again
        scene.depot.ask("/tally?ms=300")
        return "main.tally" in [stall.get("function") for stall in stalls(scene, since)]

    since = time.time()
    scene.program.touch()
    scene.program.unlink()
    wait_for(is_named, "a stall at a new place to have its function")


def target_of(descriptor):
    with suppress(OSError):  # It has been closed meanwhile.
        return os.readlink(descriptor)
    return ""


def test_an_idle_prometheus_lists_nothing(cgroup, watch, tmp_path):
    if os.uname().machine != "x86_64":
        pytest.skip("goroutines are read only on x86-64")
    daemon = watch()
    own = Path(f"/proc/{daemon.process.pid}")
    assert "coroutines\n" not in [path.read_text() for path in own.glob("task/*/comm")]
    port = start_prometheus(cgroup, tmp_path)

    def is_sampled():
        """Its own waits in the middle of work are too short to see, but it counts its pauses."""
        http.request(port, "/debug/pprof/heap", {"gc": 1}, None).ok()
        return daemon.folded(type="offcpu", thread="goroutine").under("runtime.gcMarkTermination")

    wait_for(is_sampled, "its goroutines to be sampled")
    # Its slowest timers tick every five seconds.
    profile = daemon.folded(type="offcpu", thread="goroutine", group_by="reason", seconds=6)
    assert [stack for stack in profile.stacks if stack[0] != "gc"] == []
    listed = daemon.get("/api/v1/stalls", limit=1000).ok().json()["stalls"]
    assert [s for s in listed if s["thread"] == "goroutine" and s["reason"] != "gc"] == []

    def reads_memory():
        return any(f"/{pid}/mem" in target_of(fd) for fd in own.glob("fd/*"))

    (pid,) = cgroup.pids()
    assert reads_memory()
    cgroup.kill()
    wait_for(lambda: not reads_memory(), "the daemon to forget the process")
