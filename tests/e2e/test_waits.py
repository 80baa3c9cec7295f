"""Every wait is counted, under the right reason, and adds up."""

import subprocess
import time
from pathlib import Path

import pytest

from harness.bpf import map_entries
from harness.paths import WORKLOADS
from harness.sampling import lost_samples
from harness.waiting import wait_for

TOTAL = "cpulens_cgroup_offcpu_seconds_total"
COUNT = "cpulens_offcpu_seconds_count"
REASONS = {
    "mutex": "lock",
    "flock": "lock",
    "condition": "park",
    "socket": "io",
    "epoll": "poll",
    "sleep": "sleep",
}
DISK_REASONS = {"fsync": "disk", "faults": "memory"}
ONE_CPU = ("taskset", "-c", "0")


@pytest.fixture
def undisturbed(cgroup):
    """For tests of a share of all waiting, to which other programs would add run-queue time."""
    cgroup.favour()


def waited(daemon, group):
    """Seconds by reason."""
    found = daemon.metrics().select(TOTAL, cgroup=group.path)
    return {series.labels["reason"]: series.value for series in found}


def start_waiting(cgroup, mode, directory):
    group = cgroup.child(mode)
    directory.mkdir()
    process = group.spawn(WORKLOADS / "waits", mode, directory, stdout=subprocess.PIPE)
    if partner := int(process.stdout.readline()):
        cgroup.child(f"{mode}-partner").adopt(partner)
    return group


def check_reasons(daemon, expected, ignored=None):
    """`expected` maps each cgroup to its reason, and to the function that waits."""
    start, before = time.time(), {group: waited(daemon, group) for group in expected}

    def growth(group):
        now = waited(daemon, group)
        return {r: s - before[group].get(r, 0) for r, s in now.items() if r != ignored}

    for group, (reason, function) in expected.items():
        wait_for(lambda: sum(growth(group).values()) > 1.5, f"{group.path} to wait")
        grown = growth(group)
        assert grown[reason] > 0.9 * sum(grown.values()), (group.path, grown)

        profile = daemon.folded(type="offcpu", cgroup=group.path, reason=reason, from_=start + 1)
        assert profile.share_under("main", function) > 0.9, profile
        assert profile.whole_share() > 0.9, profile


@pytest.mark.guest("amd64", "arm64")
@pytest.mark.long
def test_reasons_for_blocking(cgroup, watch, tmp_path, undisturbed):
    daemon = watch()
    expected = {
        start_waiting(cgroup, mode, tmp_path / mode): (reason, f"wait_for_{mode}")
        for mode, reason in REASONS.items()
    }
    wait_for(lambda: daemon.folded(type="offcpu", seconds=0.5).under("wait_for_sleep"), "the names")
    check_reasons(daemon, expected)


