"""All families and the profiles agree on which cgroups they show, and on their labels."""

import os

import pytest

from harness.paths import WORKLOADS
from harness.waiting import wait_for

INFO = "cpulens_cgroup_info"
USAGE = "cpulens_cgroup_cpu_usage_seconds_total"
WAITS = "cpulens_cgroup_offcpu_seconds_total"
EVENTS = "cpulens_cgroup_pmu_events_total"
CLOCK = "--collector.pmu.events=cpu-clock"


def labels(metrics, name):
    return {series.labels["cgroup"] for series in metrics.select(name)}


def check_each_is_its_own(daemon, pids):
    """`pids` has the one busy process of each cgroup, by its label."""
    wait_for(lambda: labels(daemon.metrics(), EVENTS) == set(pids), "events in each cgroup")
    metrics = daemon.metrics()
    assert labels(metrics, WAITS) == set(pids) <= labels(metrics, INFO) == labels(metrics, USAGE)
    assert {series.value for series in metrics.select("cpulens_collector_success")} == {1}
    for label, pid in pids.items():
        wait_for(lambda: daemon.folded(cgroup=label, pid=pid).total, f"the profile of {label}")
        for other in set(pids.values()) - {pid}:
            assert not daemon.folded(cgroup=label, pid=other).total


def test_names_that_differ_in_bytes_that_are_not_utf8(cgroup, watch):
    cgroup.set_quota(0.5)
    daemon = watch(CLOCK, "--profile.frequency=99")
    names = {b"x\xfe": "x\ufffdFE", b"x\xff": "x\ufffdFF", b"x\\xff": "x\\xff"}
    pids = {
        f"{cgroup.path}/{label}": cgroup.child(os.fsdecode(name)).spawn(WORKLOADS / "spin").pid
        for name, label in names.items()
    }
    check_each_is_its_own(daemon, pids)


@pytest.mark.parametrize("name", ["x\ufffdFE", os.fsdecode(b"x\xfe")], ids=["label", "bytes"])
def test_such_a_name_as_a_target(cgroup, start_daemon, name):
    for raw in (b"x\xfe", b"x\xff"):
        cgroup.child(os.fsdecode(raw)).spawn("sleep", "1000")
    metrics = start_daemon(f"--target.cgroup={cgroup.path}/{name}").metrics()
    assert labels(metrics, WAITS) == labels(metrics, INFO) == {f"{cgroup.path}/x\ufffdFE"}


@pytest.mark.parametrize("names", [["d"] * 33, ["n" * 250] * 4], ids=["deep", "long"])
def test_paths_that_the_probes_cut(cgroup, watch, names):
    cgroup.set_quota(0.5)
    daemon = watch(CLOCK, "--profile.frequency=99")
    chain = [cgroup]
    for name in names:
        chain.append(chain[-1].child(name))
    whole = [g.path for g in chain if g.path.count("/") < 32 and len(g.path) < 895][-1]
    pids = {
        f"{whole}/[cgroup {leaf.directory.stat().st_ino}]": leaf.spawn(WORKLOADS / "spin").pid
        for leaf in (chain[-1].child("left"), chain[-1].child("right"))
    }
    check_each_is_its_own(daemon, pids)


@pytest.mark.guest("amd64-6.1")
def test_one_choice_of_cgroups_for_all_families(cgroup, watch):
    def overflow():
        return daemon.metrics().value(WAITS, cgroup="[overflow]", reason="sleep")

    for number in range(4):
        cgroup.child(f"empty-{number}")
    busy = [cgroup.child(f"busy-{number}") for number in reversed(range(8))]
    for group in busy:
        group.spawn("sleep", "1000")
    daemon = watch(CLOCK, "--collector.cgroup.max=4")
    spinners = [group.spawn(WORKLOADS / "spin") for group in (busy[0], busy[-1])]

    wait_for(lambda: len(labels(daemon.metrics(), EVENTS)) == 2, "the events of both spinners")
    for spinner in spinners:
        spinner.kill()
    metrics = daemon.metrics()
    chosen = {group.path for group in busy[-3:]}
    assert labels(metrics, INFO) == chosen | {cgroup.path}
    assert labels(metrics, WAITS) == chosen | {"[overflow]"}
    assert labels(metrics, EVENTS) == {busy[-1].path, "[overflow]"}
    one = metrics.value(WAITS, cgroup=busy[-2].path, reason="sleep")
    assert metrics.value(WAITS, cgroup="[overflow]", reason="sleep") == pytest.approx(5 * one, 0.1)

    # One without a place goes, and then one with a place, which another inherits.
    before = overflow()
    busy[0].remove()
    busy[-1].remove()
    assert overflow() >= before
    metrics = daemon.metrics()
    assert labels(metrics, WAITS) - labels(metrics, INFO) == {"[overflow]"}
    assert busy[-4].path in labels(metrics, WAITS)
