"""Perl's own frames, among the native ones."""

import os
import re
import socket
import subprocess
from functools import partial
from pathlib import Path

import pytest
from scenes import FAST, start
from scripts import HERE, assert_whole, fetch_debian, from_trixie, place, placed, stalls

from harness.conda import install
from harness.paths import ROOT
from harness.sampling import await_stack, holds, share_error, steady
from harness.waiting import free_port, wait_for

pytestmark = pytest.mark.long

SCENES = HERE / "scenes.pl"
DEBIAN = "/usr/bin/perl"
LOOP = "Perl_runops_standard"
BUILDS = os.environ.get("PERLS", "debian").split()
THREADED = [build for build in BUILDS if build != "unthreaded"]

at = partial(place, SCENES)


def command_of(build):
    """A version is conda-forge's."""
    if build == "debian":
        return [DEBIAN]
    if build == "trixie":
        folders = fetch_debian(build).glob("usr/**/perl/5.40")
        return [*from_trixie("usr/bin/perl"), *(f"-I{folder}" for folder in folders)]
    if build == "unthreaded":
        tree = fetch_debian("unthreaded-perl")
        return [tree / "perl", f"-I{tree}/lib"]
    return [install(f"perl={build}") / "bin/perl"]


def headers_of(build):
    if build == "unthreaded":
        return fetch_debian("unthreaded-perl")
    inc = subprocess.check_output([*command_of(build), "-e", r'print "$_\n" for @INC'], text=True)
    return next(core for path in inc.split() if (core := Path(path, "CORE")).exists())


def chain_of(scene):
    """A call from C is a new call of the eval loop, which shows where the native frames belong."""
    return (
        *("_start", "perl_run", LOOP, at("(main)", "main"), at(f"Shop::{scene}", scene)),
        *(at("Shop::Shelf::count", "count"), "Perl_call_sv", LOOP),
        at("Shop::Shelf::FETCH", "fetch"),
    )


@pytest.mark.parametrize("build", BUILDS)
def test_cpu_and_waits(cgroup, watch, tmp_path, build):
    perl = command_of(build)
    daemon = watch(FAST)

    start(cgroup, *perl, SCENES, "computing")
    await_stack(daemon, "_start", LOOP, "Shop::spin")
    profile = placed(daemon, tmp_path, "[perl]", seconds=1)
    assert_whole(profile, "CPU", (*chain_of("computing"), at("Shop::spin", "spin")))
    cgroup.kill()

    waits = {"pid": start(cgroup, *perl, SCENES, "waiting").pid, "type": "offcpu"}
    await_stack(daemon, "_start", "Shop::nap", **waits)
    profile = placed(daemon, tmp_path, "[perl]", seconds=1, reason="poll", **waits)
    assert_whole(profile, "waits", (*chain_of("waiting"), at("Shop::nap", "nap")))


@pytest.mark.parametrize("build", BUILDS)
def test_lines_and_places_hold_while_subs_are_entered_and_left(cgroup, watch, tmp_path, build):
    perl = command_of(build)
    daemon = watch(FAST)
    start(cgroup, *perl, SCENES, "calls")
    await_stack(daemon, "_start", LOOP, "Shop::tiny")
    profile = placed(daemon, tmp_path, "[perl]", seconds=1)
    outer = (LOOP, at("(main)", "main"), at("Shop::calls", "calls"))
    right = {(), (LOOP,), (at("Shop::tiny", "tiny"),), (LOOP, at("Shop::by_value", "by_value"))}

    def is_right(stack):
        frames = tuple(frame for frame in stack if frame == LOOP or str(SCENES) in frame)
        return frames[:3] == outer and frames[3:] in right

    print(f"calls: {profile.share(is_right):.2%}")
    assert profile.share(is_right) >= 0.97 - share_error(0.97, profile.total / 1e6), profile


