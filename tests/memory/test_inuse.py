"""type=inuse, on each allocator."""

import re
import socket
import threading
import time
from pathlib import Path

import pytest

from harness.allocators import PRELOADS, endless_request, has_breakpoint
from harness.folded import Folded
from harness.pprof import pprof
from harness.waiting import free_port, wait_for
from memory.leaking import FLAGS, UNLIMITED, ask, growth, held, record, start, timed_counts

PYTHON = "/usr/bin/python3", "-c", "import leaky\ndef handle(): leaky.serve()\nwhile True: handle()"
BLOCK = 16384
WAYS_TO_KEEP = 11


def measure(daemon, cgroup, processes, seconds, **parameters):
    """Returns the profile by cgroup, and what each process says that it leaked in that time."""
    counters = {name: lambda p=process: int(ask(p)) for name, process in processes.items()}
    parameters.update(cgroup=cgroup.path, group_by="cgroup", format="folded", **UNLIMITED)
    reply, readings = timed_counts(counters, lambda: record(daemon, seconds=seconds, **parameters))
    return Folded(reply.ok().text), {name: growth(readings[name], reply) for name in processes}


def warm(daemon, cgroup):
    def is_whole():
        profile = held(daemon, cgroup=cgroup.path, seconds=0.3, min_age=0)
        return profile.total and profile.whole_share() == 1 and "leaks+0x" not in repr(profile)

    wait_for(is_whole, "tables and names")


@pytest.mark.long
@pytest.mark.unsanitized("the daemon's speed decides how long the probes take to attach")
def test_the_leak_is_blamed_and_not_the_function_that_allocates_most(cgroup, watch):
    daemon, processes = watch(*FLAGS), {}
    for name in PRELOADS:
        for mode in "leak", "mended":
            processes[mode, name] = start(cgroup.child(mode + name), "leaks", mode, allocator=name)
    processes["leak", "musl"] = start(cgroup.child("leakmusl"), "leaky-musl")
    processes["leak", "python"] = start(cgroup.child("leakpython"), *PYTHON)
    warm(daemon, cgroup)
    profile, leaked = measure(daemon, cgroup, processes, 3)

    for (mode, name), truth in leaked.items():
        path = f"{cgroup.path}/{mode}{name}"
        total = profile.under(path)
        print(f"{mode} {name}: {total} of {truth}, {profile.under(path, 'keep_entry')} on the leak")
        if mode == "mended":
            assert total < 0.05 * leaked["leak", name], profile
        else:
            assert total == pytest.approx(truth, rel=0.2), (name, profile)
            on_the_leak = profile.sum(lambda stack: (stack[0], stack[-1]) == (path, "keep_entry"))
            assert on_the_leak > 0.9 * total, (name, profile)
    assert profile.under(f"{cgroup.path}/leakpython", "handle", "keep_entry")


@pytest.mark.long
def test_each_way_to_keep_memory_and_to_give_it_back(cgroup, watch):
    """One of them throws from `new`, which a return probe would turn into a crash."""
    daemon = watch(*FLAGS)
    processes = {n: start(cgroup.child(n), "leaks", "ways", allocator=n) for n in PRELOADS}
    warm(daemon, cgroup)
    profile, leaked = measure(daemon, cgroup, processes, 1.5, min_age=0)

    functions = {name for stack in profile.stacks for name in stack}
    keepers = {name for name in functions if name.startswith("keep_")}
    assert len(keepers) == WAYS_TO_KEEP
    for name, truth in leaked.items():
        path = f"{cgroup.path}/{name}"
        kept = {keeper: profile.under(path, keeper) for keeper in keepers}
        assert kept == pytest.approx(dict.fromkeys(keepers, truth), rel=0.2, abs=3 * BLOCK), name
        # The last round may be under way.
        given = profile.sum(lambda stack: path in stack and not keepers & set(stack))
        assert given - profile.under(path, "give_large") <= 3 * BLOCK, (name, profile)
        assert profile.under(path, "give_large") <= 40 << 20


@pytest.mark.guest_only("amd64")
def test_a_leak_with_the_probes_of_older_kernels(cgroup, watch):
    daemon = watch(*FLAGS, "--profile.frequency=1", "--profile.window=1h")
    pid = start(cgroup, "leaks", "leak").pid
    wait_for(lambda: held(daemon, pid=pid, seconds=1, min_age=0).total > 5000, "held blocks")


def test_ages_formats_and_a_process_that_has_gone(cgroup, watch, tmp_path):
    daemon = watch(*FLAGS)
    process = start(cgroup, "leaks", "leak")
    warm(daemon, cgroup)

    reply = record(daemon, pid=process.pid, seconds=1.5, **UNLIMITED).ok()
    (tmp_path / "inuse.pb.gz").write_bytes(reply.body)
    raw = pprof("-raw", tmp_path / "inuse.pb.gz")
    assert "samples/count inuse_objects/count inuse_space/bytes" in raw
    assert "age:[1-3s]" in raw and "site" not in raw and "in_flight" not in raw
    assert re.search(r"Held for 1-3s: .*; for 0-1s: .* younger than 0.15\d* s is left out", raw)
    for objects, size in re.findall(r"^ +\d+ +(\d+) +(\d+):", raw, re.M):
        assert int(size) == pytest.approx(1000 * int(objects), abs=1000)
    assert held(daemon, pid=process.pid, seconds=0.2, min_age=0).under("in_flight")
    for format in "top", "svg", "json":
        assert "keep_entry" in record(daemon, pid=process.pid, seconds=0.2, format=format).ok().text

    def end_once_probed():
        wait_for(lambda: has_breakpoint(process.pid), "the probes")
        time.sleep(0.3)
        process.kill()

    wait_for(lambda: not has_breakpoint(process.pid), "the probes to go")
    threading.Thread(target=end_once_probed).start()
    assert held(daemon, cgroup=cgroup.path, seconds=2).total == 0 or process.poll() is None


