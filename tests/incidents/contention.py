"""Copies of one service in C, whose requests compete for locks, connections and the CPU."""

import os
from contextlib import ExitStack
from dataclasses import replace

from incidents.parts import PROGRAMS, Incident, LineService, behind

WAITERS, CONNECTIONS = 50, 3


class Ledger(LineService):
    idle = r"\b(next_connection|fgets|accept)\b"
    shift = 1
    work, workers, launcher = "sleep", 6, ()
    steady = ("post 20", "balance 0")

    def start(self):
        journal = self.host.folder(self.name) / "journal"
        self.listen([*self.launcher, PROGRAMS / "ledger"], self.workers, self.work, journal)
        if self.steady:
            self.host.load(self.port, 10, "reconnect", *self.steady)


def lock_incidents(holder, culprit, **more):
    return (
        Incident(
            f"{kind}, {holder}", behind(*commands), "lock", victim, kind, culprit=culprit, **more
        )
        for kind, commands, victim in (
            ("mutex", ("settle", "post"), "post_entry"),
            ("rwlock", ("rebuild", "balance"), "read_balance"),
        )
    )


class ComputingLedger(Ledger):
    name, work = "ledger-compute", "compute"
    incidents = tuple(
        lock_incidents("computing", "recompute_totals", lengths=(0.5, 0.7, 0.6), burns_cpu=True)
    )


class SleepingLedger(Ledger):
    name = "ledger-sleep"
    incidents = tuple(lock_incidents("sleeping", "back_off"))


class FlushingLedger(Ledger):
    name, work = "ledger-disk", "disk"
    incidents = tuple(lock_incidents("on the disk", "flush_journal"))


class Convoy(Ledger):
    name, workers = "convoy", WAITERS + 4

    def form_convoy(self, seconds):
        """Each waiter keeps the mutex for 2 ms, so the last, whom another woke, waits longest."""
        with self.holding("settle", seconds) as holder:
            replies = [self.send("post", 2) for _ in range(WAITERS)]
            waits = [self.truth_in(reply) for reply in replies]
        return replace(max(waits, key=lambda wait: wait.seconds), root=holder)

    incidents = (
        Incident(
            f"convoy of {WAITERS}",
            form_convoy,
            "lock",
            "post_entry",
            "mutex",
            culprit="back_off",
            lengths=(0.5, 0.8, 0.4),
            burns_cpu=True,
        ),
    )


def exhausting(holder, victim):
    """Plants a request for a connection while all are in use. The root gives the first back."""

    def plant(service, seconds):
        with ExitStack() as others:
            for _ in range(CONNECTIONS - 1):
                others.enter_context(service.holding(holder, seconds + 0.2))
            return behind(holder, victim)(service, seconds)

    return plant


class Pools(Ledger):
    name, workers = "pools", 12
    steady = ("query 0", "notify 0")
    incidents = tuple(
        Incident(f"pool, {kind}", exhausting(*commands), "park", victim, culprit="back_off")
        for kind, commands, victim in (
            ("condition", ("report", "query"), "run_query"),
            ("semaphore", ("campaign", "notify"), "send_notice"),
        )
    )

    def start(self):
        super().start()
        # Each worker needs a history of requests, to show where its home is.
        self.host.load(self.port, 30, "reconnect", *self.steady)


class OnOneCpu(Ledger):
    work, steady = "compute", ()
    launcher = ("taskset", "-c", max(os.sched_getaffinity(0)))


class Batch(OnOneCpu):
    name = "batch"


class Market(OnOneCpu):
    """It has the least weight that a cgroup can have, so that its neighbour takes all the CPU."""

    name = "market"

    def start(self):
        super().start()
        self.cgroup.disfavour()

    def crowd_out(self, seconds):
        """The scheduler now and then leaves no long pause, so this tries a second time."""
        for _ in range(2):
            with self.send("poll", 0.2) as reply:
                self.starter_in(reply)
                with self.host.services["batch"].holding("batch", seconds) as neighbour:
                    truth = replace(self.truth_in(reply), root=neighbour)
            if truth.seconds >= 0.2:
                break
        return truth

    incidents = (
        Incident(
            "noisy neighbour",
            crowd_out,
            "runqueue",
            "poll_market",
            culprit="recompute_totals",
            lengths=(0.5, 0.7, 0.6),
            burns_cpu=True,
        ),
    )


class Limited(OnOneCpu):
    """It may run for 0.2 s in each 0.6 s."""

    name = "limited"

    def start(self):
        super().start()
        self.cgroup.set_quota(1 / 3, period_us=600_000)

    def use_up_quota(self, _seconds):
        with self.holding("hog") as hog, self.send("tick", 0.22) as reply:
            self.starter_in(reply)
            return replace(self.truth_in(reply), root=hog)

    incidents = (
        Incident(
            "quota used up",
            use_up_quota,
            "throttled",
            "send_heartbeats",
            culprit="compress_archive",
            burns_cpu=True,
        ),
    )
