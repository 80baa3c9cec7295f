"""A profile guides Go's compiler."""

import os
import re
import subprocess

import pytest

from harness.paths import ROOT
from harness.sampling import steady

SOURCE = ROOT / "tests/workloads/guided/main.go"


def inlined_by(program, *flags):
    settings = {**os.environ, "GOCACHE": ROOT / "build/go-cache", "CGO_ENABLED": "0"}
    build = ["go", "build", "-gcflags=-m", "-o", program, *flags, SOURCE]
    result = subprocess.run(build, env=settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"inlining call to (\w+)", result.stderr))


@pytest.mark.long
def test_go_inlines_the_call_that_a_stored_profile_shows_to_be_hot(cgroup, watch, tmp_path):
    if "-pgo" not in subprocess.check_output(["go", "help", "build"], text=True):
        pytest.skip("this Go is older than 1.20, and takes no profile")
    store = f"--storage.path={tmp_path / 'store'}"
    assert inlined_by(tmp_path / "guided") == {"step"}

    daemon = watch("--profile.frequency=199", store)
    cgroup.spawn(tmp_path / "guided")
    steady(daemon, 100, "main.step", "main.scramble")
    cgroup.kill()
    daemon.stop()
    (tmp_path / "cpu.pprof").write_bytes(watch(store).get("/profile").ok().body)

    assert inlined_by(tmp_path / "faster", f"-pgo={tmp_path / 'cpu.pprof'}") == {"step", "scramble"}
