"""PHP's own frames, among the native ones."""

import os
import platform
import subprocess
import time
from functools import partial

import pytest
from scenes import FAST, start
from scripts import HERE, assert_whole, fetch_debian, from_trixie, patched, place, placed, stalls

from harness.conda import install
from harness.paths import ROOT
from harness.sampling import await_stack, holds, steady
from harness.waiting import wait_for

pytestmark = pytest.mark.long

SCENES = HERE / "scenes.php"
DEBIAN = "/usr/bin/php"
LOOP = "execute_ex"
START = "__libc_start_main"  # Some builds have no name for _start.
BUILDS = os.environ.get("PHPS", "debian").split()
IS_THOROUGH = len(BUILDS) > 1

at = partial(place, SCENES)


def headers_of(build):
    if build in ("debian", "trixie"):
        root = fetch_debian(build) if build == "trixie" else ROOT.parents[-1]
        return max(root.glob("usr/include/php/2*"))
    return install(f"php={build}") / "include/php"


@pytest.fixture(params=BUILDS)
def php(request):
    """The start of a command. A version is conda-forge's."""
    if request.param == "debian":
        return [DEBIAN, "-n"]
    if request.param == "trixie":
        extensions = max(fetch_debian("trixie").glob("usr/lib/php/2*"))
        return [*from_trixie("usr/bin/php8.4"), "-n", f"-dextension_dir={extensions}"]
    return [install(f"php={request.param}") / "bin/php", "-n"]


def version_of(php):
    return int(subprocess.check_output([*php, "-r", "echo PHP_VERSION_ID;"])) // 100


def with_opcache(php):
    """From 8.5 it is built in."""
    return [*php, *["-dzend_extension=opcache"] * (version_of(php) < 805), "-dopcache.enable_cli=1"]


def chain_of(scene):
    """A call from C is a new call of the eval loop, which shows where the native frames belong."""
    return (
        *(START, "zend_execute", LOOP, at("{main}", "main"), at(f"Shop\\{scene}", scene)),
        *(at("Shop\\Sorter::__construct", "construct"), at("Shop\\Sorter::sort", "sort")),
        *("array_map", "zend_call_function", LOOP, at("Shop\\Sorter::key", "key")),
    )


@pytest.mark.parametrize("cache", ["opcache", *["plain"] * IS_THOROUGH])
def test_cpu_and_waits(cgroup, watch, tmp_path, php, cache):
    command = with_opcache(php) if cache == "opcache" else php
    daemon = watch(FAST)

    start(cgroup, *command, SCENES, "computing")
    await_stack(daemon, START, LOOP, "Shop\\spin")
    profile = placed(daemon, tmp_path, "[php]", seconds=1)
    assert_whole(profile, "CPU", (*chain_of("computing"), at("Shop\\spin", "spin")))
    cgroup.kill()

    waits = {"pid": start(cgroup, *command, SCENES, "waiting").pid, "type": "offcpu"}
    await_stack(daemon, START, "Shop\\nap", **waits)
    profile = placed(daemon, tmp_path, "[php]", seconds=1, reason="sleep", **waits)
    assert_whole(profile, "waits", (*chain_of("waiting"), at("Shop\\nap", "nap"), "usleep"))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 unwinds PHP's JIT code")
@pytest.mark.parametrize("compiler", ["PCRE", "tracing", *["function"] * IS_THOROUGH])
def test_code_that_was_compiled_at_run_time(cgroup, watch, php, compiler):
    if compiler == "PCRE":
        scene, chain = "matching", ("Shop\\matching", "php_pcre_match_impl", "[PCRE JIT]")
    elif version_of(php) < 800:
        pytest.skip("PHP 7 has no JIT compiler")
    else:
        php = [*with_opcache(php), f"-dopcache.jit={compiler}", "-dopcache.jit_buffer_size=8M"]
        scene, chain = "computing", ("Shop\\Sorter::sort", "array_map", "zend_call_function", LOOP)
        chain += ("Shop\\Sorter::key", "Shop\\spin", "[opcache JIT]")
    daemon = watch(FAST)
    start(cgroup, *php, SCENES, scene)
    chain = (START, LOOP, "{main}", *chain)
    profile = steady(daemon, 300, *chain)
    share = profile.share(lambda stack: holds(stack, *chain))
    print(f"{compiler}: {share:.2%} of {profile.total}")
    assert share >= 0.95, profile


