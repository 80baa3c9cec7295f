""".NET, with its perf map. `make test-dotnets` runs these on more versions."""

import os
import re
import struct
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest
from dotnets import ENVIRONMENT, compiler, scenes
from scenes import FAST, advice

from harness.paths import BUILD
from harness.sampling import await_stack, holds, share_error, steady
from harness.waiting import wait_for

SETTING = "DOTNET_PerfMapEnabled=3"
NAMES = BUILD / "tests/runtimes/assembly_names"

pytestmark = [
    pytest.mark.long,
    pytest.mark.parametrize("version", [int(v) for v in os.environ.get("DOTNETS", "10").split()]),
]


def remove_files(pid):
    for pattern in (f"perf*-{pid}.map", f"jit-{pid}.dump", f"*-debug-pipe-{pid}-*"):
        for path in Path("/tmp").glob(pattern):
            path.unlink()
    for path in Path("/tmp").glob(f"dotnet-diagnostic-{pid}-*"):
        path.unlink()


@pytest.fixture
def play(cgroup, version):
    started = []

    def run(scene, *settings):
        environment = ENVIRONMENT | dict(setting.split("=") for setting in settings)
        environment.pop("TMPDIR", None)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        started.append(cgroup.spawn(*scenes(version), scene, env=environment, **pipes))
        assert started[-1].stdout.readline() == b"ready\n"
        return started[-1]

    yield run
    cgroup.kill()
    for process in started:
        remove_files(process.pid)


def is_whole(stack):
    """Nothing is missing or unnamed but the runtime's own C++."""
    return not any(re.match(r"\[(broken|truncated|anon)|.*\.dll\+0x", frame) for frame in stack)


def test_whole_stacks_on_and_off_the_cpu(cgroup, watch, play, version):
    daemon = watch(FAST)
    pid = play("nested", SETTING).pid
    assert advice(cgroup) == [f"working      .NET process {pid}"]
    if version >= 7:
        assert re.search(r"r-xs .* /memfd:doublemapper", Path(f"/proc/{pid}/maps").read_text())

    callers = ("coreclr_execute_assembly", "Shop.Scenes.Main", "Shop.Scenes.Nested")
    working = (*callers, "Shop.Cart.Total", "Shop.Scenes.Nested.lambda", "Shop.Scenes.Spin")
    dozing = (*callers, "Shop.Scenes.Doze", "System.Threading.Thread.Sleep")
    await_stack(daemon, *dozing, type="offcpu")
    profile = steady(daemon, 500, *working, tid=pid)
    cpu = profile.share(lambda s: is_whole(s) and (holds(s, *working) or holds(s, *dozing)))
    assert cpu >= 0.98 - share_error(0.98, profile.total), profile

    profile = daemon.folded(type="offcpu", reason="park", tid=pid, seconds=1)
    waits = profile.share(lambda stack: is_whole(stack) and holds(stack, *dozing))
    assert waits >= 0.95, profile
    print(f".NET {version}: {cpu:.1%} of CPU time, {waits:.1%} of waits")


def test_precompiled_methods_need_no_setting_and_doctor_names_it(cgroup, watch, play):
    daemon = watch(FAST)
    pid = play("library", "DOTNET_TieredCompilation=0").pid
    [line] = advice(cgroup)
    assert line.startswith("not working") and f".NET process {pid}" in line and SETTING in line
    chain = ("start_thread", "System.Threading.ThreadPoolWorkQueue.Dispatch")
    await_stack(daemon, *chain, "System.Number.Grisu3.TryDigitGenShortest")


def test_locks_and_pauses_are_stalls_and_idle_threads_are_not(watch, play, version):
    def stalls(**params):
        found = daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]
        return [stall for stall in found if stall["reason"] in ("lock", "gc", "park")]

    def plant(kind, function):
        process.stdin.write(f"{kind}\n".encode())
        assert process.stdout.readline() == b"done\n"
        return [stall for stall in stalls(function=function) if stall["seconds"] > 0.01]

    process = play("waits", SETTING)
    daemon = watch()
    await_stack(daemon, "Shop.Scenes.LookForWork", "System.Threading.Monitor.Wait", type="offcpu")

    locks = {"ReaderWriterLockSlim": "TakeTable"}
    locks |= {"Lock": "TakeLock"} if version >= 9 else {}
    locks |= {"monitor": "TakeMonitor"} if version >= 10 else {}
    for detail, method in locks.items():
        function = f"Shop.Scenes.{method}"
        stall = wait_for(lambda: plant(detail, function), f"the stall in {method}")[0]
        assert (stall["reason"], stall["detail"], stall["function"]) == ("lock", detail, function)

    def is_collected(stall):
        causes = [cause["relation"] for cause in stall.get("cause", [])]
        return stall["reason"] == "gc" and causes == ["collected"]

    function = "Shop.Scenes.AllocateInAPause"
    wait_for(lambda: any(map(is_collected, plant("gc", function))), "the pause, with its cause")

    long = [stall for stall in stalls() if stall["seconds"] > 0.2 and stall["reason"] != "gc"]
    assert not [stall for stall in long if stall["thread"].startswith(".NET")]
    assert {stall["function"] for stall in long if stall["reason"] == "lock"} == {
        f"Shop.Scenes.{method}" for method in locks.values()
    }


def precompiled_methods(jitdump):
    """The address, size and symbol of each that has run."""
    at = struct.unpack_from("<I", jitdump, 8)[0]
    while at + 56 < len(jitdump):
        kind, record_bytes, address, size = struct.unpack_from("<II24xQQ", jitdump, at)
        symbol = jitdump[at + 56 : jitdump.find(b"\0", at + 56)]
        if kind == 0 and symbol.endswith(b"[PreJIT]"):
            yield address, size, symbol.decode()
        at += record_bytes


def last_mappings(process):
    """Those of its assemblies' code, as (start, end, offset, path), until it exits."""
    mappings = set()
    while process.poll() is None:
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        mappings |= set(re.findall(r"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(.*\.dll)$", maps, re.M))
        time.sleep(0.1)
    assert process.returncode == 0
    return [(*(int(word, 16) for word in mapping[:3]), mapping[3]) for mapping in mappings]


def names(lines, *file):
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output([NAMES, *file], input=text, text=True).splitlines()


def test_precompiled_methods_have_the_names_that_the_runtime_gives_them(version, tmp_path):
    """The C# compiler runs thousands of them, and its jitdump lists each."""
    settings = {"DOTNET_PerfMapEnabled": "2", "DOTNET_PerfMapJitDumpPath": str(tmp_path)}
    settings["DOTNET_PerfMapStubGranularity"] = "2"  # or .NET 10 leaves them out
    process = subprocess.Popen(compiler(version, tmp_path / "a.dll"), env=ENVIRONMENT | settings)
    mappings = last_mappings(process)
    remove_files(process.pid)

    by_file = defaultdict(dict)
    for address, size, symbol in precompiled_methods(next(tmp_path.glob("*.dump")).read_bytes()):
        for start, end, offset, path in mappings:
            if start <= address < end:
                first = address - start + offset
                by_file[path] |= {first: symbol, first + size // 2: symbol}

    pairs = []
    for path, symbols in by_file.items():
        pairs += zip(names(symbols, path), names(symbols.values()))
    named = [(found, expected) for found, expected in pairs if found]
    print(f".NET {version}: {len(named)} of {len(pairs)} places have names")
    assert [pair for pair in named if pair[0] != pair[1]] == []
    assert len(named) > 0.95 * len(pairs) > 5000
