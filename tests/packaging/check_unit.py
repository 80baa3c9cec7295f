"""The package's unit, under systemd in a guest, on Debian's kernels."""

import os
import shlex
import shutil
import subprocess
from urllib.parse import urlencode

import pytest

from capabilities import DOCUMENTED, field, held
from harness.daemon import Daemon
from harness.http import Reply
from harness.paths import ROOT, WORKLOADS
from harness.waiting import wait_for
from main_job import FLAGS, assert_main_job, run

SETTINGS = *FLAGS, "--profile.window=2s", "--target.cgroup=/system.slice/spin.service"

# The guest's side of Guest.run(). It ends with the request "exit".
AGENT = """
cd /mnt/io
while :; do
    while [ ! -e request ]; do sleep 0.3; done
    mv request script
    [ "$(cat script)" != exit ] || exec /busybox poweroff -f
    sh -e script >output 2>&1
    echo $? >status.new
    mv status.new result
done
"""


class Guest:
    def __init__(self, name, root, io):
        self.io = io
        settings = {**os.environ, "SYSTEM": root, "IO": io, "TIMEOUT": "3600"}
        with open(io / "console", "w") as console:
            self.vm = subprocess.Popen(
                [ROOT / "tests/guest/vm.sh", name, AGENT],
                env=settings,
                stdout=console,
                stderr=console,
            )

    def send(self, script):
        (self.io / "request.new").write_text(script)
        (self.io / "request.new").rename(self.io / "request")

    def run(self, script):
        result = self.io / "result"

        def finished():
            assert self.vm.poll() is None, (self.io / "console").read_text()
            return result.exists()

        self.send(script)
        wait_for(finished, script, timeout=1800)
        status, output = int(result.read_text()), (self.io / "output").read_text()
        result.unlink()
        assert status == 0, f"{script}\n{output}"
        return output

    def stop(self):
        self.send("exit")
        self.vm.wait(600)


class Service(Daemon):
    """The daemon in a guest, as the harness knows a daemon."""

    def __init__(self, guest):
        self.guest = guest

    def get(self, path, headers=None, **params):
        options = [f"--header={name}: {value}" for name, value in (headers or {}).items()]
        url = f"http://127.0.0.1:19747{path}?{urlencode(params)}"
        body = self.guest.run(shlex.join(["/busybox", "wget", "-qO-", *options, url]))
        return Reply(200, None, body.encode())

    def configure(self, *flags):
        self.guest.run(f"""echo 'ARGS="{" ".join(flags)}"' >/etc/default/cpulens""")

    @property
    def log(self):
        return self.guest.run("journalctl -u cpulens -o cat")

    def statuses(self):
        """The status of each of the daemon's threads, and of each worker."""
        tasks = "/proc/$(systemctl show -P MainPID cpulens)/task/*"
        threads = self.guest.run(f"cat {tasks}/status")
        workers = self.guest.run(f"for p in $(cat {tasks}/children); do cat /proc/$p/status; done")
        return threads.split("Name:")[1:], workers.split("Name:")[1:]


@pytest.fixture(params=["amd64-6.1", "amd64-6.12"])
def guest(request, system, tmp_path):
    root, io = tmp_path / "root", tmp_path / "io"
    io.mkdir()
    run("cp", "-a", system, root)
    shutil.copy("/bin/busybox", root)
    shutil.copy(WORKLOADS / "spin", root)
    guest = Guest(request.param, root, io)
    yield guest
    guest.stop()
    shutil.rmtree(root)


def assert_confined(service, capabilities):
    def with_a_worker():
        """An idle one leaves, and a program that has changed brings it back."""
        service.guest.run("touch /home/nobody/spin")
        statuses = service.statuses()
        return all(statuses) and statuses

    threads, workers = wait_for(with_a_worker, "a worker", timeout=300)
    for status in threads:
        assert held(status) == capabilities
        assert field(status, "Uid") != "0"
    for status in workers:
        assert not held(status)
        assert int(field(status, "Seccomp_filters")) > int(field(threads[0], "Seccomp_filters"))


def test_the_life_of_the_service(guest):
    service = Service(guest)
    guest.run("systemctl start multi-user.target && systemctl is-active cpulens")
    assert guest.run("systemctl is-enabled cpulens.socket || true") == "disabled\n"
    print(guest.run("systemd-analyze security cpulens | grep -v '^[✓+]'"))

    # At Debian's own level of perf_event_paranoid, through an upgrade.
    service.configure(*SETTINGS)
    guest.run("dpkg -i /cpulens.deb")
    guest.run("install -D -m 700 -o nobody -t /home/nobody /spin")
    guest.run("systemd-run -u spin -p User=nobody -p CPUQuota=30% /home/nobody/spin")
    assert_main_job(service)
    waits = service.folded(type="offcpu", unit="spin.service", reason="throttled")
    assert waits.under("_start", "main", "burn_the_quota"), waits
    assert waits.under("asm_sysvec_apic_timer_interrupt"), waits
    assert_confined(service, DOCUMENTED | {"SYS_ADMIN"})

    # The package has made the group that lets a user in.
    as_nobody = "setpriv --reuid=nobody --regid=nogroup --init-groups"
    fetch = f"{as_nobody} /busybox wget -qO- http://127.0.0.1:19747/api/v1/stalls"
    assert "403" in guest.run(f"! {fetch}")
    guest.run("usermod -aG cpulens nobody")
    wait_for(lambda: "stalls" in guest.run(f"{fetch} || true"), "the new member to be let in", 300)

    # At the level that other distributions have, started by its socket.
    service.configure(*SETTINGS, "--web.systemd-socket")
    guest.run("systemctl stop cpulens && echo 2 >/proc/sys/kernel/perf_event_paranoid")
    assert "burn_the_quota" in guest.run("cpulens query from=0 comm=spin format=folded")
    guest.run("systemctl start cpulens.socket && ! systemctl is-active cpulens")
    service.get("/-/healthy")
    guest.run("systemctl start cpulens")
    assert_main_job(service)
    assert service.folded(seconds=5, comm="spin").under("_start", "main", "burn_the_quota")
    assert_confined(service, DOCUMENTED)

    print(service.log)
    assert "CAP_" not in service.log and "Failed" not in service.log
    guest.run("systemctl stop spin && dpkg --purge cpulens")
    assert guest.run("find /etc /var/lib -name '*cpulens*'; /busybox pidof cpulens || true") == ""
