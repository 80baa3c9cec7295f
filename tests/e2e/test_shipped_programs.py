"""Programs as Debian ships them, with no frame pointers and no symbols, under load."""

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.programs import PYTHON_WORK, nginx, postgres, program, redis
from harness.sampling import profile_of, steady
from harness.waiting import wait_for

PROGRAMS = {
    "redis": (redis, "aeMain"),
    "nginx": (nginx, "ngx_process_events_and_timers"),
    "postgres": (postgres, "PostgresMain"),
    "python3": (program("/usr/bin/python3", "-c", PYTHON_WORK), "Py_BytesMain"),
    "go": (program(WORKLOADS / "gopher-pure", "plain"), "runtime.goexit"),
    "rust": (program(WORKLOADS / "crab"), "crab::spin"),
}


@pytest.fixture
def directory(cgroup):
    """Unlike pytest's own, one that other users can reach."""
    with tempfile.TemporaryDirectory() as path:
        os.chmod(path, 0o755)
        yield Path(path)
        cgroup.remove()


def independent_stack(pid):
    """The main thread's frames by elfutils: each a file's name and an offset from its base."""
    command = ["eu-stack", "-1", "-p", str(pid), "-n", "0", "-a", "-m", "-q", "-b"]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    return [int(offset, 16) for offset in re.findall(r"\]@0x[0-9a-f]+\+(0x[0-9a-f]+)", report)]


def user_stacks(daemon, tmp_path, **params):
    """The offsets of the user frames of each stack, by pprof's reading of the profile."""
    (tmp_path / "profile").write_bytes(daemon.get("/profile", **params).ok().body)
    samples, locations = pprof("-raw", tmp_path / "profile").split("\nLocations\n")
    offsets = {n: int(a, 16) for n, a in re.findall(r"^ *(\d+): (0x\w+) M=", locations, re.M)}
    stacks = re.findall(r"^[ \d]+: ([\d ]+)$", samples, re.M)
    return [[offsets[n] for n in stack.split() if offsets.get(n)] for stack in stacks]


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: ") T" in Path(f"/proc/{pid}/stat").read_text(), "a stop", interval=0.002)


def busiest(daemon, cgroup):
    return max(cgroup.pids(), key=lambda pid: daemon.folded(pid=pid).total)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.long
def test_stacks_reach_the_root(cgroup, start_daemon, directory, tmp_path, name):
    start, landmark = PROGRAMS[name]
    server, clients = cgroup.child("server"), cgroup.child("clients")
    # In so long a window, no stop below is taken for a wait that has not ended.
    flags = ("--profile.frequency=997", "--profile.window=1h", f"--target.cgroup={server.path}")
    daemon = start_daemon(*flags)
    start(server, clients, directory)

    profile_of(daemon, 100)
    profile = steady(daemon, 1500, landmark)
    print(f"{name}: {profile.whole_share():.2%} of {profile.total} samples are whole")
    assert profile.whole_share() >= 0.99, profile
    assert profile.share_under(landmark) > 0.5, profile
    counted = daemon.metrics().select("cpulens_profile_samples_total", type="cpu")
    assert max(counted, key=lambda series: series.value).labels["stack"] == "complete"

    # elfutils cannot unwind stripped Go.
    if name != "go":
        compare_with_elfutils(daemon, busiest(daemon, server), tmp_path)


def compare_with_elfutils(daemon, pid, tmp_path):
    """A stop is a wait, so when it ends the probe walks the very stack that elfutils saw."""
    expected = []
    for _ in range(6):
        stop(pid)
        expected.append(independent_stack(pid))
        time.sleep(0.02)  # A wait of under 4 ms has only a chance of getting its stack.
        os.kill(pid, signal.SIGCONT)
        ran = Path(f"/proc/{pid}/schedstat").read_text
        before = int(ran().split()[0])
        wait_for(lambda: int(ran().split()[0]) > before + 5e6, "it to go on", interval=0.002)

    # A stop within a wait for a lock has that reason.
    seen = user_stacks(daemon, tmp_path, type="offcpu", pid=pid)
    for stack in expected:
        assert len(stack) > 4
        assert stack in seen
