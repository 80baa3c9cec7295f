"""Code that is not mapped in the plain way still gets its file's names and rules."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.paths import WORKLOADS
from harness.sampling import await_stack, holds, steady

SORTING = ("_start", "main", "compare_slowly")


def start(cgroup, *command):
    process = cgroup.spawn(*command, stdout=subprocess.PIPE)
    with process.stdout:
        assert process.stdout.readline() == b"ready\n"
    return process.pid


def check_remapped(daemon, pid):
    profile = steady(daemon, 30, *SORTING, pid=pid)
    assert profile.share(lambda stack: holds(stack, *SORTING[:2])) >= 0.97, profile
    assert not profile.sum(lambda stack: "[anon]" in "".join(stack)), profile
    # The daemon walks this one itself, since the wait began before it and never ends.
    await_stack(daemon, "wait_for_ever", type="offcpu", pid=pid)
    waits = daemon.folded(type="offcpu", pid=pid)
    assert waits.sum(lambda stack: "wait_for_ever" in stack and stack[0] != "[broken]"), waits


@pytest.mark.parametrize(
    "command",
    [
        "remapped program",
        "remapped library",
        "remapped middle",
        "remapped-lld program",
        "remapped-static program",
        "remapped-static page",
    ],
)
def test_code_that_was_moved_to_anonymous_memory(cgroup, watch, tmp_path, command):
    """The program has been deleted, as by an upgrade, so only its mappings lead to it."""
    name, what = command.split()
    program = shutil.copy(WORKLOADS / name, tmp_path)
    pid = start(cgroup, program, what)
    os.unlink(program)
    check_remapped(watch("--profile.frequency=499"), pid)


@pytest.mark.guest_only("amd64-6.1", "arm64")
def test_moved_code_on_the_oldest_kernel(cgroup, watch):
    pid = start(cgroup, WORKLOADS / "remapped", "program")
    check_remapped(watch("--profile.frequency=499"), pid)


@pytest.mark.guest_only("amd64-6.12")
def test_code_that_was_moved_to_huge_pages(cgroup, watch):
    pool = Path("/proc/sys/vm/nr_hugepages")
    pool.write_text("2")
    try:
        pid = start(cgroup, WORKLOADS / "remapped-huge", "huge")
        assert "anon_hugepage" in Path(f"/proc/{pid}/maps").read_text()
        check_remapped(watch("--profile.frequency=499"), pid)
    finally:
        pool.write_text("0")


@pytest.fixture
def overlay_root(cgroup, tmp_path):
    """A container's root, whose one layer has a program in /opt."""
    layer, upper, work, root = (tmp_path / name for name in ("layer", "upper", "work", "root"))
    for directory in (layer / "opt", upper, work, root):
        directory.mkdir(parents=True)
    shutil.copy(WORKLOADS / "shapes-static", layer / "opt/shapes")
    options = f"lowerdir={layer},upperdir={upper},workdir={work}"
    subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", root], check=True)
    yield root
    cgroup.kill()
    subprocess.run(["umount", "--lazy", root], check=True)


def as_pprof_string(text):
    """With its field's tag and its length, so that it matches no part of a longer one."""
    return bytes([6 << 3 | 2, len(text)]) + text.encode()


@pytest.mark.guest
@pytest.mark.parametrize("contained", [True, False])
def test_a_file_on_overlayfs_has_the_path_that_its_process_sees(
    cgroup, watch, overlay_root, contained
):
    path = "/opt/shapes" if contained else f"{overlay_root}/opt/shapes"
    daemon = watch("--profile.frequency=499")
    cgroup.spawn(*(["chroot", overlay_root] if contained else []), path, "recurse")
    await_stack(daemon, "_start", "main", "recurse")
    assert as_pprof_string(path) in gzip.decompress(daemon.get("/profile").ok().body)
