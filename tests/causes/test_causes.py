"""Each way of waiting leads to its true cause, and none to a bystander.

All these tests share one daemon, since starting one takes long in a guest.
"""

import json
import os
import subprocess
import time
import uuid
from contextlib import ExitStack

import pytest

from causes.stage import Actor, Stage
from guest.plugin import HERE
from harness.cgroup import Cgroup
from harness.paths import WORKLOADS
from harness.waiting import wait_for

pytestmark = pytest.mark.long
everywhere = pytest.mark.guest("amd64-6.1", "arm64")

BLAME = "cpulens_cgroup_blame_seconds_total"
# An emulator's own delays must stay small beside the waits.
WAIT_MS = 2000 if HERE.startswith("amd64") else 600
# The relations that are right for each link.
LINKS = {
    "mutex": {"held_lock"},
    "rwlock": {"held_lock"},
    "condition": {"woke"},
    "pipe": {"woke"},
    "unix": {"replied", "woke"},
    "tcp": {"replied"},
    "eventfd": {"woke"},
    "epoll": {"replied", "woke"},
    "flock": {"held_lock"},
    "signal": {"signalled"},
    "exit": {"exited"},
    "kernel": {"held_lock"},
    "veth": {"replied"},
}
# Most links are crossed twice in a row. The kernel's lock is held inside one call, and a child that
# has exited can be forgotten before its parent exits too.
CHAINS = {link: [link, link] for link in LINKS if link != "veth"}
CHAINS |= {"kernel": ["kernel"], "exit": ["exit", "pipe"]}
MIXED = ("mutex", "tcp", "pipe", "flock")
TIMERS = ("sleep", "timerfd", "epoll", "alarm", "condition", "poll", "recv")


