"""On a realistic host, with default settings, the stalls are the incidents, with their causes.

All these tests judge one run. INCIDENT_ROUNDS says how often it plants each incident.
"""

import os
from collections import Counter
from itertools import product

import pytest

from incidents.explanations import explain, rank_of
from incidents.host import INCIDENTS, WINDOW, running_host
from incidents.run import SHIFTS, Run, sleep_until
from incidents.verdicts import (
    WAITS_FOR_A_CPU,
    allowed_misses,
    cause_evidence,
    describe,
    evidence,
    find_misses,
    has_function,
    table,
    tolerance,
    why_idle,
    why_misattributed,
)
from incidents.wall import QUERIES, check_wall

pytestmark = pytest.mark.long

BUCKET = "cpulens_offcpu_seconds_bucket"
ACTIVE = "cpulens_cgroup_active_offcpu_seconds_total"


def each(*reasons):
    chosen = [incident for incident in INCIDENTS if not reasons or incident.reason in reasons]
    return pytest.mark.parametrize("incident", chosen, ids=lambda incident: incident.name)


def fail_with(problems):
    if problems:
        pytest.fail("\n".join([f"{len(problems)} in all:", *problems[:20]]), pytrace=False)


@pytest.fixture(scope="module")
def run():
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    with running_host() as host:
        yield Run(host).play()


@pytest.fixture(scope="module")
def misses(run):
    found = find_misses(run)
    print(f"\n{table(run, found)}")
    return found


def test_the_host_did_what_the_suite_says(run):
    """If this fails, the fault is the suite's or the machine's, and not the daemon's."""
    assert sum(map(len, run.threads[run.windows.start].values())) > 2000
    assert run.steady_cores < 0.5
    fail_with(
        [
            f"too short, or not inside its window: {planted}"
            for planted in run.planted
            if planted.truth.seconds < 0.2 or planted.truth.end > planted.window + WINDOW - 0.5
        ]
    )


def test_no_idle_wait_is_among_the_first_twenty_stalls(run):
    # The daemon began in one of the windows before the first with incidents.
    spans = [run.span(run.windows.start - 3 * WINDOW, run.windows.start)]
    spans += [run.span(start, start + WINDOW) for start in run.windows]
    listed = {stall["id"]: stall for span in [{}, *spans] for stall in run.stalls(limit=20, **span)}
    assert listed
    fail_with([f"{describe(s)}: {why}" for s in listed.values() if (why := why_idle(run, s))])


def exemplar_stalls(run, **labels):
    """Maps the id of every exemplar of a stall that the run saw to that stall, or to None."""
    stalls = {}
    for scrape, name in product(run.scrapes.values(), (BUCKET, ACTIVE)):
        for series in scrape.metrics.exemplars(name, **labels):
            id, end = series.exemplar.labels["profile_id"], series.exemplar.timestamp
            if id not in stalls:
                near = run.stalls(cgroup=series.labels["cgroup"], from_=end - 1, to=end + 1)
                stalls[id] = next((stall for stall in near if stall["id"] == id), None)
    return stalls


def test_no_idle_wait_is_an_exemplar(run):
    stalls = exemplar_stalls(run)
    assert stalls
    fail_with([f"the exemplar {id} is no listed stall" for id, s in stalls.items() if not s])
    fail_with([f"{describe(s)}: {why}" for s in stalls.values() if (why := why_idle(run, s))])


@each()
def test_the_incident_is_listed(run, misses, incident):
    missed = [planted for planted in run.of(incident) if planted in misses]
    if len(missed) > allowed_misses(len(run.of(incident))):
        fail_with([f"{one}: {misses[one]}\n{evidence(run, one)}\n" for one in missed])


def test_nineteen_in_twenty_are_listed(run, misses):
    if len(misses) > allowed_misses(len(run.planted)):
        pytest.fail(table(run, misses), pytrace=False)


@pytest.fixture(scope="module")
def wrong_causes(run):
    found = find_misses(run, why_misattributed)
    print(f"\n{table(run, found, 'cause')}")
    return found


@each()
def test_the_cause_is_the_root_thread_in_its_slow_function(run, wrong_causes, incident):
    planted = run.of(incident)
    wrong = [one for one in planted if one in wrong_causes]
    # These two are wrong about once in twenty, which five rounds can see twice.
    is_rough = incident.name in ("nginx, Python, Redis", "monitor") and 5 <= len(planted) < 20
    if len(wrong) > allowed_misses(len(planted)) + is_rough:
        fail_with([f"{one}: {wrong_causes[one]}\n{cause_evidence(run, one)}\n" for one in wrong])


def test_nineteen_in_twenty_have_their_cause(run, wrong_causes):
    if len(wrong_causes) > allowed_misses(len(run.planted)):
        pytest.fail(table(run, wrong_causes, "cause"), pytrace=False)


def test_a_deadlock_is_listed_with_its_cycle(run):
    def is_listed(window, tids):
        stalls = run.stalls(reason="lock", from_=window + WINDOW - 1, to=window + WINDOW + 0.5)
        cycles = [[c.get("tid") for c in stall["cause"]] for stall in stalls if "deadlock" in stall]
        return sorted(cycles) == sorted([list(tids), list(reversed(tids))])

    # In the first round the JVM's lock sites are new, and a new site is examined a window later.
    judged = [deadlock for deadlock in run.deadlocks if deadlock[0] in run.windows[SHIFTS:]]
    if not judged:
        pytest.skip("it takes two rounds")
    missed = [deadlock for deadlock in judged if not is_listed(*deadlock)]
    print(f"\n{len(judged) - len(missed)} of {len(judged)} deadlocks are listed")
    assert len(missed) <= allowed_misses(len(judged))


