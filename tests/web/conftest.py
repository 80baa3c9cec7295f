import shutil
from contextlib import ExitStack

import pytest

from secured import BARE, SecuredDaemon, issue_all


@pytest.fixture(scope="session")
def issued(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    issue_all(directory)
    return directory


@pytest.fixture
def certificates(issued, tmp_path):
    """A folder with a copy of every certificate and key."""
    return shutil.copytree(issued, tmp_path / "web")


@pytest.fixture
def serve(certificates):
    """Starts a daemon with these web settings, and checks at the end that it exits cleanly."""
    with ExitStack() as running:

        def start(settings, flags=(BARE,), **popen):
            daemon = SecuredDaemon(certificates, settings, flags, **popen)
            running.callback(daemon.stop)
            daemon.wait_ready()
            return daemon

        yield start