@pytest.mark.parametrize("build", BUILDS)
def test_each_kind_of_frame(cgroup, watch, build):
    perl = command_of(build)
    daemon = watch(FAST)
    start(cgroup, *perl, SCENES, "kinds")
    await_stack(daemon, "[truncated]", "Shop::descend", "Shop::descend", "Shop::spin")
    for *callers, callee in (
        ["Shop::foreign", "Shop::größe"],
        ["Shop::foreign", "Shop::λόγος"],
        ["Shop::__ANON__"],
        ["Shop::lexical"],
        ["main::plain"],
        ["(eval)"],
        ["(require)"],
        [LOOP, "Shop::compare"],
        [LOOP, "Shop::Basket::DESTROY"],
    ):
        await_stack(daemon, LOOP, "(main)", "Shop::kinds", *callers, callee, "Shop::spin")


@pytest.mark.parametrize("build", THREADED)
def test_each_thread_has_its_own_frames(cgroup, watch, build):
    perl = command_of(build)
    daemon = watch(FAST)
    start(cgroup, *perl, SCENES, "parallel")
    owners = ("Shop::left", "Shop::right", "Shop::forked")
    for owner in owners:
        await_stack(daemon, LOOP, owner, "Shop::spin")
    await_stack(daemon, "_start", LOOP, "(main)", "Shop::parallel", type="offcpu")
    profile = steady(daemon, 200, "Shop::spin")
    assert profile.share(lambda stack: sum(owner in stack for owner in owners) == 1) > 0.95, profile
    assert not profile.under("(main)", "Shop::spin"), profile


@pytest.mark.parametrize("build", [build for build in THREADED if build != "trixie"])
def test_a_lock_is_a_stall_and_a_queue_is_not(cgroup, watch, build):
    perl = command_of(build)
    daemon = watch()
    process = start(cgroup, *perl, SCENES, "locks", stdin=subprocess.PIPE, bufsize=0)
    await_stack(daemon, "Shop::look_for_work", type="offcpu")
    process.stdin.write(b"go\n")
    [stall] = wait_for(lambda: stalls(daemon, function="take_lock", reason="lock"), "the stall")
    assert (stall["function"], stall["detail"]) == ("Shop::take_lock", "Perl lock")
    assert not stalls(daemon, function="look_for_work", reason="lock")


def test_children_that_queue_for_accept_are_idle(cgroup, watch, tmp_path):
    def queueing(**params):
        return daemon.folded(type="offcpu", seconds=0.5, function="Perl_pp_flock", **params).total

    daemon, port = watch(), free_port()
    start(cgroup, DEBIAN, SCENES, "prefork", port, tmp_path / "lock")
    await_stack(daemon, "Net::Server::PreForkSimple::accept", "Perl_pp_flock", type="offcpu")
    for _ in range(6):
        with socket.create_connection(("127.0.0.1", port)) as connection:
            assert connection.makefile().readline() == "served\n"
    wait_for(lambda: queueing(reason="park"), "a wait for the lock")
    assert not queueing(reason="lock")


def test_an_unknown_version_has_native_frames_and_one_line(cgroup, watch, tmp_path):
    symbols = subprocess.check_output(["objdump", "-T", "-h", DEBIAN], text=True)
    address = int(re.search(r"^(\w+) .* PL_version$", symbols, re.M)[1], 16)
    section, offset = re.search(r" \.rodata +\w+ +(\w+) +\w+ +(\w+)", symbols).groups()
    program = bytearray(Path(DEBIAN).read_bytes())
    program[address - int(section, 16) + int(offset, 16)] = 98
    (tmp_path / "perl").write_bytes(program)
    (tmp_path / "perl").chmod(0o755)

    daemon = watch(FAST)
    start(cgroup, tmp_path / "perl", SCENES, "computing")
    profile = steady(daemon, 100, "_start", LOOP)
    assert profile.share(lambda stack: holds(stack, "_start", LOOP)) > 0.95, profile
    assert not profile.under("Shop::spin"), profile
    assert daemon.log.count("native frames only: it is not a release of Perl 5.32 to 5.44") == 1


@pytest.mark.parametrize("build", BUILDS)
def test_the_offsets_are_what_the_headers_give(build):
    script = ROOT / "exporter/runtimes/perl/perl_layouts.sh"
    checked = subprocess.run([script, headers_of(build)], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
