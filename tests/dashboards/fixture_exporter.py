"""Made-up series for the PMU, which a test machine may lack."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENT_RATES = {
    "cycles": 2e9,
    "instructions": 3e9,
    "branches": 5e8,
    "branch-misses": 1e7,
    "cache-references": 1e7,
    "cache-misses": 1e6,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        lines = []
        cgroup = json.dumps(self.server.cgroup, ensure_ascii=False)
        for event, rate in EVENT_RATES.items():
            count = rate * time.monotonic()
            lines += [
                f'cpulens_pmu_events_total{{cpu="0",event="{event}"}} {count}',
                f'cpulens_cgroup_pmu_events_total{{cgroup={cgroup},event="{event}"}} {count}',
            ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("".join(f"{line}\n" for line in lines).encode())

    def log_message(self, *_):
        pass


@contextmanager
def fixture_exporter(cgroup):
    """Yields its port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.cgroup = cgroup
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
