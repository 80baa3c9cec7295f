"""Copies of one service in Java, started with no flags for us."""

from dataclasses import replace
from pathlib import Path

from incidents.applications import UPSTREAMS_TIMER
from incidents.contention import exhausting
from incidents.parts import PROGRAMS, Incident, LineService, behind, slow


class Warehouse(LineService):
    # A thread that has been given work, and is then stopped by a pause, is no longer idle.
    idle = r"^(?!.*SafepointSynchronize::block).*"
    idle += r"(getTask|nextRequest|\.accept|Reference|Cleaner|CompileBroker|VMThread::run)"
    flags, pause_ms = (), 0

    def start(self):
        java = ("java", "-XX:+PerfDisableSharedMem", *self.flags, "-cp", PROGRAMS, "Warehouse")
        self.listen(java, self.host.services["upstream"].port, self.pause_ms)
        self.host.load(self.port, 20, "reconnect", *self.steady)


class LockingWarehouse(Warehouse):
    name = "warehouse-locks"
    steady = ("shelf 0", "order 0", "stock 0", "route 0")
    incidents = tuple(
        Incident(kind, behind(*commands), "lock", victim, kind, culprit="countStock")
        for kind, commands, victim in (
            ("monitor", ("reshelve", "shelf"), "findShelf"),
            ("ReentrantLock", ("reorder", "order"), "lookUp"),
            ("ReentrantReadWriteLock", ("restock", "stock"), "lookUp"),
            ("StampedLock", ("reroute", "route"), "lookUp"),
        )
    )

    def deadlock(self, seconds):
        with self.send("pack", seconds) as packer, self.send("load") as loader:
            return self.starter_in(packer), self.starter_in(loader)


class FullWarehouse(Warehouse):
    """The serial collector, which a JVM takes in a small container, works in one known thread."""

    name = "warehouse-full"
    flags, pause_ms = ("-XX:+UseSerialGC", "-Xmx1g"), 450
    steady = ("query 0", "ship 2")

    def collect(self, _seconds):
        tasks = Path(f"/proc/{self.pid}/task").iterdir()
        root = next(task for task in tasks if (task / "comm").read_text() == "VM Thread\n")
        return replace(self.timed("tidy"), root=int(root.name))

    incidents = (
        Incident(
            "Java pool", exhausting("report", "query"), "park", "runQuery", culprit="countStock"
        ),
        Incident("Java slow upstream", slow("ship"), "io", "askCarrier", culprit=UPSTREAMS_TIMER),
        Incident(
            "Java full collection",
            collect,
            "gc",
            "tidyHeap",
            "full collection",
            culprit="do_full_collection",
            burns_cpu=True,
        ),
    )
