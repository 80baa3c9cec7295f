"""The daemon as a service: readiness, and the privileges that it keeps."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from capabilities import DAEMON_USER, DOCUMENTED, as_daemon_user
from capabilities import field, held, needed_here, thread_statuses
from harness.command import cpulens
from harness.paths import CPULENS
from harness.waiting import wait_for
from main_job import FLAGS, assert_main_job, launcher, spin_as_stranger

FILES_ONLY = "--collector.disable-defaults", "--collector.cpu"


@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_hears_of_the_start_and_the_stop(start_daemon, public, abstract):
    name = f"{public}/notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + name)
        manager.settimeout(60)
        told = {**os.environ, "NOTIFY_SOCKET": "@" * abstract + name}

        daemon = start_daemon(*FILES_ONLY, env=told)
        assert manager.recv(100) == b"READY=1"
        busy_port = f"--web.listen-address=127.0.0.1:{daemon.port}"
        assert cpulens(busy_port, "--storage.path=", *FILES_ONLY, env=told).returncode == 1
        daemon.stop()
        assert manager.recv(100) == b"STOPPING=1"


@pytest.mark.parametrize("minimal", [False, True])
def test_every_thread_of_root_drops_what_it_has_no_use_for(watch, minimal):
    useful = {"SYS_ADMIN", "DAC_OVERRIDE", "SETUID", "SETGID", "KILL"}
    daemon = watch(*FILES_ONLY, f"--privileges.minimal={str(minimal).lower()}")
    threads = thread_statuses(daemon.process.pid)

    assert len(threads) > 1
    for status in threads:
        for kind in ("CapPrm", "CapEff", "CapBnd"):
            assert held(status, kind) == needed_here() | (set() if minimal else useful)
        assert field(status, "NoNewPrivs") == "1"


def test_the_main_job_as_another_user_with_only_the_documented_set(cgroup, watch, public):
    store = public / "store"
    store.mkdir()
    os.chown(store, DAEMON_USER, DAEMON_USER)
    program = launcher(public, *as_daemon_user(needed_here()), CPULENS)
    daemon = watch(*FLAGS, f"--storage.path={store}", program=program)
    cgroup.set_quota(0.5)
    cgroup.favour()
    spin_as_stranger(cgroup, public / "spin")

    assert_main_job(daemon)
    wait_for(lambda: list(store.glob("*.db")), "a block of history")
    assert "CAP_" not in daemon.log
    assert daemon.workers()
    for pid in daemon.workers():
        status = Path(f"/proc/{pid}/status").read_text()
        assert (held(status), field(status, "Seccomp")) == (set(), "2")


@pytest.mark.guest_only("amd64-6.1")
def test_the_oldest_kernel_takes_the_probes_without_sys_admin(watch, public, set_paranoid):
    """libbpf looks among the modules for a name that the kernel lacks, which would need it."""
    set_paranoid(2)
    program = launcher(public, *as_daemon_user(DOCUMENTED), shutil.copy(CPULENS, public))
    daemon = watch(*FLAGS, program=program)
    for collector in ("offcpu", "profiler"):
        assert daemon.metrics().value("cpulens_collector_success", collector=collector), daemon.log