@pytest.fixture(scope="module")
def shared_stage(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    with ExitStack() as undo:
        cgroups = [Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}") for _ in range(2)]
        for cgroup in cgroups:
            undo.callback(cgroup.remove)
        cgroups[0].favour()
        stage = Stage(*cgroups, tmp_path_factory.mktemp("causes"))
        undo.callback(lambda: stage.daemon.stop())

        # Each program's first stacks wait for its tables.
        for actor in stage.actor("chain", "input", 0, "pipe"), stage.actor("lonely", "sleep", 1, 0):
            wanted = {"type": "offcpu", "cgroup": actor.cgroup.path, "seconds": 0.5}
            wait_for(lambda: stage.daemon.folded(**wanted).under("main"), "a whole stack")
        stage.clear()
        yield stage


@pytest.fixture
def stage(shared_stage):
    yield shared_stage
    shared_stage.clear()


def show(value):
    return json.dumps(value, indent=1)


def who(cause):
    return {key: cause.get(key) for key in ("cgroup", "thread", "pid", "tid")}


def play(stage, *actors):
    """Returns the stall of each chain, once its window has ended."""
    for actor in actors:
        actor.cue()
    waited = [actor.numbers()[0] for actor in actors]
    stage.settle()
    return [stage.stall_of(actor, seconds) for actor, seconds in zip(actors, waited)]


def check_chain(stage, actor, stall, links):
    causes = stall.get("cause", [])
    hops = [actor.threads[f"hop{place}"] for place in range(1, len(links) + 1)]
    assert [who(cause) for cause in causes] == hops, show(stall)
    for cause, link in zip(causes, links):
        assert cause["relation"] in LINKS[link], show(stall)
        assert stall["seconds"] / 2 < cause["seconds"] < stall["seconds"] + 0.01, show(stall)
    for cause in causes[:-1]:
        assert stage.daemon.folded(id=cause["id"]).under("relay"), show(stall)

    did = stage.daemon.folded(id=stall["id"], view="cause")
    assert did.share_under("slow_work") > 0.5, did
    assert did.total / 1e9 == pytest.approx(stall["seconds"], rel=0.2), did


def play_chains(stage, first_links):
    plays = {}
    for place, link in enumerate(first_links):
        work, links = "splice" if link == "kernel" else "sleep", CHAINS[link]
        # They end apart, or in a guest they would spend much of the time waiting for its one CPU.
        plays[link] = stage.actor("chain", work, WAIT_MS * (10 + place) // 10, *links), links
    for actor, links in plays.values():
        root = f"hop{len(links)}"
        if actor.threads[root]["pid"] != actor.process.pid:
            actor.move(root, stage.cgroup("root"))
    stalls = play(stage, *(actor for actor, _ in plays.values()))
    stage.clear()
    return {
        link: (actor, stall, links) for (link, (actor, links)), stall in zip(plays.items(), stalls)
    }


@pytest.fixture(scope="module")
def chains(shared_stage):
    """Maps each link to an actor whose chain begins with it, its stall and its links."""
    played = play_chains(shared_stage, CHAINS)
    # While ksoftirqd is at work, it delivers TCP in place of the sender, which leaves only a peer.
    for link in ("tcp", "epoll") * 2:
        if any("pid" not in cause for cause in played[link][1].get("cause", [])):
            played |= play_chains(shared_stage, [link])
    return played


@everywhere
@pytest.mark.parametrize("link", [link for link in CHAINS if link != "kernel"])
def test_a_chain_crosses(chains, stage, link):
    check_chain(stage, *chains[link])


@pytest.mark.guest("arm64")
def test_a_chain_crosses_a_kernel_lock(chains, stage):
    """The probes know such a wait by its timing, which needs a guest with a steady clock."""
    check_chain(stage, *chains["kernel"])


def test_a_chain_crosses_tcp_between_network_namespaces(stage):
    actor = stage.actor("chain", "sleep", WAIT_MS, "veth", "veth", env=stage.two_networks())
    check_chain(stage, actor, *play(stage, actor), ["veth", "veth"])


@everywhere
def test_a_long_chain_ends_at_work_on_a_cpu(stage):
    actor = stage.actor("chain", "compute", WAIT_MS, *MIXED)
    actor.move("hop4", stage.cgroup("root"))
    [stall] = play(stage, actor)
    check_chain(stage, actor, stall, MIXED)
    assert [cause.get("reason") for cause in stall["cause"]] == ["io", "io", "lock", None]


@pytest.mark.guest("arm64")
def test_a_stall_inside_one_window_is_blamed_on_its_root(stage):
    actor = stage.actor("chain", "sleep", 500, *MIXED)
    stage.settle()
    [stall] = play(stage, actor)
    blame = stage.daemon.folded(type="blame", tid=stall["tid"], reason="lock")
    assert blame.share_under("slow_work") > 0.5, blame
    assert blame.total / 1e9 == pytest.approx(stall["seconds"], rel=0.2), blame


def test_a_reply_that_no_thread_delivers_has_its_peer(stage):
    """A shaper holds the reply back, so that it arrives in an interrupt, as from another host."""
    networks = stage.two_networks(shaper="tbf rate 24kbit burst 1600 latency 10s")
    stage.start_bystanders()
    actor = stage.actor("chain", "sleep", 0, "shaped", env=networks).cue()
    seconds, port = actor.numbers()
    stall = stage.stall_of(actor, seconds)
    causes = [(cause.get("peer"), cause.get("pid")) for cause in stall.get("cause", [])]
    assert causes == [(f"192.0.2.2:{port:.0f}", None)], show(stall)


def test_a_disk_stall_has_its_device_and_who_wrote_most(stage):
    light, heavy = (stage.actor("busy", "write", stage.file(), kb).cue() for kb in (64, 2048))
    actor = stage.actor("lonely", "disk", 0, 1, stage.file())
    with stage.slow_disk([actor], WAIT_MS / 1000):
        [stall] = play(stage, actor)
    assert (stall["reason"], stall.get("device")) == ("disk", stage.disk.name), show(stall)

    # The rest of the machine may write to it too.
    ours = [c for c in stall.get("cause", []) if c["cgroup"].startswith(stage.targets.path)]
    assert {cause["relation"] for cause in ours} == {"wrote_to_disk"}, show(stall)
    assert [cause["cgroup"] for cause in ours] in (
        [heavy.cgroup.path],
        [heavy.cgroup.path, light.cgroup.path],
    ), show(stall)
    assert 2 << 20 <= ours[0]["bytes"] <= (2 << 20) * (stall["seconds"] + 2) * 100, show(stall)


def test_a_memory_stall_names_who_faulted_in_its_cgroup(stage):
    actor = stage.actor("lonely", "fault", 0, 1, stage.file())
    hog = Actor(actor.cgroup, "busy", "faults").cue()
    stage.actor("busy", "faults").cue()
    with stage.slow_disk([actor], WAIT_MS / 1000):
        [stall] = play(stage, actor)
    faulted = [who(cause) for cause in stall.get("cause", []) if cause["relation"] == "faulted"]
    assert (stall["reason"], faulted) == ("memory", [hog.threads["faults"]]), show(stall)
    assert stage.daemon.folded(id=stall["id"], view="cause").share_under("touch_new_pages") > 0.5


@everywhere
def test_a_wait_that_goes_on_is_listed_once_with_the_locks_owner_until_it_ends(stage):
    actors = [
        stage.actor("chain", "input", 0, lock, launcher=launcher).cue()
        for lock in ("mutex", "rwlock")
        for launcher in ((), ("unshare", "-p", "-f"))
    ]
    for actor in actors:
        wait_for(lambda: [s for s in stage.stalls_of(actor) if s["seconds"] > 2.5], "three windows")
    for actor in actors:
        stalls = stage.stalls_of(actor)
        assert [stall.get("ongoing") for stall in stalls] == [True], show(stalls)
        owners = [(cause["relation"], who(cause)) for cause in stalls[0].get("cause", [])]
        assert owners == [("held_lock", actor.threads["hop1"])], show(stalls)
        assert "deadlock" not in stalls[0]
        did = stage.daemon.folded(id=stalls[0]["id"], view="cause")
        assert did.share_under("slow_work") > 0.5, did

    for actor, stall in zip(actors, play(stage, *actors)):
        assert [one["id"] for one in stage.stalls_of(actor)] == [stall["id"]]
        assert stall["seconds"] > 2.5
        # The owner was waiting for this test's cue.
        owner, root = stall["cause"]
        assert (who(owner), root["pid"]) == (actor.threads["hop1"], os.getpid()), show(stall)


@everywhere
def test_a_deadlock_is_its_cycle_with_each_sides_stack(stage):
    sides = {"lock_left_then_right", "lock_right_then_left"}
    cgroup = stage.cgroup("deadlock")
    cgroup.spawn(WORKLOADS / "stalls", "deadlock", stdout=subprocess.PIPE).stdout.readline()

    def both():
        found = stage.stalls(cgroup=cgroup.path, reason="lock", function="|".join(sides))
        return len(found) >= 2 and all(stall["seconds"] > 2 for stall in found) and found

    stalls = wait_for(both, "both sides, for two windows")
    assert {stall["function"] for stall in stalls} == sides and len(stalls) == 2, show(stalls)
    for stall, other in (stalls, stalls[::-1]):
        assert stall.get("ongoing") and stall.get("deadlock"), show(stall)
        assert [cause["tid"] for cause in stall["cause"]] == [other["tid"], stall["tid"]]
        for side, event in ((stall, stall), (other, stall["cause"][0])):
            profile = stage.daemon.folded(id=event["id"])
            assert profile.share_under(side["function"], "pthread_mutex_lock") > 0.9, profile


@everywhere
def test_a_waker_outside_the_targets_has_no_thread_and_no_stack(stage):
    actors = [stage.actor("chain", work, WAIT_MS, "pipe") for work in ("sleep", "compute")]
    for actor in actors:
        actor.move("hop1", stage.outside)
    for actor, stall in zip(actors, play(stage, *actors)):
        assert len(stall.get("cause", [])) == 1, show(stall)
        [cause], waker = stall["cause"], actor.threads["hop1"]
        assert who(cause) == {**waker, "thread": None, "tid": None}, show(stall)
        assert not cause.get("samples") and not cause.keys() & {"function", "id"}, show(stall)

        asked = [{"id": stall["id"], "view": "cause"}, {"type": "blame", "tid": stall["tid"]}]
        for params in asked:
            assert not stage.daemon.folded(**params).under("be_hop"), params


def test_a_hot_locks_blame_is_on_its_critical_section(stage):
    """The share is about 92%. It rests on some 8 samples a second, so 25 s give it to 3%."""
    actor = stage.actor("busy", "lock", 4, 25_000).cue()
    blocked, locking = actor.numbers()
    stage.settle()
    labels = {"cgroup": actor.cgroup.path, "reason": "lock"}
    blame = stage.daemon.folded(type="blame", from_="now-1m", **labels)
    share, total = blame.share_under("critical_section"), blame.total / 1e9
    print(f"{share:.0%} of {total:.2f} s; blocked {blocked:.2f} s of {locking:.2f} s in locking")
    assert share > 0.8, blame
    assert total == pytest.approx(blocked, rel=0.2)

    def counted():
        return stage.daemon.metrics().total(BLAME, cause_cgroup=actor.cgroup.path, **labels)

    wait_for(lambda: counted() >= 0.98 * total, "the counter to reach the profile", timeout=10)
    assert counted() == pytest.approx(total, rel=0.02)


@everywhere
def test_no_bystander_is_named(stage):
    """A window keeps 48 long stalls, so 1,000 take 25 windows. A guest has no disk, and fewer."""
    ways, rounds = (TIMERS * 5, 25) if HERE == "host" else (TIMERS, 4)
    # Their timers end apart, so that each interrupts a bystander, and not another victim.
    actors = [stage.actor("lonely", way, 150 + 13 * n, rounds) for n, way in enumerate(ways)]
    readers = [
        stage.actor("lonely", "disk", 0, rounds, stage.file()) for _ in range(5 * (rounds > 4))
    ]
    bystanders = stage.start_bystanders().cgroup
    with stage.slow_disk(readers, 0.2) if readers else ExitStack():
        for actor in actors + readers:
            actor.cue()
        waits = [actor.numbers() for actor in actors + readers for _ in range(rounds)]
        stage.settle()
    assert bystanders.usage_seconds() > rounds / 4
    stage.clear()

    timed, read = ([s for one in some for s in stage.stalls_of(one)] for some in (actors, readers))
    print(f"{len(timed) + len(read)} of {len(waits)} waits were stalls, {len(read)} for the disk")
    assert len(timed) >= 0.8 * rounds * len(actors) and len(read) >= 0.8 * rounds * len(readers)
    named = [s for s in timed if any("cgroup" in cause for cause in s.get("cause", []))]
    named += [
        s for s in read if any(c.get("cgroup") == bystanders.path for c in s.get("cause", []))
    ]
    assert not named, f"{len(named)} name a bystander, such as {show(named[:3])}"

    blamed = stage.daemon.metrics().select(BLAME, cause_cgroup=bystanders.path)
    victims = {actor.cgroup.path for actor in actors + readers}
    blamed = [one for one in blamed if one.labels["cgroup"] in victims and one.value]
    assert {one.labels["reason"] for one in blamed} <= {"runqueue"}, blamed


def test_causes_survive_a_restart(stage):
    actor = stage.actor("chain", "compute", 500, *MIXED)
    stage.settle()
    [stall] = play(stage, actor)
    check_chain(stage, actor, stall, MIXED)
    asked = [{"id": stall["id"], "view": "cause"}, *({"id": c["id"]} for c in stall["cause"])]
    asked.append(
        {"type": "blame", "tid": stall["tid"], "reason": "lock", "from_": time.time() - 60}
    )
    before = [stage.daemon.folded(**params).stacks for params in asked]
    assert all(before), (asked, stall)

    stage.clear()
    stage.daemon.stop()
    stage.start()
    assert stage.stalls_of(actor)[0] == stall
    assert [stage.daemon.folded(**params).stacks for params in asked] == before
