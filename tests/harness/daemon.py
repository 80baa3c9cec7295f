"""The real binary, running."""

import signal
import subprocess
from pathlib import Path

from harness import http
from harness.folded import Folded
from harness.metrics import Metrics
from harness.paths import CPULENS
from harness.waiting import free_port, wait_for

OPENMETRICS = {"Accept": "application/openmetrics-text;version=1.0.0"}


class Daemon:
    """Windows last 1 s and the history stays in memory, unless `flags` say otherwise."""

    def __init__(self, flags, log_path, program=CPULENS, port=None, **popen):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path = log_path
        flags = [str(flag) for flag in flags]
        for name, value in {"--profile.window": "1s", "--storage.path": ""}.items():
            if not any(flag.startswith(name) for flag in flags):
                flags.append(f"{name}={value}")
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                [program, f"--web.listen-address=127.0.0.1:{self.port}", *flags],
                stdout=log,
                stderr=log,
                **popen,
            )

    def wait_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            return http.answers(self.port, "/-/ready")

        wait_for(ready, "the daemon to be ready", timeout=120, interval=0.02)

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path, headers=None, **params):
        return http.request(self.port, path, params, headers)

    def metrics(self):
        """A scrape in OpenMetrics, so with exemplars."""
        return Metrics(self.get("/metrics", OPENMETRICS).ok().text)

    def folded(self, **params):
        return Folded(self.get("/profile", format="folded", **params).ok().text)

    def workers(self):
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in lists for pid in children.read_text().split()]

    def stop(self):
        """SIGTERM, and a clean exit, which under the sanitizers also means no finding."""
        if self.process.returncode is not None:
            return
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(60) == 0, self.log
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
