"""screenshot.py FILE: the page on a stall of the demo's shop, with its chain of causes."""

import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from demo.demo import start_shop
from harness.browser import Browser
from harness.cgroup import Cgroup
from harness.daemon import Daemon

CALM_SECONDS = 30
STALLING_SECONDS = 30


@contextmanager
def scene():
    """Yields the daemon, and the time at which the shop began to stall."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        group = Cgroup("/demo")
        stack.callback(group.remove)
        group.favour()
        flags = [f"--target.cgroup={group.path}", "--profile.frequency=199"]
        daemon = Daemon(flags, directory / "daemon.log")
        stack.callback(daemon.stop)
        daemon.wait_ready()
        time.sleep(CALM_SECONDS)
        start = int(time.time())
        start_shop(group)
        time.sleep(STALLING_SECONDS)
        yield daemon, start


if __name__ == "__main__":
    with Browser(1560, 1080) as browser, scene() as (daemon, start):
        browser.open(f"{daemon.url}/ui?from={start}&type=offcpu&reason=lock")
        browser.click("#stalls a")
        browser.run("document.activeElement.blur(); scrollTo(0, 0)")
        browser.driver.save_screenshot(sys.argv[1])