@pytest.mark.parametrize("query", QUERIES)
def test_wall_time_of_the_last_minute(run, query):
    start, end = run.windows[-60 // WINDOW :].start, run.windows.stop
    before, after = run.threads[start], run.threads[end]
    check_wall(run.daemon, query, before, after, run.span(start, end), end - start)


def active_profile(run, service, **params):
    span = run.span()
    return run.daemon.folded(
        type="offcpu", idle="exclude", cgroup=service.cgroup.path, **span, **params
    )


def test_excluding_idle_waits_empties_the_idle_cgroups(run):
    """What is left of 2,000 threads' time must be small beside the incidents, or it hides them."""
    limit = sum(planted.truth.seconds for planted in run.planted) / 10
    for service in run.host.services.values():
        if service.only_idles:
            profile = active_profile(run, service, group_by="reason")
            blocked = profile.sum(lambda stack: stack[0] not in WAITS_FOR_A_CPU) / 1e9
            assert blocked < limit, f"{service.name}:\n{profile}"


@each("lock", "io", "poll", "sleep", "park")
def test_excluding_idle_waits_keeps_the_incident(run, incident):
    planted = run.of(incident)
    lengths = sorted(one.truth.seconds - tolerance(one.truth.seconds) for one in planted)
    least = sum(lengths[: len(lengths) - allowed_misses(len(lengths))])
    profile = active_profile(run, planted[0].service, reason=incident.reason)
    assert profile.sum(lambda s: has_function(s, incident.function)) / 1e9 >= least, profile


def test_the_counter_of_active_waits_agrees_with_the_profile(run):
    """The counter grows as a window ends, so a scrape in mid-window holds all earlier windows."""
    first, last = (run.scrapes[at].metrics for at in (run.windows.start, run.windows.stop))
    assert last.select(ACTIVE), f"{ACTIVE} is absent"
    problems = []
    for service in run.host.services.values():
        profiled, path = Counter(), service.cgroup.path
        for stack, value in active_profile(run, service, group_by="reason").stacks.items():
            profiled[stack[0]] += value / 1e9
        for reason in {*profiled, *(s.labels["reason"] for s in last.select(ACTIVE, cgroup=path))}:
            labels = {"cgroup": path, "reason": reason}
            grown = last.total(ACTIVE, **labels) - first.total(ACTIVE, **labels)
            if grown != pytest.approx(profiled[reason], rel=0.05, abs=0.05):
                problems.append(f"{labels} grew by {grown:.3f} s, not {profiled[reason]:.3f}")
    fail_with(problems)


def lock_labels(planted):
    return {"cgroup": planted.service.cgroup.path, "reason": "lock"}


def buckets_of(planted, after):
    """Maps the `le` of each bucket that may hold the wait, given the tolerance, to its growth."""
    labels, seconds = lock_labels(planted), planted.truth.seconds
    grown, lower, grown_below = {}, 0, 0
    for series in after.metrics.select(BUCKET, **labels):
        le = series.labels["le"]
        cumulative = series.value - planted.before.metrics.total(BUCKET, le=le, **labels)
        if lower - tolerance(seconds) < seconds <= float(le) + tolerance(seconds):
            grown[le] = cumulative - grown_below
        lower, grown_below = float(le), cumulative
    return grown


@each("lock")
def test_the_lock_histogram_has_the_wait(run, incident):
    """A wait at a site that the probes do not know yet gets there once its window is recorded."""

    def is_counted(one):
        later = run.scrapes[one.window + WINDOW]
        return any(buckets_of(one, later).values())

    planted = run.of(incident)
    fail_with([f"{one}: its bucket did not grow" for one in planted if not is_counted(one)])
    at_once = [one for one in planted if any(buckets_of(one, one.after).values())]
    if not incident.is_sampled:
        assert len(at_once) >= len(planted) // 3, "the probes did not learn that it is a lock"


def test_each_exemplar_of_a_lock_opens_a_lock_stall(run):
    """The suite plants far more stalls than the default budget has exemplars."""
    stalls = exemplar_stalls(run, reason="lock").values()
    assert stalls
    for stall in stalls:
        assert stall and stall["reason"] == "lock" and not why_idle(run, stall), stall
        profile = run.daemon.folded(id=stall["id"])
        assert profile.total / 1e9 == pytest.approx(stall["seconds"], rel=0.05), profile


def test_each_services_first_finding_is_one_of_its_incidents(run):
    """Here many overlap, and the base is the calm after. bench_explain.py plants each alone."""
    start, end = run.windows.start, run.windows.stop
    sleep_until(end + 2 * WINDOW)
    base = {"base_from": end + 0.5, "base_to": end + 2 * WINDOW - 0.5}
    victims = [service for service in run.host.services.values() if service.incidents]
    missed = []
    for service in victims:
        findings = explain(run.daemon, start, end, cgroup=service.cgroup.path, **base)
        if not any(rank_of(run.daemon, findings[:1], incident) for incident in service.incidents):
            missed.append(f"{service.name}: {findings}")
    print(
        f"\n{len(victims) - len(missed)} of {len(victims)} services are explained",
        *missed,
        sep="\n",
    )
    assert len(missed) <= len(victims) // 3