@pytest.mark.long
def test_a_redis_that_is_being_filled(cgroup, watch, tmp_path):
    port = str(free_port())
    daemon = watch(*FLAGS)
    cgroup.spawn("redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "", cwd=tmp_path)

    with wait_for(lambda: connect(port), "Redis") as client, client.makefile("rwb", 0) as redis:
        numbers = iter(range(10**9))

        def fill_and_count():
            for _ in range(10):
                redis.write(b"SET key:%d %s\r\nGET key:0\r\n" % (next(numbers), b"x" * 500))
                assert redis.readline() == b"+OK\r\n" and redis.readline() and redis.readline()
            redis.write(b"INFO memory\r\n")
            lines = list(iter(redis.readline, b"\r\n"))
            return int(next(line for line in lines if line.startswith(b"used_memory:"))[12:])

        def fill(seconds):
            asked = {"cgroup": cgroup.path, "seconds": seconds, "format": "folded", **UNLIMITED}
            return timed_counts({"used": fill_and_count}, lambda: record(daemon, **asked))

        fill(0.5)
        reply, readings = fill(3)

    profile, used = Folded(reply.ok().text), growth(readings["used"], reply)
    print(f"\n{profile.total} bytes held, and used_memory grew by {used}\n{profile}")
    assert profile.total == pytest.approx(used, rel=0.2), profile
    # A value is allocated as its command is read, and SET keeps it.
    assert profile.share_under("readQueryFromClient") > 0.9
    assert profile.under("setCommand") > 20 * profile.under("getCommand")


def connect(port):
    try:
        return socket.create_connection(("127.0.0.1", int(port)))
    except OSError:
        return None


@pytest.mark.long
@pytest.mark.unsanitized("a sanitizer's own memory would count")
def test_a_million_live_objects(cgroup, watch):
    def resident_kb():
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0])

    daemon = watch(*FLAGS)
    process = start(cgroup, "leaks", "million")
    record(daemon, pid=process.pid, seconds=0.1).ok()
    before_kb = resident_kb()

    # It begins when it is first asked.
    wait_for(lambda: not has_breakpoint(process.pid), "the probes to go")
    asked = {"pid": process.pid, "seconds": 5, "format": "folded", "min_age": 0, **UNLIMITED}

    is_begun = []

    def count():
        is_begun.append(any(is_begun) or has_breakpoint(process.pid))
        return int(ask(process)) if is_begun[-1] else 0

    reply, readings = timed_counts({"bytes": count}, lambda: record(daemon, **asked))
    truth = growth(readings["bytes"], reply)
    print(f"\n{truth // 24} objects, and {resident_kb() - before_kb} kB more in the daemon")
    assert Folded(reply.ok().text).total == pytest.approx(truth, rel=0.2)
    assert resident_kb() - before_kb < 20_000


def test_nothing_is_left_when_the_client_goes_or_the_daemon_is_killed(cgroup, watch):
    daemon = watch(*FLAGS)
    process = start(cgroup, "leaks", "ways", allocator="jemalloc")

    def is_probed():
        return has_breakpoint(process.pid) or has_breakpoint(process.pid, "libjemalloc")

    with endless_request(daemon, f"pid={process.pid}&max_overhead=100", "inuse"):
        wait_for(is_probed, "the probes")
    wait_for(lambda: not is_probed(), "the probes to go with the client")
    with endless_request(daemon, f"pid={process.pid}&max_overhead=100", "inuse"):
        wait_for(is_probed, "the probes")
        daemon.kill()
    wait_for(lambda: not is_probed(), "the probes to go with the daemon")
    assert int(ask(process)) > 0


@pytest.mark.parametrize("type", ["alloc", "inuse"])
def test_a_request_that_costs_too_much_stops_early_and_says_so(cgroup, watch, type):
    daemon = watch(*FLAGS)
    pid = start(cgroup, "leaks", "busy").pid
    table = (
        record(daemon, type=type, pid=pid, seconds=600, max_overhead="5%", format="top").ok().text
    )
    assert re.search(r"Stopped early, after \S+ of 600 s, before the probes took over 5%", table)
    wait_for(lambda: not has_breakpoint(pid), "the probes to go")


def test_the_reply_says_which_heaps_it_does_not_see(cgroup, watch):
    pid = start(cgroup, *PYTHON).pid
    table = record(watch(*FLAGS), pid=pid, seconds=0.1, format="top").ok().text
    assert "Python's objects of up to 512 bytes are not seen" in table
