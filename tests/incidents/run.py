"""Plants every incident once a round, and keeps what the tests will need to judge the daemon."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

from harness.daemon import OPENMETRICS
from harness.metrics import Metrics
from incidents.host import WINDOW
from incidents.parts import Incident, Service, Truth
from incidents.wall import threads_in

ROUNDS = int(os.environ.get("INCIDENT_ROUNDS", 5))
# A round's windows. Two cores have no time for all the incidents in one.
SHIFTS = 2
# Seconds from a window's start to its first incident, between the starts of two services, and
# between two incidents of one service.
LEAD, STAGGER, PAUSE = 0.5, 0.3, 0.3
# A deadlock is looked for as a window ends, so it lasts this long on either side of that.
DEADLOCK_BEFORE, DEADLOCK_AFTER = 1.5, 0.8


def sleep_until(instant):
    time.sleep(max(0, instant - time.time()))


class Scrape:
    """It is parsed later, so that parsing does not delay an incident."""

    def __init__(self, daemon):
        self.text = daemon.get("/metrics", OPENMETRICS).ok().text

    @cached_property
    def metrics(self):
        return Metrics(self.text)


@dataclass(frozen=True, eq=False)
class Planted:
    incident: Incident
    service: Service
    window: int  # its start
    truth: Truth
    before: Scrape
    after: Scrape

    def __str__(self):
        return (
            f"{self.incident.name}: pid {self.truth.pid} for {self.truth.seconds:.3f} s,"
            f" until {self.truth.end - self.window:.3f} s into the window at {self.window}"
        )


class Run:
    """`windows` holds the start of each window with incidents. The daemon's first has none."""

    def __init__(self, host, rounds=ROUNDS):
        self.host, self.daemon = host, host.daemon
        self.started = time.time()
        first = (int(self.started) + 2) // WINDOW * WINDOW + WINDOW
        self.windows = range(first, first + rounds * SHIFTS * WINDOW, WINDOW)
        self.planted = []
        self.deadlocks = []  # each has its window's start and its threads' tids
        # By a window's start: a scrape from its middle, and the threads that lived as it began.
        self.scrapes, self.threads = {}, {}
        self.cpu = threading.Lock()

    def play(self):
        victims = [service for service in self.host.services.values() if service.incidents]
        with ThreadPoolExecutor(len(victims)) as pool:
            for index, window in enumerate(self.windows):
                number, shift = divmod(index, SHIFTS)
                due = [service for service in victims if service.shift == shift]
                jobs = [
                    pool.submit(self.plant, service, number, window, place)
                    for place, service in enumerate(due)
                ]
                jobs += [
                    pool.submit(self.plant_deadlock, service, window)
                    for service in victims
                    if service.deadlock and service not in due
                ]
                self.observe(window)
                for job in jobs:
                    job.result()
                self.host.check_running()

        # The last window is stored while the load goes on, with no incident in it.
        end = self.windows.stop
        sleep_until(end)
        used, since = self.host.cgroup.usage_seconds(), time.time()
        self.observe(end)
        self.steady_cores = (self.host.cgroup.usage_seconds() - used) / (time.time() - since)
        return self

    def observe(self, window):
        sleep_until(window)
        self.threads[window] = threads_in(self.host.cgroup)
        sleep_until(window + WINDOW / 2)
        self.scrapes[window] = Scrape(self.daemon)

    def plant(self, service, number, window, place):
        sleep_until(window + LEAD + place * STAGGER)
        before = Scrape(self.daemon)
        for incident in service.incidents:
            with self.cpu if incident.burns_cpu else nullcontext():
                truth = incident.plant(service, incident.lengths[number % len(incident.lengths)])
            time.sleep(PAUSE)
            after = Scrape(self.daemon)
            self.planted.append(Planted(incident, service, window, truth, before, after))
            before = after

    def plant_deadlock(self, service, window):
        sleep_until(window + WINDOW - DEADLOCK_BEFORE)
        self.deadlocks.append((window, service.deadlock(DEADLOCK_BEFORE + DEADLOCK_AFTER)))

    def of(self, incident):
        return [planted for planted in self.planted if planted.incident is incident]

    def span(self, start=None, end=None):
        """The parameters that select these whole windows, by default all with incidents."""
        return {
            "from_": (start or self.windows.start) + 0.5,
            "to": (end or self.windows.stop) - 0.5,
        }

    def stalls(self, **params):
        return self.daemon.get("/api/v1/stalls", **{"limit": 1000, **params}).ok().json()["stalls"]
