import os
from pathlib import Path

import pytest
from scenes import start

from harness.paths import ROOT


@pytest.fixture
def contain(cgroup):
    """Starts a command as pid 1, with `tmp` as its /tmp if given. Returns its pid outside."""

    def run(*command, tmp=None):
        if tmp:
            tmp.mkdir()
            # Relative paths stay in reach, should the project be under /tmp itself.
            command = [os.path.relpath(w, ROOT) if isinstance(w, Path) else w for w in command]
            command = ("sh", "-c", 'mount --bind "$0" /tmp && exec "$@"', tmp, *command)
        outer = start(cgroup, "unshare", "--pid", "--fork", "--mount-proc", *command, cwd=ROOT)
        return int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())

    return run
