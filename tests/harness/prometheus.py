"""The real Prometheus that is in PATH, scraping servers on loopback, with exemplar storage on."""

import json
import subprocess
import time

from harness import http
from harness.metrics import Exemplar, Series
from harness.waiting import free_port, wait_for


def is_version_2():
    shown = subprocess.run(["prometheus", "--version"], capture_output=True, text=True)
    return "prometheus, version 2." in shown.stdout + shown.stderr


class Prometheus:
    """Use it in a `with`. `targets` is a port, or maps job names to ports.

    It asks for OpenMetrics, or for protobuf with `native_histograms`. The first scrape comes about
    five seconds after its start, which is Prometheus's own delay. `job` holds more
    settings for every job.
    """

    def __init__(self, directory, targets, scrape_interval="1s", native_histograms=False, job={}):
        self.port = free_port()
        self.log_path = directory / f"prometheus-{self.port}.log"
        jobs = targets if isinstance(targets, dict) else {"cpulens": targets}
        config = directory / f"prometheus-{self.port}.yml"
        if native_histograms and not is_version_2():
            job = {**job, "scrape_native_histograms": True}
        scrape_configs = [
            {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}], **job}
            for name, port in jobs.items()
        ]
        settings = {"global": {"scrape_interval": scrape_interval}}
        config.write_text(json.dumps({**settings, "scrape_configs": scrape_configs}))
        features = "exemplar-storage" + (",native-histograms" if native_histograms else "")
        with open(self.log_path, "wb") as log:
            self.process = subprocess.Popen(
                [
                    "prometheus",
                    f"--config.file={config}",
                    f"--storage.tsdb.path={directory}/prometheus-{self.port}",
                    f"--web.listen-address=127.0.0.1:{self.port}",
                    f"--enable-feature={features}",
                ],
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_path.read_text()

    def api(self, path, **params):
        def ready():
            assert self.process.poll() is None, self.log
            return http.answers(self.port, "/-/ready")

        wait_for(ready, "Prometheus to be ready")
        return http.request(self.port, f"/api/v1/{path}", params).ok().json()["data"]

    def wait_scraped(self):
        """Waits for a scrape of every target, and checks that the last of each succeeded."""

        def scraped():
            targets = self.api("targets")["activeTargets"]
            assert [target["lastError"] for target in targets if target["lastError"]] == []
            return targets and len(self.query("up == 1")) == len(targets)

        wait_for(scraped, "Prometheus to scrape")

    def query(self, expression):
        """A `Series` for each result. A native histogram's value is the API's dict."""
        return [
            series(row["metric"], float(row["value"][1]) if "value" in row else row["histogram"][1])
            for row in self.api("query", query=expression)["result"]
        ]

    def query_exemplars(self, expression):
        """A `Series` with no value for each exemplar of the last hour, the oldest first."""
        now = time.time()
        return [
            series(
                row["seriesLabels"], None, Exemplar(e["labels"], float(e["value"]), e["timestamp"])
            )
            for row in self.api("query_exemplars", query=expression, start=now - 3600, end=now + 60)
            for e in row["exemplars"]
        ]


def series(labels, value, exemplar=None):
    labels = dict(labels)
    return Series(labels.pop("__name__", None), labels, value, exemplar)