@pytest.mark.parametrize("mode", DISK_REASONS)
@pytest.mark.long
def test_reasons_for_waiting_on_a_disk(cgroup, watch, tmp_path, mode, undisturbed):
    """A fast disk answers about as soon as a busy CPU is free, so only blocked time is judged."""
    if subprocess.check_output(["stat", "-fc", "%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("the temporary directory is on no disk")
    daemon = watch()
    group = start_waiting(cgroup, mode, tmp_path / mode)
    check_reasons(daemon, {group: (DISK_REASONS[mode], f"wait_for_{mode}")}, ignored="runqueue")


def test_a_kernel_lock(cgroup, watch, tmp_path):
    """The waiter spins between its waits, so only the time that it is blocked is judged."""
    daemon = watch()
    group = start_waiting(cgroup, "inode", tmp_path / "inode")
    wait_for(lambda: waited(daemon, group)["lock"] > 0.5, "waits for the inode's lock")
    assert waited(daemon, group)["other"] < 0.05
    profile = daemon.folded(type="lock", cgroup=group.path)
    assert profile.share_under("wait_for_inode") > 0.9, profile


@pytest.mark.long
def test_a_quota_on_an_ancestor(cgroup, watch, undisturbed):
    cgroup.set_quota(0.2)
    leaf = cgroup.child("middle").child("leaf")
    daemon = watch()
    spinner = leaf.spawn(WORKLOADS / "spin")
    check_reasons(daemon, {leaf: ("throttled", "burn_the_quota")})

    spinner.kill()
    spinner.wait()
    assert waited(daemon, leaf)["throttled"] == pytest.approx(cgroup.throttled_seconds(), rel=0.1)
    assert daemon.metrics().value(COUNT, reason="throttled") > 10


@pytest.mark.long
def test_two_spinners_on_one_cpu(cgroup, watch, undisturbed):
    pair, victim, hog = (cgroup.child(name) for name in ("pair", "victim", "hog"))
    daemon = watch()
    for _ in range(2):
        pair.spawn(*ONE_CPU, WORKLOADS / "spin")
    check_reasons(daemon, {pair: ("runqueue", "burn_the_quota")})
    pair.kill()

    victim.spawn(*ONE_CPU, WORKLOADS / "spin")
    hog.spawn(*ONE_CPU, WORKLOADS / "split", 100)
    wait_for(lambda: waited(daemon, victim).get("runqueue", 0) > 0.5, "the victim to wait")

    metrics = daemon.metrics()
    for group, holder in ((pair, "same_cgroup"), (victim, "other_cgroup")):
        held = metrics.value(
            "cpulens_cgroup_runqueue_seconds_total", cgroup=group.path, holder=holder
        )
        assert held > 0.5 * metrics.value(TOTAL, cgroup=group.path, reason="runqueue")

    def blames_the_hog():
        stalls = daemon.get("/api/v1/stalls", cgroup=victim.path, reason="runqueue").json()[
            "stalls"
        ]
        return [stall for stall in stalls if stall.get("holder", {}).get("cgroup") == hog.path]

    stall = wait_for(blames_the_hog, "a stall that the hog caused")[0]
    assert (stall["holder"]["comm"], stall["holder"]["pid"]) == ("split", hog.processes[0].pid)


@pytest.mark.guest("amd64-6.1")
@pytest.mark.long
def test_runnable_time_agrees_with_the_threads_own_clocks(cgroup, watch, undisturbed):
    """Threads that never block share a quota: whatever they did not run, they were held back."""
    cgroup.set_quota(0.5)
    daemon = watch()
    workload = cgroup.spawn(WORKLOADS / "stalls", "busy", 6, stdout=subprocess.PIPE)
    lived, _, ran = map(float, workload.stdout.readline().split())

    waits = waited(daemon, cgroup)
    assert ran + waits["runqueue"] + waits["throttled"] == pytest.approx(lived, rel=0.05)
    assert waits["throttled"] > lived / 4


@pytest.mark.guest("amd64-6.12")
@pytest.mark.long
def test_a_sleep_is_split_from_the_lateness_after_it(second_cpu, cgroup, watch, machine):
    """More threads than CPUs, each burning its slice and then sleeping, so they also migrate."""
    daemon = watch("--collector.offcpu.histogram-reasons=all")
    workload = cgroup.spawn(WORKLOADS / "stalls", "slices", 16, stdout=subprocess.PIPE)
    lived, slept, ran = map(float, workload.stdout.readline().split())

    waits = waited(daemon, cgroup)
    # A timer fires late, but never early, while an emulator waits for a CPU of its host.
    assert 0.95 * slept < waits["sleep"] < (1.05 if machine == "host" else 1.25) * slept
    assert waits["runqueue"] == pytest.approx(lived - slept - ran, abs=0.05 * lived)
    assert ran + waits["sleep"] + waits["runqueue"] == pytest.approx(lived, rel=0.05)

    metrics = daemon.metrics()
    assert metrics.value(COUNT, reason="sleep") == 16 * 25
    assert metrics.value("cpulens_offcpu_seconds_bucket", reason="sleep", le="0.015625") == 0
    for reason in ("sleep", "runqueue"):
        sampled = daemon.folded(type="offcpu", reason=reason).total / 1e9
        counted = metrics.value("cpulens_offcpu_seconds_sum", reason=reason)
        assert sampled == pytest.approx(counted, rel=0.15, abs=0.05), reason


@pytest.mark.long
def test_short_waits_are_sampled_without_bias(cgroup, watch):
    daemon = watch()
    storm = cgroup.spawn(WORKLOADS / "stalls", "storm", stdout=subprocess.DEVNULL)
    wait_for(lambda: waited(daemon, cgroup).get("runqueue", 0) > 1.5, "enough waiting")
    wait_for(lambda: daemon.metrics().total(COUNT, reason="lock") > 50_000, "enough waits")
    storm.kill()
    storm.wait()

    metrics = daemon.metrics()
    for reason in ("lock", "runqueue"):
        sampled = daemon.folded(type="offcpu", reason=reason).total / 1e9
        assert sampled == pytest.approx(
            metrics.value("cpulens_offcpu_seconds_sum", reason=reason), rel=0.15, abs=0.1
        )
    assert metrics.total("cpulens_profile_samples_total", type="offcpu") < metrics.total(COUNT) / 20


def test_musls_condition_variables_are_not_locks(cgroup, watch):
    daemon = watch()
    parked, stuck = cgroup.child("parked"), cgroup.child("stuck")
    parked.spawn(WORKLOADS / "stalls-musl", "pool", 4, stdout=subprocess.DEVNULL)
    stuck.spawn(WORKLOADS / "stalls-musl", "deadlock", stdout=subprocess.DEVNULL)
    wait_for(lambda: waited(daemon, stuck).get("lock", 0) > 1, "musl's mutex to count as a lock")
    assert waited(daemon, parked)["lock"] < 0.05 * waited(daemon, parked)["park"]


def test_series_begin_at_zero_and_end_with_their_cgroup(cgroup, watch):
    early = cgroup.child("early")
    early.spawn("sleep", "1000")
    daemon = watch()
    metrics = daemon.metrics()
    assert len(waited(daemon, early)) == 10 and waited(daemon, early)["lock"] == 0
    histograms = metrics.select(COUNT, cgroup=early.path)
    assert {series.labels["reason"] for series in histograms} == {"runqueue", "lock", "disk"}

    early.set_quota(1)
    wait_for(
        lambda: daemon.metrics().value(COUNT, reason="throttled") == 0,
        "the histogram that a quota brings",
    )
    early.remove()
    assert waited(daemon, early) == {}


def test_cgroups_beyond_the_limit_share_one_series(cgroup, watch):
    daemon = watch("--collector.cgroup.max=3")
    for number in range(50):
        brief = cgroup.child(f"brief-{number}")
        brief.spawn("true").wait()
        brief.remove()
    assert daemon.metrics().select(TOTAL) == []

    for number in range(5):
        cgroup.child(f"lasting-{number}").spawn("sleep", "1000")
    wait_for(lambda: daemon.metrics().value(TOTAL, cgroup="[overflow]", reason="sleep"), "overflow")
    assert len(daemon.metrics().select(TOTAL, reason="sleep")) == 2 + 1  # Their parent has a place.


def test_each_of_many_cgroups_has_its_own_waits_alone(cgroup, watch):
    """There are more than the probes have quick places for, and later ones inherit those."""
    daemon = watch()

    def n_with_time(reason):
        return sum(series.value > 0 for series in daemon.metrics().select(TOTAL, reason=reason))

    def start_many(reason, *command):
        groups = [cgroup.child(f"{reason}-{number}") for number in range(140)]
        for group in groups:
            group.spawn(*command, stdin=subprocess.PIPE)
        wait_for(lambda: n_with_time(reason) == len(groups), f"every cgroup's {reason}")
        return groups

    for group in start_many("sleep", "sleep", "1000"):
        group.remove()
    start_many("io", "cat")
    assert n_with_time("sleep") == 0


def test_a_busy_cgroup_displaces_others_and_no_wait_is_lost(cgroup, watch):
    """Each CPU keeps the counts of 16 cgroups. The others share theirs, which is slower."""
    daemon = watch()
    quiet = [cgroup.child(f"quiet-{number}") for number in range(20)]
    cats = [group.spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE) for group in quiet]
    busy = cgroup.child("busy")

    def echo(rounds):
        for cat in cats * rounds:
            cat.stdin.write(b"\n")
            cat.stdin.flush()
            cat.stdout.readline()

    def miscounts():
        """By the kernel's count. A thread that sleeps is in a wait that has not ended."""
        metrics = daemon.metrics()
        for group, cat in zip(quiet, cats):
            runs = int(Path(f"/proc/{cat.pid}/schedstat").read_text().split()[2])
            yield metrics.total(COUNT, cgroup=group.path, reason="runqueue") - runs

    def shared_waits():
        counts = map_entries(daemon, "waits")[busy.directory.stat().st_ino]
        return sum(counts["reasons"][0]["buckets"])

    def busy_has_a_place():
        before = shared_waits(), daemon.metrics().total(COUNT, cgroup=busy.path, reason="runqueue")
        time.sleep(0.2)
        counted = daemon.metrics().total(COUNT, cgroup=busy.path, reason="runqueue")
        return counted > before[1] + 100 and shared_waits() == before[0]

    def settled_miscounts():
        time.sleep(0.1)
        return list(miscounts())

    echo(50)
    before = settled_miscounts()
    busy.spawn(WORKLOADS / "stalls", "storm", stdout=subprocess.PIPE).stdout.readline()
    wait_for(busy_has_a_place, "the busy cgroup to get a place")
    busy.kill()
    echo(50)
    # Some kernels skip the probe for a few switches.
    assert settled_miscounts() == pytest.approx(before, abs=10)


@pytest.mark.long
def test_ten_thousand_threads_and_a_storm(cgroup, watch):
    daemon = watch()
    crowd = cgroup.child("crowd")
    crowd.spawn(WORKLOADS / "stalls", "parked", 10_000, stdout=subprocess.PIPE).stdout.readline()
    cgroup.child("storm").spawn(WORKLOADS / "stalls", "storm", stdout=subprocess.DEVNULL)

    def threads_in_the_profile():
        return daemon.folded(type="offcpu", reason="park", seconds=1).under("idle") / 1e9

    wait_for(lambda: threads_in_the_profile() == pytest.approx(10_000, rel=0.1), "every thread")
    assert daemon.metrics().value(TOTAL, cgroup=crowd.path, reason="park") > 10_000
    assert (
        lost_samples(daemon, cause="stack_limit") == lost_samples(daemon, cause="window_full") == 0
    )


@pytest.mark.guest("amd64-6.1")
@pytest.mark.parametrize("ending", ["asleep", "woken", "left the targets"])
def test_a_sleeping_thread_that_is_moved(cgroup, watch, ending):
    def counted(group):
        return waited(daemon, group).get("io", 0)

    def sampled(group):
        return daemon.folded(type="offcpu", cgroup=group.path, reason="io").total / 1e9

    old, new = cgroup.child("old"), cgroup.child("new")
    flags = [f"--target.exclude-cgroup={new.path}"] if ending == "left the targets" else []
    daemon = watch(*flags, f"--profile.window={'1h' if ending == 'woken' else '1s'}")
    reader = old.spawn("cat", stdin=subprocess.PIPE)
    wait_for(lambda: counted(old) > 0.5, "the reader to wait")
    new.adopt(reader.pid)
    if ending == "asleep":
        wait_for(lambda: counted(new) > 1, "the wait to go on in the new cgroup")
    elif ending == "left the targets":
        wait_for(lambda: counted(old) == counted(old), "the old cgroup's counter to stop")
    reader.communicate()

    assert counted(old) > 0.5 and (ending == "asleep" or counted(new) == 0)
    for group in (old, new):
        assert sampled(group) == pytest.approx(counted(group), abs=0.02), group.path
