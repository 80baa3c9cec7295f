"""screenshot.py FILE: the page, on redis-server under load, a throttled job and a deadlock."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.browser import Browser
from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.paths import WORKLOADS
from harness.waiting import wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def play(shop, socket):
    cache, clients, reports, orders = map(shop.child, ["cache", "clients", "reports", "orders"])
    clients.set_quota(0.4)
    reports.set_quota(0.05)
    cache.spawn("redis-server", "--port", 0, "--unixsocket", socket, "--save", "", **QUIET)
    wait_for(socket.exists, "redis-server to listen")
    load = ["-l", "-n", 20000, "-P", 16, "-r", 10000, "-t", "set,get,zadd,hset,lrange_100"]
    clients.spawn("redis-benchmark", "-s", socket, *load, **QUIET)
    time.sleep(25)
    reports.spawn("gzip", "-c", "/dev/urandom", **QUIET)
    time.sleep(10)
    orders.spawn(WORKLOADS / "stalls", "deadlock", **QUIET)
    time.sleep(4)
    orders.kill()
    time.sleep(6)
    reports.kill()
    time.sleep(20)


@contextmanager
def scene():
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shop = Cgroup("/shop")
        stack.callback(shop.remove)
        flags = [f"--target.cgroup={shop.path}", "--profile.frequency=199"]
        daemon = Daemon(flags, directory / "daemon.log")
        stack.callback(daemon.stop)
        daemon.wait_ready()
        play(shop, directory / "redis.sock")
        yield daemon


if __name__ == "__main__":
    with Browser(1400, 800) as browser, scene() as daemon:
        browser.open(f"{daemon.url}/ui?group_by=comm")
        browser.drag(0.3, 0.75)
        browser.click_frame(depth=1, across=0.8)
        browser.run("document.activeElement.blur()")
        browser.driver.save_screenshot(sys.argv[1])
