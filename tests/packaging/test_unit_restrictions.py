"""The shipped unit, started by systemd, gives the profiles that a plain run as root does."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from capabilities import field
from harness.daemon import Daemon
from harness.paths import CPULENS, ROOT, WORKLOADS
from harness.sampling import await_stack
from harness.waiting import free_port
from main_job import run

pytestmark = pytest.mark.guest("amd64-6.1-systemd")

UNITS = Path("/run/units")
FLAGS = "--profile.frequency=49", "--profile.window=2s"
# A new process sees the folder $0 as /tmp, and is pid 1.
CONTAINER = "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c"
ENTER = 'mount --bind "$0" /tmp && exec "$@"'


class Service(Daemon):
    def __init__(self, flags, directory):
        self.port, self.log_path = free_port(), directory / "log"
        self.url = f"http://127.0.0.1:{self.port}"
        binary = Path(shutil.copy(CPULENS, "/run"))
        unit = (ROOT / "packaging/systemd/cpulens.service.in").read_text()
        (UNITS / "cpulens.service").write_text(
            unit.replace("@BINDIR@", str(binary.parent))
            + f"[Service]\nStandardOutput=append:{self.log_path}\nTimeoutStartSec=300\n"
            + f'Environment="ARGS=--web.listen-address=127.0.0.1:{self.port} {" ".join(flags)}"\n'
        )
        run("systemctl", "daemon-reload")
        run("systemctl", "start", "cpulens")
        self.pid = int(run("systemctl", "show", "-P", "MainPID", "cpulens"))
        status = Path(f"/proc/{self.pid}/status").read_text()
        assert field(status, "Seccomp") == "2" and field(status, "Uid") != "0"


@pytest.fixture
def daemon(machine, cgroup, watch, tmp_path):
    if machine == "host":
        plain = watch(*FLAGS)
        plain.pid = plain.process.pid
        yield plain
        return
    yield Service((*FLAGS, f"--target.cgroup={cgroup.path}"), tmp_path)
    run("systemctl", "stop", "cpulens")
    assert run("systemctl", "show", "-P", "Result", "cpulens") == "success\n"


@contextmanager
def stopped(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(daemon.pid, signal.SIGCONT)


def with_its_names_apart(program, debug_file):
    """A copy of `spin` that only `debug_file` can name."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", WORKLOADS / "spin", debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", WORKLOADS / "spin", program)
    return program


def test_every_source_of_names(daemon, cgroup, tmp_path, request):
    def expect(*stack, **params):
        await_stack(daemon, *stack, **params)
        cgroup.kill()

    pid = cgroup.spawn(WORKLOADS / "jit", stdout=subprocess.DEVNULL).pid
    perf_map = Path(f"/tmp/perf-{pid}.map")
    request.addfinalizer(perf_map.unlink)
    perf_map.write_text("10000000 100 compiled_on_the_host\n")
    expect("_start", "main", "compiled_on_the_host")

    cgroup.spawn(with_its_names_apart(tmp_path / "stripped", tmp_path / "stripped.debug"))
    expect("_start", "main", "burn_the_quota", comm="stripped")

    inside = tmp_path / "container"
    with_its_names_apart(inside / "contained", inside / ".debug/contained.debug")
    cgroup.spawn(*CONTAINER, ENTER, inside, "/tmp/contained")
    expect("_start", "main", "burn_the_quota", comm="contained")

    shutil.copy(WORKLOADS / "jit", inside)
    script = 'echo "10000000 100 compiled_inside" >"$0/perf-1.map" && ' + ENTER
    cgroup.spawn(*CONTAINER, script, inside, "/tmp/jit", stdout=subprocess.DEVNULL)
    expect("_start", "main", "compiled_inside")

    cgroup.spawn("sleep", "1000")
    expect("__libc_start_main", "clock_nanosleep", type="offcpu", comm="sleep")

    # Once with a parent that lives on, and once with one that has ended too.
    scripts = {"child": "exec $0 first", "orphan": "$0 first; :"}
    for name, script in scripts.items():
        program = shutil.copy(WORKLOADS / "acts", tmp_path / name)
        with stopped(daemon):
            cgroup.spawn("sh", "-c", script, program).wait()
        expect("_start", "main", "first_act", comm=name)
