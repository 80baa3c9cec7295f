"""The daemon keeps no volume busy and no deleted file on its disk, and loses no names by that."""

import os
import shutil
import signal
import subprocess

import pytest

from harness.allocators import endless_request, has_breakpoint
from harness.paths import WORKLOADS
from harness.sampling import await_stack
from harness.waiting import wait_for
from harness.worker import installed_library

ACTS, LIBRARY = WORKLOADS / "acts", WORKLOADS / "first_library.so"
PROMISED_SECONDS = 5


def run(*command):
    subprocess.run(command, check=True)


def unmounts(path):
    return subprocess.run(["umount", path], stderr=subprocess.DEVNULL).returncode == 0


def unmount(path):
    wait_for(lambda: unmounts(path), f"{path} to unmount", timeout=PROMISED_SECONDS, interval=0.02)


@pytest.fixture
def mount(tmp_path):
    """Mounts a new file system, or binds a directory."""
    points = []

    def mount_one(name="volume", directory=None):
        points.append(tmp_path / name)
        points[-1].mkdir(exist_ok=True)
        run("mount", *(["--bind", directory] if directory else ["-ttmpfs", name]), points[-1])
        return points[-1]

    yield mount_one
    for point in points:
        if subprocess.run(["mountpoint", "-q", point]).returncode == 0:
            run("umount", "--lazy", point)


@pytest.fixture
def daemon(watch):
    """No window ends during a test, so none prompts the daemon to look names up."""
    return watch("--profile.window=1h", "--profile.frequency=199")


class Play:
    """A process of `acts` that has come to its first pause."""

    def __init__(self, cgroup, *command, **popen):
        self.process = cgroup.spawn(
            *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **popen
        )
        self.pid = self.process.pid
        assert self.process.stdout.readline()

    def go_on(self):
        self.process.stdin.write(b"\n")
        assert self.process.stdout.readline()

    def end(self):
        self.process.communicate()
        assert self.process.returncode == 0


def is_mapped(daemon, path):
    return any(str(path) in open(f"/proc/{pid}/maps").read() for pid in daemon.workers())


def await_parsed(daemon, path):
    wait_for(lambda: is_mapped(daemon, path), f"a worker to map {path}")


def test_a_program_and_its_debug_file(cgroup, daemon, mount):
    volume = mount()
    run("objcopy", "--only-keep-debug", ACTS, volume / "acts.debug")
    run("objcopy", "-S", f"--add-gnu-debuglink={volume / 'acts.debug'}", ACTS, volume / "acts")
    play = Play(cgroup, volume / "acts", "first", "pause", "second")
    await_parsed(daemon, volume / "acts.debug")
    play.end()
    unmount(volume)

    profile = daemon.folded()
    assert profile.under("_start", "main", "first_act") > 10, profile
    assert profile.under("_start", "main", "second_act") > 10, profile
    assert not profile.sum(lambda stack: any(f.startswith("acts+") for f in stack)), profile


def test_a_root_directory(cgroup, daemon, mount):
    """As a container has one."""
    volume = mount()
    shutil.copy(WORKLOADS / "shapes-static", volume)
    cgroup.spawn("chroot", volume, "/shapes-static", "recurse", 3)
    await_parsed(daemon, "shapes-static")
    cgroup.kill()
    unmount(volume)
    assert daemon.folded().under("main", "recurse")


def test_a_library_that_was_unloaded(cgroup, daemon, mount):
    volume = mount()
    acts = ("open", shutil.copy(LIBRARY, volume), "call", "first_library", "close", "pause")
    Play(cgroup, ACTS, *acts)
    unmount(volume)
    assert daemon.folded().under("_start", "main", "first_library") > 10


def test_a_deleted_program_gives_back_its_space(cgroup, daemon, mount):
    volume = mount()
    free = shutil.disk_usage(volume).free
    play = Play(cgroup, shutil.copy(ACTS, volume), "first", "pause", "second")
    await_parsed(daemon, volume / "acts")
    (volume / "acts").unlink()
    play.end()
    wait_for(lambda: shutil.disk_usage(volume).free == free, "space", timeout=PROMISED_SECONDS)
    assert daemon.folded().under("_start", "main", "second_act") > 10


