"""A stripped service in Go, whose waits block no thread."""

from incidents.parts import PROGRAMS, Incident, LineService


def behind_replanning(service, seconds):
    """The holder is a goroutine that sleeps, so the cause must name no thread."""
    with service.holding("replan", seconds):
        return service.timed("route")


class Dispatch(LineService):
    name = "dispatch"
    idle = r"awaitParcels|\.Accept|Scanner\)\.Scan|runtime\.(notesleep|netpoll|sysmon)\b"
    shift = 1
    incidents = (
        Incident(
            "Go mutex",
            behind_replanning,
            "lock",
            "findRoute",
            "sync.Mutex",
            culprit="planRoutes",
            # Sampling finds the end of a wait of this length well within the suite's tolerance.
            lengths=(1.6,),
            is_sampled=True,
        ),
    )

    def start(self):
        self.listen([PROGRAMS / "dispatch"])
        self.host.load(self.port, 10, "keep-alive", "ping 0")
        self.host.load(self.port, 5, "reconnect", "ping 0")
