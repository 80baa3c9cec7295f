"""Compares the daemon's stalls with what was planted, and says why one does not match."""

import json
import re
from datetime import datetime

from incidents.host import INCIDENTS, WINDOW

WAITS_FOR_A_CPU = ("runqueue", "throttled")


def tolerance(seconds):
    """How far a stall's length and its end may be from the victim's own measure.

    The victim reads its clock around the whole operation. That adds the work on either side of the
    wait, usually under 1 ms, and the time in the run queue after it. And a row may stand for a like
    wait of the steady load, which began a moment earlier.
    """
    return 0.02 + 0.05 * seconds


def allowed_misses(planted):
    """One in twenty. A shorter run may miss one too, unless that is all it has."""
    return min(max(1, planted // 20), planted - 1)


def end_of(stall):
    return datetime.fromisoformat(stall["end"].replace("Z", "+00:00")).timestamp()


def has_function(stack, function):
    """A frame may have a module before the name, or a compiler's suffix after it."""
    return any(re.search(rf"\b{re.escape(function)}\b", frame) for frame in stack)


def describe(stall):
    fields = ("reason", "detail", "function", "count", "cgroup", "thread", "pid", "tid", "id")
    known = " ".join(f"{field}={stall[field]}" for field in fields if field in stall)
    return f"{stall['seconds']:.3f} s until {end_of(stall):.3f} {known}"


def why_idle(run, stall):
    """Says why the suite knows this stall for an idle wait, or returns None."""
    service = run.host.service_of(stall["cgroup"])
    if stall["reason"] in WAITS_FOR_A_CPU:
        return None
    if service.only_idles:
        return "its program never has work"
    if stall["reason"] != "busy":
        for stack in run.daemon.folded(id=stall["id"]).stacks:
            if service.is_idle_at(stack):
                return f"it waits for work at {';'.join(stack)}"
    if any(stall.get("tid") in tids for _, tids in run.deadlocks) and stall["reason"] == "lock":
        return None
    # This also finds an idle wait whose stack is broken.
    if stall["seconds"] > 1 + max(planted.truth.seconds for planted in run.planted):
        return "it is much longer than any incident"
    return None


def faults_of(run, planted, stall):
    incident, truth = planted.incident, planted.truth
    faults = []
    if abs(stall["seconds"] - truth.seconds) > tolerance(truth.seconds):
        faults.append(f"its length is {stall['seconds']:.3f} s")
    elif abs(end_of(stall) - truth.end) > tolerance(truth.seconds):
        faults.append(f"its end is off by {end_of(stall) - truth.end:+.3f} s")
    if stall["reason"] != incident.reason:
        faults.append(f"its reason is {stall['reason']}, not {incident.reason}")
    if incident.detail and stall.get("detail") != incident.detail:
        faults.append(f"its detail is {stall.get('detail')}, not {incident.detail}")
    stacks = run.daemon.folded(id=stall["id"]).stacks
    if not any(has_function(stack, incident.function) for stack in stacks):
        faults.append(f"its profile lacks {incident.function}")
    return faults


def stalls_around(run, planted):
    span = run.span(planted.window, planted.window + WINDOW)
    return run.stalls(pid=planted.truth.pid, **span)


def closest_stall(run, planted):
    """Returns what is wrong with the stall that matches best, and that stall."""
    truth = planted.truth

    def overlap(stall):
        return min(end_of(stall), truth.end) - max(end_of(stall) - stall["seconds"], truth.start)

    candidates = [
        (faults_of(run, planted, stall), stall)
        for stall in stalls_around(run, planted)
        if overlap(stall) > truth.seconds / 4 and not why_idle(run, stall)
    ]
    return min(candidates, key=lambda found: len(found[0]), default=(["it is not listed"], None))


def why_missed(run, planted):
    return "; ".join(closest_stall(run, planted)[0])


def why_misattributed(run, planted):
    """Says what is wrong with the stall's causes, if anything."""
    culprit, root = planted.incident.culprit, planted.truth.root
    _, stall = closest_stall(run, planted)
    if not stall:
        return "it is not listed"
    chain = [cause for cause in stall.get("cause", []) if cause["relation"] != "wrote_to_disk"]
    if not culprit:
        return "it has a cause, though it held itself up" if chain else None
    if not chain:
        return "it has no cause"
    if chain[-1].get("tid") != root:
        return f"its root is {chain[-1].get('comm')} {chain[-1].get('tid')}, not {root}"
    profile = run.daemon.folded(id=stall["id"], view="cause")
    share = profile.sum(lambda stack: has_function(stack, culprit)) / max(profile.total, 1)
    return None if share > 0.5 else f"{culprit} is {share:.0%} of view=cause"


def cause_evidence(run, planted):
    _, stall = closest_stall(run, planted)
    if not stall:
        return evidence(run, planted)
    profile = run.daemon.get("/profile", id=stall["id"], view="cause", format="folded")
    return f"{json.dumps(stall)}\n{profile.text[:4000]}"


def evidence(run, planted):
    """The victim's nearest stalls, and its stacks in that window."""
    nearest = sorted(stalls_around(run, planted), key=lambda s: abs(end_of(s) - planted.truth.end))
    lines = [f"It ended at {planted.truth.end:.3f}. The process's nearest stalls:"]
    lines += [f"  {describe(stall)}" for stall in nearest[:5]] or ["  none"]
    for kind in ["offcpu", "cpu"] if planted.incident.reason == "busy" else ["offcpu"]:
        at = planted.window + WINDOW / 2
        profile = run.daemon.folded(type=kind, pid=planted.truth.pid, at=at, group_by="reason")
        lines += [f"Its {kind} stacks in that window:", repr(profile)]
    return "\n".join(lines)


def find_misses(run, judge=why_missed):
    """Maps each planted stall with which `judge` finds fault to the reason."""
    return {planted: why for planted in run.planted if (why := judge(run, planted))}


def table(run, misses, heading="found"):
    lines = [f"{'incident':24} {heading:>5}/planted  true lengths"]
    for incident in INCIDENTS:
        planted = run.of(incident)
        missed = [one for one in planted if one in misses]
        lengths = [one.truth.seconds for one in planted]
        lines.append(
            f"{incident.name:24} {len(planted) - len(missed):5}/{len(planted):<7}"
            f"  {min(lengths):.2f} to {max(lengths):.2f} s"
        )
        for one in missed:
            number = planted.index(one) + 1
            lines.append(f"    round {number}, {one.truth.seconds:.3f} s: {misses[one]}")
    lines.append(f"{'all':24} {len(run.planted) - len(misses):5}/{len(run.planted)}")
    lines.append(f"The steady load took {run.steady_cores:.2f} cores.")
    return "\n".join(lines)
