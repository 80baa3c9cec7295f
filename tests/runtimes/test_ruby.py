"""Ruby's own frames, among the native ones. `make test-rubies` runs these on more builds."""

import os
import re
import struct
import subprocess
from glob import glob
from pathlib import Path

import pytest
from scenes import FAST, start

from harness.conda import install
from harness.paths import ROOT
from harness.pprof import pprof
from harness.sampling import await_stack, holds, share_error, steady
from harness.waiting import wait_for

SCENES = Path(__file__).with_name("scenes.rb")
BUILDS = os.environ.get("RUBIES", "debian 4.0-stripped").split()
VERSIONS = {build[:3] for build in BUILDS if build != "debian"}

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(os.uname().machine != "x86_64", reason="Ruby's frames need x86-64"),
]


class Ruby:
    """Debian's, which is stripped, or a version from conda-forge, such as 3.4 or 3.4-stripped."""

    def __init__(self, build):
        self.version = "3.1" if build == "debian" else build[:3]
        self.has_yjit = self.version != "3.2"  # conda-forge built that one without
        if build == "debian":
            self.command = ["/usr/bin/ruby"]
            return
        prefix = install(f"ruby={self.version}")
        self.command = [prefix / "bin/ruby"]
        if build.endswith("-stripped"):
            library = prefix / f"lib/libruby-{self.version}.so"
            if not library.exists():
                subprocess.check_call(["strip", "-o", library, prefix / "lib/libruby.so"])
            self.command = ["env", f"LD_PRELOAD={library}", *self.command]

    def play(self, cgroup, scene, *flags):
        return start(cgroup, *self.command, "--disable-gems", *flags, SCENES, scene).pid

    def names(self, *names):
        """Of methods that are written in Ruby, which in 3.2 have no class."""
        if self.version != "3.2":
            return names
        return tuple(re.sub(r"[\w:]+[#.]", "", name) for name in names)


@pytest.fixture(params=BUILDS)
def ruby(request):
    return Ruby(request.param)


def assert_nearly_all(profile, test):
    share = profile.share(test)
    print(f"{share:.1%} of {profile.total}")
    assert share >= 0.95 - share_error(0.95, profile.total), profile


def line_of(text):
    return next(n for n, line in enumerate(SCENES.read_text().split("\n"), 1) if text in line)


def is_whole(stack):
    return stack[0] not in ("[broken]", "[truncated]") and "[unknown]" not in stack


def check_chain(daemon, ruby, pid, *landmarks):
    outer = ruby.names("<main>", "Object#chain", "Shop::Sorter.run", "Shop::Sorter#sort")
    inner = ruby.names("block in Shop::Sorter#sort", "Shop::Sorter#key", "Object#spin")
    # The exported functions of C show where the native frames belong.
    chain = ("ruby_run_node", *outer, "Enumerable#sort_by", "rb_block_call", "rb_yield", *inner)
    await_stack(daemon, *landmarks, *inner, pid=pid)
    profile = steady(daemon, 300, *chain, pid=pid)
    assert_nearly_all(profile, lambda stack: is_whole(stack) and holds(stack, *chain[:-1]))
    assert profile.share(lambda stack: holds(stack, *chain)) > 0.8, profile


def places(daemon, path, **params):
    """Each stack as its Ruby functions with their files and lines, the leaf first."""
    path.write_bytes(daemon.get("/profile", **params).ok().body)
    traces = pprof("-traces", "-lines", path).split("-----------+")[1:]
    return [re.findall(r"^ +(?:[\d.]+\w+ +)?(.+) (\S+\.rb):(\d+)$", t, re.M) for t in traces]


def test_methods_blocks_and_lines(cgroup, watch, ruby, tmp_path):
    daemon = watch(FAST)
    pid = ruby.play(cgroup, "chain")
    check_chain(daemon, ruby, pid)
    found = {place for stack in places(daemon, tmp_path / "chain", pid=pid) for place in stack}
    for name, text in (
        ("Shop::Sorter#key", "the calling line"),
        ("block in Shop::Sorter#sort", "sort_by"),
        ("<main>", "ARGV"),
    ):
        assert (*ruby.names(name), str(SCENES), str(line_of(text))) in found
    cgroup.kill()

    if ruby.has_yjit:
        check_chain(daemon, ruby, ruby.play(cgroup, "chain", "--yjit"), "[YJIT]")
        cgroup.kill()

    pid = ruby.play(cgroup, "lines", *["--yjit"] * ruby.has_yjit)
    steady(daemon, 400, *ruby.names("Object#long", "Object#spin"), pid=pid)
    calls = {
        (int(callee[0].split("at_")[1]), int(caller[2]))
        for stack in places(daemon, tmp_path / "lines", pid=pid)
        for callee, caller in zip(stack, stack[1:])
        if caller[1] == "long.rb" and "at_" in callee[0]
    }
    assert len(calls) > 100 and all(number == line for number, line in calls), calls


