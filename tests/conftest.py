"""The fixtures that most tests start from."""

import os
import uuid
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness.cgroup import Cgroup  # noqa: E402
from harness.daemon import Daemon  # noqa: E402
from harness.paths import SANITIZED  # noqa: E402
from harness.skips import PLAIN_BUILD_ONLY  # noqa: E402

pytest_plugins = ["guest.plugin"]


def pytest_runtest_setup(item):
    if SANITIZED and item.get_closest_marker("unsanitized"):
        pytest.skip(PLAIN_BUILD_ONLY)


@pytest.fixture
def cgroup():
    """A fresh cgroup for the test's workloads."""
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    group = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
    yield group
    group.remove()


@pytest.fixture
def start_daemon(tmp_path):
    """Starts daemons with the given flags, and checks at the end that each exits cleanly."""
    with ExitStack() as running:

        def start(*flags, **options):
            daemon = Daemon(flags, tmp_path / f"daemon-{uuid.uuid4().hex[:8]}.log", **options)
            running.callback(daemon.stop)
            daemon.wait_ready()
            return daemon

        yield start


@pytest.fixture
def watch(cgroup, start_daemon):
    """Starts daemons whose only target is the test's cgroup."""
    return lambda *flags, **options: start_daemon(
        f"--target.cgroup={cgroup.path}", *flags, **options
    )
