"""The host's own applications, in C, Rust and Python, and their incidents."""

from incidents.parts import PROGRAMS, Incident, LineService, behind, python, slow

# A thread that has been given work, and needs the GIL for it, is no longer idle. Only the GIL
# waits on a condition variable: Python's other locks are semaphores.
NOT_FOR_THE_GIL = r"^(?!.*pthread_cond_)"
EVENT_LOOP = r"EpollSelector\.select|epoll_p?wait"
# The upstream awaits a timer, and serves others meanwhile. Its thread waits here.
UPSTREAMS_TIMER = "EpollSelector.select"


class Upstream(LineService):
    name = "upstream"
    idle = EVENT_LOOP

    def start(self):
        self.listen(python("upstream.py"))


class Prices(LineService):
    name = "prices"
    idle = r"\b(next_connection|fgets|accept)\b"
    incidents = (
        Incident(
            "pthread rwlock",
            behind("reload", "get"),
            "lock",
            "get_price",
            "rwlock",
            culprit="download_prices",
        ),
        Incident(
            "C slow upstream",
            slow("quote"),
            "io",
            "fetch_quote",
            culprit=UPSTREAMS_TIMER,
            lengths=(0.5, 0.23, 1.2),
        ),
    )

    def start(self):
        self.listen([PROGRAMS / "prices"], self.host.services["upstream"].port)
        self.host.load(self.port, 30, "keep-alive", "get 7", "quote 2", "get 8")
        self.host.load(self.port, 10, "reconnect", "get 9", "quote 1")


class Catalog(LineService):
    name = "catalog"
    idle = r"\b(next_connection|accept4?)\b"
    incidents = (
        Incident(
            "Rust RwLock",
            behind("reindex", "find"),
            "lock",
            "find_item",
            "rwlock",
            culprit="ask_warehouse",
        ),
        Incident(
            "Rust Mutex",
            behind("restock", "reserve"),
            "lock",
            "reserve_item",
            culprit="ask_warehouse",
            lengths=(0.6, 0.28, 1.3, 0.35),
        ),
    )

    def start(self):
        self.listen([PROGRAMS / "catalog"])
        self.host.load(self.port, 30, "reconnect", "find 7", "reserve 7")


class Orders(LineService):
    name = "orders"
    idle = NOT_FOR_THE_GIL + r"(?!.*_WorkItem\.run).*\b(_worker|accept4?)\b"
    incidents = (
        Incident(
            "Python Lock", behind("save", "add"), "lock", "add_to_cart", culprit="upload_cart"
        ),
        Incident(
            "Python GIL",
            slow("invoice"),
            "lock",
            "render_invoice",
            "GIL",
            culprit="scan_entries",
            # A short trial sizes the call, which can then take a third less than was asked.
            lengths=(0.45, 0.75, 0.55),
            burns_cpu=True,
        ),
        # A socket that has a timeout waits in poll(), and not in recv().
        Incident(
            "Python slow upstream",
            slow("ship"),
            "poll",
            "ask_carrier",
            culprit=UPSTREAMS_TIMER,
            lengths=(0.7, 0.23, 0.4),
        ),
    )

    def start(self):
        self.listen(python("orders.py"), self.host.services["upstream"].port)
        self.host.load(self.port, 20, "reconnect", "add 7", "ship 2")


class Feed(LineService):
    name = "feed"
    idle = EVENT_LOOP
    incidents = (
        Incident(
            "asyncio CPU work",
            slow("digest"),
            "busy",
            "build_digest",
            lengths=(0.4, 0.23, 0.6),
            burns_cpu=True,
        ),
        Incident(
            "asyncio time.sleep", slow("retry"), "sleep", "retry_delivery", lengths=(0.22, 0.5, 0.3)
        ),
    )

    def start(self):
        self.listen(python("feed.py"))
        self.host.load(self.port, 30, "keep-alive", "latest 5", "latest 50")


class Basket(LineService):
    name = "basket"
    idle = Orders.idle

    def start(self):
        self.listen(python("basket.py"), self.host.services["sessions"].port)


class Storefront(LineService):
    """It asks nginx, which asks Basket, which asks a Redis. Each serves others too."""

    name = "storefront"
    idle = r"^(?!.*fetch_basket).*\b(accept4?|recv)\b"
    shift = 1
    incidents = (
        Incident(
            "nginx, Python, Redis",
            slow("basket"),
            "io",
            "fetch_basket",
            culprit="evalGenericCommand",
            burns_cpu=True,
        ),
    )

    def start(self):
        self.listen(python("storefront.py"), self.host.services["nginx"].port)
        self.host.load(self.port, 8, "reconnect", "basket 0")
