"""The daemon, Prometheus and a service with a planted stall, on loopback, until Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from harness import http
from harness.cgroup import Cgroup
from harness.paths import CPULENS, WORKLOADS
from harness.prometheus import Prometheus
from harness.waiting import free_port, wait_for

LOCK_WAITS = 'cpulens_offcpu_seconds_bucket{reason="lock"}'
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop(*_):
    """Leaves through the cleanup, which a second Ctrl-C must not cut short."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def check_running(daemon):
    if daemon.poll() is not None:
        sys.exit("cpulens has stopped.")


def start_daemon(cleanup, port, directory, cgroup):
    daemon = subprocess.Popen(
        [
            CPULENS,
            f"--web.listen-address=127.0.0.1:{port}",
            f"--web.external-url=http://127.0.0.1:{port}",
            f"--target.cgroup={cgroup.path}",
            f"--storage.path={directory}/history",
            "--profile.window=2s",
            "--profile.frequency=99",
            "--log.level=warn",
        ]
    )
    cleanup.enter_context(daemon)
    cleanup.callback(daemon.terminate)
    wait_for(lambda: check_running(daemon) or http.answers(port, "/-/ready"), "cpulens to start")
    return daemon


def start_shop(cgroup):
    """The shop forks its database, which gets a cgroup of its own, as if it were a container."""
    # The cleanup ends them in this order, and Ctrl-C does not, so that the shop reaps its child.
    pricedb, shop = cgroup.child("pricedb"), cgroup.child("shop")
    pid = shop.spawn(WORKLOADS / "shop", "pricedb", process_group=0).pid
    [database] = wait_for(lambda: set(shop.pids()) - {pid}, "the shop's database")
    pricedb.adopt(database)


def show_addresses(port, prometheus):
    exemplars = "api/v1/query_exemplars?" + urlencode({"query": LOCK_WAITS})
    print(f"Flame graph:  http://127.0.0.1:{port}/ui")
    print(f"Metrics:      http://127.0.0.1:{port}/metrics")
    print(f"Prometheus:   http://127.0.0.1:{prometheus.port}/")
    print(f"Exemplars:    http://127.0.0.1:{prometheus.port}/{exemplars}")


def show_first_stall(prometheus):
    def stalls():
        return [
            s.exemplar for s in prometheus.query_exemplars(LOCK_WAITS) if s.exemplar.value > 0.1
        ]

    print("\nWaiting for Prometheus to see the shop stall...")
    stall = wait_for(stalls, "a stall; `cpulens doctor` says whether BPF works here")[0]
    print(
        f"A thread waited {stall.value * 1000:.0f} ms for a lock. Its exemplar leads to the cause:"
    )
    print(f"Stall:        {stall.labels['profile_url']}")


def main():
    if os.geteuid() != 0:
        sys.exit("The demo makes a cgroup and loads BPF programs: run `sudo make demo`.")
    for number in STOP_SIGNALS:
        signal.signal(number, stop)

    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cpulens-demo-")))
        cgroup = Cgroup(f"/{directory.name}")
        cleanup.callback(cgroup.remove)
        cgroup.favour()
        print(f"Only the cgroup {cgroup.path} is profiled. The data is in {directory}\n")

        port = free_port()
        prometheus = cleanup.enter_context(Prometheus(directory, port))
        daemon = start_daemon(cleanup, port, directory, cgroup)
        start_shop(cgroup)
        show_addresses(port, prometheus)
        show_first_stall(prometheus)

        print("\nCtrl-C stops it all and removes the data.")
        while True:
            time.sleep(1)
            check_running(daemon)


if __name__ == "__main__":
    main()
