"""Every thread is always either running or waiting, so its `wall` total is the time that passed."""

import random
import re
from collections import Counter
from pathlib import Path

TOLERANCE = 0.05
THREADS_ASKED_SINGLY = 40
QUERIES = ("group_by=pid", "pid=", "group_by=tid", "tid=")


def threads_in(cgroup):
    """Maps the pid of each process in the cgroup's children to its tids."""
    pids = [pid for child in cgroup.children for pid in child.pids()]
    tids = {pid: {int(task.name) for task in Path(f"/proc/{pid}/task").glob("*")} for pid in pids}
    return {pid: found for pid, found in tids.items() if found}


def totals(daemon, query, ids, span):
    """Maps each pid or tid to its seconds, asked for in the way that `query` names."""
    if not query.startswith("group_by="):
        ask = {n: {query.rstrip("="): n, **span} for n in ids}
        return {n: daemon.folded(type="wall", **params).total / 1e9 for n, params in ask.items()}
    seconds = Counter()
    profile = daemon.folded(type="wall", group_by=query.removeprefix("group_by="), **span)
    for stack, value in profile.stacks.items():
        if number := re.search(r"\d+", stack[0]):
            seconds[int(number[0])] += value / 1e9
    return seconds


def check_wall(daemon, query, before, after, span, seconds):
    """`before` and `after` are threads_in() at the two ends of `span`, which lasts `seconds`."""
    lasting = {pid: before[pid] & after[pid] for pid in before.keys() & after.keys()}
    if "pid" in query:
        # A thread that began or ended meanwhile adds some part of the time.
        threads = {pid: (len(tids), len(before[pid] | after[pid])) for pid, tids in lasting.items()}
    else:
        threads = {tid: (1, 1) for tids in lasting.values() for tid in tids}
    if query == "tid=":
        # A request for each would take long, so it asks for each process's first and last thread,
        # and some others.
        asked = {pick(tids) for tids in lasting.values() for pick in (min, max)}
        asked.update(random.Random(0).choices(sorted(threads), k=THREADS_ASKED_SINGLY))
        threads = {tid: threads[tid] for tid in asked}
    assert threads

    found = totals(daemon, query, threads, span)
    wrong = [
        f"{n} ({name_of(n)}) has {found[n]:.1f} s, not {least * seconds}"
        for n, (least, most) in sorted(threads.items())
        if not least * (1 - TOLERANCE) <= found[n] / seconds <= most * (1 + TOLERANCE)
    ]
    if wrong:
        raise AssertionError("\n".join([f"{len(wrong)} of {len(threads)} are wrong:", *wrong[:30]]))


def name_of(tid):
    try:
        return Path(f"/proc/{tid}/comm").read_text().strip()
    except OSError:
        return "ended"
