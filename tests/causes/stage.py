"""One daemon, and the programs that play in front of it, each in a cgroup of its own."""

import itertools
import os
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness.cgroup import MOUNTS, VERSION
from harness.daemon import Daemon
from harness.paths import WORKLOADS
from harness.waiting import wait_for

PROGRAMS = WORKLOADS / "causes"
BLOCK = 4096


class Actor:
    """A program that has set itself up and waits for its cue."""

    def __init__(self, cgroup, program, *arguments, launcher=(), **popen):
        self.cgroup = cgroup
        others = set(cgroup.pids())
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = cgroup.spawn(*launcher, PROGRAMS / program, *arguments, **pipes, **popen)
        assert self.process.stdout.readline() == b"ready\n"
        # By each thread's name: what a cause that is this thread must say.
        self.threads = {}
        for pid in set(cgroup.pids()) - others:
            for task in Path(f"/proc/{pid}/task").iterdir():
                name = (task / "comm").read_text().strip()
                ids = {"pid": pid, "tid": int(task.name)}
                self.threads[name] = {"cgroup": cgroup.path, "thread": name, **ids}

    def move(self, name, cgroup):
        """Moves that thread's process."""
        pid = self.threads[name]["pid"]
        cgroup.adopt(pid)
        for thread in self.threads.values():
            if thread["pid"] == pid:
                thread["cgroup"] = cgroup.path

    def cue(self):
        self.process.stdin.write(b"\n")
        return self

    def numbers(self):
        """Waits for its next line."""
        return [float(word) for word in self.process.stdout.readline().split()]


class Stage:
    """The daemon has its default settings, but for its work frame and windows of a second."""

    def __init__(self, cgroup, background, directory):
        """Both cgroups are targets, but for `cgroup`'s child `outside`."""
        self.background, self.directory = background, directory
        self.targets, self.outside = cgroup.child("targets"), cgroup.child("outside")
        self.serial = itertools.count()
        self.start()

    def start(self):
        flags = [
            f"--target.cgroup={self.targets.path}",
            f"--target.cgroup={self.background.path}",
            f"--storage.path={self.directory / 'history'}",
            "--collector.offcpu.work-frame=serve_request",
        ]
        self.daemon = Daemon(flags, self.directory / f"daemon-{next(self.serial)}.log")
        self.daemon.wait_ready()

    def cgroup(self, name):
        return self.targets.child(f"{name}-{next(self.serial)}")

    def actor(self, program, *arguments, **options):
        return Actor(self.cgroup(program), program, *arguments, **options)

    def start_bystanders(self):
        """They have an ordinary weight, or they would keep the daemon from running."""
        return Actor(self.background, "busy", "bystanders").cue()

    def clear(self):
        """Ends the programs. Their cgroups stay."""
        for cgroup in [*self.targets.children, self.outside, self.background]:
            if cgroup.pids():
                cgroup.kill()

    def stalls(self, **filters):
        return self.daemon.get("/api/v1/stalls", limit=1000, **filters).ok().json()["stalls"]

    def settle(self):
        """Waits until all that has happened is in windows that have ended."""
        time.sleep(1.2 - time.time() % 1)
        self.stalls(from_="now-1s")

    def stalls_of(self, actor):
        """The victim's waits under serve_request(), but for those for a CPU, the longest first."""
        found = self.stalls(tid=actor.threads["victim"]["tid"], function="^serve_request$")
        return [stall for stall in found if stall["reason"] != "runqueue"]

    def stall_of(self, actor, seconds):
        """The stall for a wait of the victim's that has ended."""

        def ended():
            found = self.stalls_of(actor)
            return [s for s in found if not s.get("ongoing") and s["seconds"] > seconds / 2]

        return wait_for(ended, f"a stall of {seconds} s in {actor.cgroup.path}", timeout=20)[0]

    def file(self):
        """A block that is on the disk."""
        if os.major(self.directory.stat().st_dev) == 0:
            pytest.skip("the temporary directory is on no disk")
        with open(self.directory / f"file-{next(self.serial)}", "wb", buffering=0) as file:
            file.write(b"x" * BLOCK)
            os.fsync(file.fileno())
        return file.name

    @property
    def disk(self):
        """Its directory in sysfs."""
        number = self.directory.stat().st_dev
        device = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}").resolve()
        return device.parent if (device / "partition").exists() else device

    @contextmanager
    def slow_disk(self, actors, seconds):
        """Makes each block that these actors read take about that long. Ends them afterwards."""
        disk, rate = (self.disk / "dev").read_text().strip(), round(BLOCK / seconds)
        with ExitStack() as undo:
            for actor in actors:
                if VERSION == 2:
                    for parent in reversed(Path(actor.cgroup.path.lstrip("/")).parents):
                        (MOUNTS[0] / parent / "cgroup.subtree_control").write_text("+io")
                    (actor.cgroup.directory / "io.max").write_text(f"{disk} rbps={rate}")
                    continue
                group = MOUNTS[0].with_name("blkio") / f"cpulens-test-{actor.process.pid}"
                group.mkdir()
                undo.callback(group.rmdir)
                undo.callback(actor.cgroup.kill)
                (group / "blkio.throttle.read_bps_device").write_text(f"{disk} {rate}")
                (group / "cgroup.procs").write_text(str(actor.process.pid))
            yield

    def two_networks(self, shaper=None):
        """Joins two new network namespaces by a veth pair. Returns the environment for `chain`."""
        cgroup = self.cgroup("networks")
        script = ("sh", "-c", "echo; exec sleep infinity")
        near, far = (cgroup.spawn("unshare", "-n", *script, stdout=subprocess.PIPE) for _ in "12")

        def run(holder, command):
            subprocess.run(["nsenter", "-n", f"-t{holder.pid}", *command.split()], check=True)

        for holder in (near, far):
            assert holder.stdout.readline() == b"\n"
        run(near, f"ip link add wire type veth peer name wire netns {far.pid}")
        for number, holder in enumerate((near, far), 1):
            run(holder, f"ip address add 192.0.2.{number}/24 dev wire")
            run(holder, "ip link set wire addrgenmode none")
            run(holder, "ip link set wire up")
        if shaper:
            run(far, f"tc qdisc add dev wire root {shaper}")
        return {
            "NEAR_NETWORK": f"/proc/{near.pid}/ns/net",
            "FAR_NETWORK": f"/proc/{far.pid}/ns/net",
        }
