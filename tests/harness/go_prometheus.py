"""Debian's Prometheus as a workload: a real Go server that we did not write."""

import json
import subprocess

from harness import http
from harness.waiting import free_port, wait_for


def start_prometheus(cgroup, directory, *flags, scrapes_itself=False, **popen):
    """Returns its port."""
    port = free_port()
    jobs = [{"job_name": "self", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs * scrapes_itself}
    (directory / "prometheus.yml").write_text(json.dumps(config))
    cgroup.spawn(
        "prometheus",
        f"--config.file={directory}/prometheus.yml",
        f"--storage.tsdb.path={directory}/prometheus",
        f"--web.listen-address=127.0.0.1:{port}",
        *flags,
        stderr=subprocess.DEVNULL,
        **popen,
    )
    wait_for(lambda: http.answers(port, "/-/ready"), "Prometheus to be ready")
    return port