def test_a_deleted_program_on_the_host_s_root(cgroup, daemon, tmp_path):
    def held():
        links = subprocess.run(
            ["ls", "-l", f"/proc/{daemon.process.pid}/fd"], capture_output=True, text=True
        )
        maps = (open(f"/proc/{pid}/maps").read() for pid in daemon.workers())
        return str(tmp_path / "acts") in links.stdout + "".join(maps)

    play = Play(cgroup, shutil.copy(ACTS, tmp_path), "first", "pause")
    await_parsed(daemon, tmp_path / "acts")
    play.end()
    (tmp_path / "acts").unlink()
    wait_for(lambda: not held(), "the file to be closed", timeout=PROMISED_SECONDS)


def test_a_file_whose_first_user_s_volume_goes(cgroup, daemon, mount):
    """Each later user has it through a volume of its own, which then goes too."""
    store = mount("store")
    shutil.copy(ACTS, store)
    one, two, three = (mount(name, store) for name in ("one", "two", "three"))
    first = Play(cgroup, one / "acts", "first", "pause")
    await_parsed(daemon, one / "acts")
    second = Play(cgroup, two / "acts", "pause", "second")
    first.end()
    unmount(one)

    second.end()
    unmount(two)
    assert daemon.folded(pid=second.pid).under("_start", "main", "second_act") > 10

    third = cgroup.spawn(three / "acts", "sleep")
    await_stack(daemon, "_start", "main", "last_act", type="offcpu", pid=third.pid)


def test_a_deleted_file_whose_other_user_was_never_sampled(cgroup, watch, mount):
    """That one joins the target asleep, so only the daemon's own walk meets it."""
    watched, outside = cgroup.child("watched"), cgroup.child("outside")
    volume = mount()
    program = shutil.copy(ACTS, volume)
    sleeper = Play(outside, program, "pause", "sleep")
    sleeper.process.stdin.close()
    daemon = watch(f"--target.exclude-cgroup={outside.path}", "--profile.frequency=199")
    first = Play(watched, program, "first", "pause")
    await_parsed(daemon, program)
    os.unlink(program)
    first.end()
    wait_for(lambda: not is_mapped(daemon, program), "the file to be let go")

    watched.adopt(sleeper.pid)
    await_stack(daemon, "_start", "main", "last_act", type="offcpu", pid=sleeper.pid)


def test_a_program_that_runs_again(cgroup, daemon, mount):
    store = mount("store")
    shutil.copy(ACTS, store)
    for act in ("first", "second"):
        volume = mount("volume", store)
        assert cgroup.spawn(volume / "acts", act).wait() == 0
        unmount(volume)
        assert daemon.folded().under("_start", "main", f"{act}_act") > 10


def test_a_perf_map(cgroup, daemon, mount):
    volume = mount()
    script = 'mount --bind "$0" /tmp && echo 10000000 100 compiled >/tmp/perf-$$.map && exec ./jit'
    free = shutil.disk_usage(volume).free
    process = cgroup.spawn("unshare", "-m", "sh", "-c", script, volume, cwd=WORKLOADS)
    await_stack(daemon, "main", "compiled")

    # Its mount of the volume is in a namespace that ends with it, so the space tells.
    os.unlink(volume / f"perf-{process.pid}.map")
    process.send_signal(signal.SIGKILL)
    wait_for(lambda: shutil.disk_usage(volume).free == free, "space", timeout=PROMISED_SECONDS)
    assert not daemon.folded().sum(lambda stack: stack[-1].startswith("[anon]"))


def test_an_allocator_that_is_being_probed(cgroup, daemon, mount):
    volume = mount()
    shutil.copy(installed_library("libc.so.6"), volume / "libc.so.6")
    play = Play(cgroup, ACTS, "pause", env={"LD_LIBRARY_PATH": str(volume)})
    other = Play(cgroup, ACTS, "pause")
    with endless_request(daemon, f"cgroup={cgroup.path}"):
        wait_for(lambda: has_breakpoint(play.pid) and has_breakpoint(other.pid), "the probes")
        play.end()
        unmount(volume)
        assert has_breakpoint(other.pid)