def test_frames_keep_their_places_while_the_eval_loop_is_entered_and_left(cgroup, watch, php):
    daemon = watch(FAST)
    start(cgroup, *php, SCENES, "calls")
    profile = steady(daemon, 500, START, LOOP, "Shop\\tiny")

    def in_place(stack):
        return "Shop\\calls" in stack and stack[: stack.index("Shop\\calls")].count(LOOP) == 1

    assert profile.share(in_place) >= 0.95, profile


def test_each_kind_of_frame(cgroup, watch, php):
    daemon = watch(FAST)
    start(cgroup, *php, SCENES, "kinds")
    chains = [
        ("Shop\\kinds", "Shop\\outer", "Shop\\middle", LOOP, "Shop\\inner", "Shop\\spin"),
        ("[truncated]", "Shop\\descend", "Shop\\descend", "Shop\\spin"),
        ("Shop\\kinds", "Shop\\größe_λ", "Shop\\spin"),
        ("Shop\\kinds", "class@anonymous::__call", "Shop\\spin"),
        ("{main}", "Shop\\kinds", "{main}", "Shop\\spin"),
        ("Shop\\collect", "gc_collect_cycles", "zend_gc_collect_cycles"),
    ]
    if version_of(php) >= 801:
        chains.append(("Shop\\kinds", "Fiber::resume", "Shop\\in_fiber", "Shop\\spin"))
    for chain in chains:
        await_stack(daemon, *chain)
    profile = daemon.folded()
    owners = ("Shop\\inner", "Shop\\descend", "Shop\\größe_λ", "Shop\\collect", "Shop\\in_fiber")
    assert profile.sum(lambda stack: sum(owner in stack for owner in owners) > 1) == 0


def test_a_semaphore_is_a_lock(cgroup, watch):
    daemon = watch()
    # The semaphore goes with its namespace.
    command = ("unshare", "--ipc", DEBIAN, SCENES, "semaphore", 1)
    process = start(cgroup, *command, stdin=subprocess.PIPE, bufsize=0)
    await_stack(daemon, "Shop\\semaphore", "fgets", type="offcpu")
    process.stdin.write(b"go\n")
    [stall] = wait_for(lambda: stalls(daemon, function="sem_acquire", reason="lock"), "the stall")
    assert (stall["function"], stall["detail"]) == ("Shop\\take_semaphore", "semaphore")


def test_a_slow_turn_in_the_collector_is_a_pause(cgroup, watch):
    def pause():
        # The short turns show the daemon where this process waits for work.
        for seconds in [0] * 20 + [0.4]:
            process.stdin.write(f"{seconds}\n".encode())
            time.sleep(0.02 + seconds)
        return stalls(daemon, reason="gc")

    daemon = watch("--profile.frequency=199")
    process = start(cgroup, DEBIAN, "-n", SCENES, "pauses", stdin=subprocess.PIPE, bufsize=0)
    await_stack(daemon, "Shop\\pauses", "fgets", type="offcpu")
    for stall in wait_for(pause, "a pause"):
        assert (stall["function"], stall["detail"]) == ("Shop\\tidy", "cycle collection")


@pytest.mark.parametrize(
    "old, new, why",
    [
        (b"API20220829,NTS", b"API20990101,NTS", "it is not a release build of PHP 7.4 to 8.5"),
        (b"API20220829,NTS", b"API20230831,NTS", "its PHP is not laid out as its version says"),
    ],
    ids=["unknown", "mislabelled"],
)
def test_an_unknown_layout_has_native_frames_and_one_line(cgroup, watch, tmp_path, old, new, why):
    future = patched(DEBIAN, tmp_path / "php", old, new)
    daemon = watch(FAST)
    start(cgroup, future, "-n", SCENES, "computing")
    profile = steady(daemon, 100, START, LOOP)
    assert profile.share(lambda stack: holds(stack, START, LOOP)) > 0.95, profile
    assert not profile.under("Shop\\spin"), profile
    assert daemon.log.count(f"native frames only: {why}") == 1


@pytest.mark.parametrize("build", BUILDS)
def test_the_table_of_offsets_has_what_the_headers_give(build):
    folder = ROOT / "exporter/runtimes/php"
    written = subprocess.check_output([folder / "php_layouts.sh", headers_of(build)], text=True)
    row = written[written.index("\t{\n") : written.index("};")]
    assert ".api" in row and row in (folder / "php_layouts.h").read_text()
