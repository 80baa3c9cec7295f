"""A service in Node.js, started with no flags for us."""

from incidents.parts import SOURCES, Incident, LineService, slow


class Quotes(LineService):
    name = "quotes"
    idle = r"epoll_p?wait|PlatformWorkerThread|BlockingPop|uv_sem_wait"
    shift = 1
    incidents = (
        Incident(
            "Node.js blocked loop",
            slow("price"),
            "busy",
            "priceItems",
            lengths=(0.4, 0.3, 0.6),
            burns_cpu=True,
        ),
    )

    def start(self):
        self.listen(("node", SOURCES / "quotes.js"))
        self.host.load(self.port, 20, "keep-alive", "show 5", "show 50")