def test_threads_fibers_and_waits(cgroup, watch, ruby):
    daemon = watch(FAST)
    pid = ruby.play(cgroup, "threads")
    for chain in (
        ("Object#größe_λ", "Object#spin"),
        ("block in Object#consume", "Object#produce", "Object#spin"),
        ("Object#rescuer", "rescue in Object#rescuer", "Object#spin"),
        ("[truncated]", "Object#descend", "Object#descend", "Object#spin"),
    ):
        await_stack(daemon, *ruby.names(*chain), pid=pid)
    owners = ruby.names("Object#größe_λ", "Object#produce", "Object#rescuer", "Object#descend")
    profile = steady(daemon, 400, owners[0], pid=pid)
    assert profile.sum(lambda stack: sum(owner in stack for owner in owners) > 1) == 0
    assert_nearly_all(profile, lambda stack: is_whole(stack) or owners[-1] in stack)
    cgroup.kill()

    ruby.play(cgroup, "forks")
    await_stack(daemon, *ruby.names("Object#forks", "Object#in_child", "Object#spin"))
    cgroup.kill()

    pid = ruby.play(cgroup, "waits")
    for method, c_method in (("read_reply", "IO#read"), ("nap", "Kernel#sleep")):
        chain = (*ruby.names("block in Object#waits", f"Object#{method}"), c_method)
        await_stack(daemon, "start_thread", *chain, type="offcpu", pid=pid)


@pytest.mark.parametrize("flags", [[], ["--yjit"]], ids=["interpreted", "yjit"])
def test_a_real_program(cgroup, watch, ruby, flags):
    """RDoc, which calls many small blocks from C, so samples find frames half made."""
    flags = flags * ruby.has_yjit
    daemon = watch(FAST)
    start(cgroup, *ruby.command, *flags, SCENES, "rdoc")
    chain = ("ruby_run_node", "<main>", *ruby.names("Object#rdoc", "block in Object#rdoc"))
    if flags:
        await_stack(daemon, "ruby_run_node", "[YJIT]")
    profile = steady(daemon, 600, *chain)
    assert_nearly_all(profile, lambda stack: is_whole(stack) and holds(stack, *chain))


def test_no_stale_name_at_a_reused_address(cgroup, watch):
    daemon = watch(FAST)
    Ruby("debian").play(cgroup, "reuse")
    a, b = "Object#call_a", "Object#call_b"
    await_stack(daemon, a, "Object#made_for_a")
    profile = steady(daemon, 500, b, "Object#made_for_b")
    assert profile.under(a, "Object#made_for_b") == profile.under(b, "Object#made_for_a") == 0


def test_a_preview_has_native_frames_and_one_line(cgroup, watch, tmp_path):
    library = glob("/usr/lib/*-linux-gnu/libruby-3.1.so.3.1")[0]
    symbols = subprocess.check_output(["objdump", "-T", "-h", library], text=True)
    address = int(re.search(r"^(\w+) .* ruby_patchlevel$", symbols, re.M)[1], 16)
    section, offset = re.search(r" \.rodata +\w+ +(\w+) +\w+ +(\w+)", symbols).groups()
    code = bytearray(Path(library).read_bytes())
    struct.pack_into("<i", code, address - int(section, 16) + int(offset, 16), -1)  # a preview
    (tmp_path / "libruby.so").write_bytes(code)

    daemon = watch(FAST)
    for _ in range(2):
        start(cgroup, "env", f"LD_PRELOAD={tmp_path}/libruby.so", "ruby", SCENES, "chain")
    profile = steady(daemon, 100, "ruby_run_node", "rb_yield")
    assert profile.whole_share() > 0.95 and not profile.under("<main>"), profile
    line = "native frames only: it is not a release of Ruby 3.1 to 4.0"
    wait_for(lambda: line in daemon.log, "the line in the log")
    assert daemon.log.count(line) == 1


@pytest.mark.parametrize("version", sorted(VERSIONS or ["3.1"]))
def test_the_table_of_offsets_is_what_the_interpreter_gives(version):
    folder = ROOT / "exporter/runtimes/ruby"
    row = subprocess.check_output([*Ruby(version).command, folder / "ruby_layouts.rb"], text=True)
    assert ".frame_bytes" in row and row in (folder / "ruby_layouts.h").read_text()
