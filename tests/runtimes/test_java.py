"""JVMs that were started with no flags for us. `make test-javas` runs these on more versions."""

import os
import re
from pathlib import Path

import pytest
from scenes import FAST, advice, start

from harness.paths import ROOT
from harness.pprof import pprof
from harness.sampling import await_stack, holds, share_error, steady
from harness.waiting import wait_for

SCENES = Path(__file__).with_name("Scenes.java")
NESTED = (
    *("JavaMain", "call_stub", "Scenes.main", "Scenes.nested", "Scenes.middle"),
    *("Scenes$$Lambda.applyAsLong", "Scenes.lambda$nested$0", "Scenes.spin"),
)
LOCKS = {"monitor", "ReentrantLock", "ReentrantReadWriteLock", "StampedLock"}
GIVES = "frames; threads' names and locks' owners; pauses"

pytestmark = pytest.mark.long


def assert_nearly_all(profile, test):
    assert profile.share(test) >= 0.98 - share_error(0.98, profile.total), profile


@pytest.mark.parametrize("mode", ["-Xint", "-XX:TieredStopAtLevel=1", "-XX:-TieredCompilation"])
def test_interpreted_compiled_and_inlined_methods(cgroup, watch, java, mode, tmp_path):
    daemon = watch(FAST)
    start(cgroup, *java, mode, "Scenes", "nested")

    # A leaf in inlined code has the methods of the next place that the JVM has described.
    profile = steady(daemon, 1000, *NESTED, thread="main")
    assert_nearly_all(profile, lambda stack: holds(stack, *NESTED[:4]))
    assert profile.share(lambda stack: holds(stack, *NESTED)) > 0.8, profile

    lines = SCENES.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "middle's call" in text)
    (tmp_path / "profile").write_bytes(daemon.get("/profile").ok().body)
    assert re.search(rf"Scenes\.middle Scenes\.java:{line}\b", pprof("-raw", tmp_path / "profile"))


@pytest.mark.guest_only("arm64")
@pytest.mark.parametrize("mode", ["-Xint", "-XX:-TieredCompilation"])
def test_on_arm64(cgroup, watch, mode):
    daemon = watch(FAST)
    java = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java"
    start(
        cgroup,
        java,
        "-Xmx64m",
        "-Xbatch",
        mode,
        "-cp",
        ROOT / "build/workloads",
        "Scenes",
        "deep",
        20,
    )
    chain = ("call_stub", "Scenes.main", "Scenes.deep", *["Scenes.descend"] * 20)

    profile = steady(daemon, 500, *chain, "Scenes.spin", thread="main")
    assert_nearly_all(profile, lambda stack: holds(stack, *chain) and "[broken]" not in stack)


def test_native_code_in_both_directions_in_a_container(cgroup, watch, java, contain, request):
    pid, version = contain(*java, "Scenes", "native"), request.node.callspec.params["java"]
    daemon = watch(FAST)
    chain = ("Scenes.main", "java.lang.Class.forName0", "call_stub", "Scenes$Packer.<clinit>")
    chain += ("java.util.zip.Deflater.deflate", "deflate")

    assert_nearly_all(steady(daemon, 500, *chain, thread="main"), lambda s: holds(s, *chain[:4]))
    assert advice(cgroup) == [f"working      Java process {pid}: OpenJDK {version}, with {GIVES}"]


@pytest.mark.parametrize("collector", os.environ.get("JAVA_COLLECTORS", "G1").split())
def test_the_jdks_compiler_has_whole_stacks(cgroup, watch, java, collector, tmp_path):
    daemon = watch("--profile.frequency=499")
    flags = ("-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC")
    start(cgroup, *java, *flags, "Compile", tmp_path)

    landmark = "com.sun.tools.javac.main.JavaCompiler.compile"
    profile = steady(daemon, 2000, "Compile.main", landmark, thread="main")
    print(f"{profile.whole_share():.2%} of {profile.total} samples are whole")
    assert_nearly_all(profile, lambda stack: holds(stack, "JavaMain", "Compile.main"))


@pytest.mark.parametrize("mode", ["-Xint", "-Xmixed"])
def test_a_class_never_has_the_name_of_one_that_was_unloaded(cgroup, watch, java, mode):
    daemon = watch(FAST)
    start(cgroup, *java, mode, "-XX:+UseSerialGC", "Scenes", "unloading")

    profile = steady(daemon, 1500, "Scenes.runB", "Scenes$GuestB.run", thread="main")
    for own, other in ("AB", "BA"):
        assert profile.under(f"Scenes.run{own}", f"Scenes$Guest{own}.run") > 200, profile
        assert profile.under(f"Scenes.run{own}", f"Scenes$Guest{other}.run") == 0, profile


@pytest.mark.parametrize("java", ["25"], indirect=True)
def test_a_running_virtual_thread_has_its_own_frames(cgroup, watch, java):
    """Once it has slept, its callers stay on the heap until it returns to them."""
    daemon = watch(FAST)
    start(cgroup, *java, "Scenes", "virtual")

    profile = steady(daemon, 1000, "Scenes.deep", "Scenes.spin", function="Scenes.spin")
    assert_nearly_all(
        profile, lambda s: holds(s, "jdk.internal.vm.Continuation.run", "Scenes.spin")
    )
    assert profile.share_under("Scenes.deep", "Scenes.descend", "Scenes.spin") > 0.1, profile


def test_threads_that_never_wake_have_their_frames_and_no_stalls(cgroup, watch, java):
    start(cgroup, *java, "Scenes", "idle")
    daemon = watch()

    await_stack(daemon, "JavaMain", "Scenes.main", "Scenes.doze", type="offcpu")
    await_stack(daemon, "java.util.concurrent.ThreadPoolExecutor.getTask", type="offcpu")
    stalls = daemon.get("/api/v1/stalls").ok().json()["stalls"]
    assert [stall for stall in stalls if stall["reason"] not in ("runqueue", "memory")] == []


def test_each_lock_is_a_stall_whose_cause_is_its_holder(cgroup, watch, java):
    daemon = watch()
    start(cgroup, *java, "Scenes", "locks")

    def is_explained(stall):
        causes = stall.get("cause", [{}])
        if stall["seconds"] < 0.3 or causes[-1].get("thread") != "holder":
            return False
        return daemon.folded(id=stall["id"], view="cause").share_under("Scenes.refresh") > 0.5

    def explained():
        stalls = daemon.get("/api/v1/stalls", reason="lock", thread="waiter").ok().json()["stalls"]
        return {stall.get("detail") for stall in stalls if is_explained(stall)}

    wait_for(lambda: explained() == LOCKS, "a stall for each lock", interval=1)


@pytest.mark.parametrize("collector", ["G1", "Z"])
def test_a_deadlock_is_a_cycle_of_threads_with_their_whole_names(watch, java, contain, collector):
    daemon = watch()
    flags = ("-XX:+UnlockExperimentalVMOptions", f"-XX:+Use{collector}GC")
    contain(*java, *flags, "Scenes", "deadlock")
    one, other = "holder of the monitor", "holder of the lock \N{NUMERO SIGN} 1"

    def cycles():
        stalls = daemon.get("/api/v1/stalls", reason="lock").ok().json()["stalls"]
        return {
            (stall["thread"], stall["detail"], *(cause["thread"] for cause in stall["cause"]))
            for stall in stalls
            if stall.get("deadlock")
        }

    expected = {(one, "ReentrantLock", other, one), (other, "monitor", one, other)}
    wait_for(lambda: cycles() >= expected, "both sides of the cycle", interval=0.5)
