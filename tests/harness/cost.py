"""What benchmarks share: the daemon's cost as the kernel counts it, and how figures are told."""

import time
from contextlib import closing
from http.client import HTTPConnection
from math import log
from pathlib import Path
from statistics import median

from harness.daemon import OPENMETRICS

MB = 1e6


def spread(values, unit="", digits=0):
    """The median, and the range."""
    middle, least, most = (f"{f(values):,.{digits}f}" for f in (median, min, max))
    return f"{middle}{unit} ({least} to {most})"


def speed_step(reference_ns):
    """Sorts a CPU's speeds into steps of 4%, by the time that a fixed piece of work took."""
    return round(log(reference_ns) / 0.04)


def fields(path):
    """A file of /proc whose lines are a name, a colon and a value."""
    pairs = (line.split(":", 1) for line in Path(path).read_text().splitlines() if ":" in line)
    return {name: value.split()[0] for name, value in pairs if value.strip()}


def kernel_bytes(pid):
    """The BPF maps and programs that a process holds, each once."""
    found = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            about = fields(path)
        except OSError:
            continue
        if "memlock" in about:
            found[about.get("map_id"), about.get("prog_id")] = int(about["memlock"])
    return sum(found.values())


def resident_bytes(pids):
    """A file that several of them map counts once, and a BPF map not at all."""
    private, shared = 0, {}
    for pid in pids:
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            name, value, *rest = line.split()
            if not name.endswith(":"):
                mapping = tuple(rest)
            elif name == "Rss:":
                resident = int(value)
            elif name == "Anonymous:" and "bpf-map" not in mapping[-1]:
                private += int(value)
                shared[mapping] = max(shared.get(mapping, 0), resident - int(value))
    return 1024 * (private + sum(shared.values()))


class Scraper:
    """Scrapes as Prometheus does: gzipped, over a connection that is kept."""

    def __init__(self, port, encoding="gzip"):
        self.connection = HTTPConnection("127.0.0.1", port)
        self.headers = {**OPENMETRICS, "Accept-Encoding": encoding}

    def __call__(self, path="/metrics"):
        self.connection.request("GET", path, headers=self.headers)
        reply = self.connection.getresponse()
        assert reply.status == 200 and reply.read()

    def close(self):
        self.connection.close()


class Metered:
    """The daemon with its default settings, and its workers, in a cgroup that counts their CPU."""

    def __init__(self, start_daemon, own, target, directory, *flags):
        self.own = own
        self.daemon = start_daemon(
            f"--target.cgroup={target.path}",
            f"--storage.path={directory}",
            *([] if any("window" in flag for flag in flags) else ["--profile.window=10s"]),
            *flags,
            preexec_fn=lambda: own.adopt(0),
        )

    def memory_bytes(self):
        """In user space, and in the kernel."""
        return resident_bytes(self.own.pids()), kernel_bytes(self.daemon.process.pid)

    def probe_seconds(self):
        """By their own clocks, since the kernel can time them only for the whole host."""
        found = self.daemon.metrics().select("cpulens_probe_cpu_seconds_total")
        return {series.labels["probe"]: series.value for series in found}

    def cpu_seconds(self):
        """All of it, since the start."""
        return self.own.usage_seconds() + sum(self.probe_seconds().values())

    def serve(self, seconds, interval=15):
        """Is scraped for so long, and returns the CPU seconds that it used."""
        with closing(Scraper(self.daemon.port)) as scrape:
            before, start = self.own.usage_seconds(), time.monotonic()
            for scrapes in range(1, seconds // interval + 1):
                scrape()
                time.sleep(max(0, start + scrapes * interval - time.monotonic()))
            return self.own.usage_seconds() - before
