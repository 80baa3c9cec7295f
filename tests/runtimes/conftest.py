import os
from pathlib import Path

import pytest
from scenes import start

from harness.conda import install
from harness.paths import ROOT, WORKLOADS


@pytest.fixture
def contain(cgroup):
    """Starts a command as pid 1, with `tmp` as its /tmp if given. Returns its pid outside."""

    def run(*command, tmp=None):
        if tmp:
            tmp.mkdir(exist_ok=True)
            # Relative paths stay in reach, should the project be under /tmp itself.
            command = [os.path.relpath(w, ROOT) if isinstance(w, Path) else w for w in command]
            command = ("sh", "-c", 'mount --bind "$0" /tmp && exec "$@"', tmp, *command)
        outer = start(cgroup, "unshare", "--pid", "--fork", "--mount-proc", *command, cwd=ROOT)
        return int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())

    return run


@pytest.fixture(params=os.environ.get("JAVAS", "17 25").split())
def java(request):
    """The start of a command. 17 is Debian's, and the others are conda-forge's."""
    program = "java"
    if request.param != "17":
        # A JVM that draws nothing needs none of its package's dependencies.
        program = install(f"openjdk={request.param}", dependencies=False) / "lib/jvm/bin/java"
    return (program, "-Xmx256m", "-XX:+PerfDisableSharedMem", "-cp", WORKLOADS)
