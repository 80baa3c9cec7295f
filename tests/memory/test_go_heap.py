"""Go's own memory profile, read from outside, against the one that the program writes."""

import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.folded import Folded
from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.waiting import wait_for
from memory.leaking import FLAGS, ask, record, span_of, start

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="it is read only on x86-64")


def cumulative(path, index):
    table = pprof("-top", "-nodefraction=0", f"-sample_index={index}", "-unit=B", path)
    rows = re.findall(r"(\d+)B? +\S+% +(main\.\S+)(?: \(inline\))?$", table, re.M)
    return {function: int(value) for value, function in rows}


def has_memory_open(daemon, pid):
    links = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
    return any(os.path.realpath(link) == f"/proc/{pid}/mem" for link in links)


def record_a_round(daemon, process, path, **parameters):
    """Tries again until the round lies inside the recording."""

    def attempt():
        nonlocal seconds
        seconds *= 2
        wait_for(lambda: not has_memory_open(daemon, process.pid), "the last request to end")
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(record, daemon, pid=process.pid, seconds=seconds, **parameters)
            wait_for(lambda: has_memory_open(daemon, process.pid), "the first reading")
            time.sleep(0.1)
            began = time.time()
            ask(process, path)
            span = span_of(reply.result().ok())
            return span[0] < began and path.stat().st_mtime < span[1] and reply.result()

    seconds = 0.5
    return wait_for(attempt, "a recording around the round")


@pytest.mark.parametrize("program", ["hoarder-new", "hoarder-debian"])
def test_it_agrees_with_gos_own_profile(cgroup, watch, tmp_path, program):
    daemon, process = watch(*FLAGS), start(cgroup, program)
    own, ours = tmp_path / "own.pb.gz", tmp_path / "ours.pb.gz"
    ours.write_bytes(record_a_round(daemon, process, own).body)
    for index in "inuse_space", "inuse_objects":
        expected = cumulative(own, index)
        assert {"main.loadPrices", "main.cacheOrders", "main.block"} <= set(expected)
        assert cumulative(ours, index) == pytest.approx(expected, rel=0.001, abs=3)

    by_age = Folded(record_a_round(daemon, process, own, format="folded", group_by="age").text)
    assert by_age.under("older", "main.loadPrices") and not by_age.under("new", "main.loadPrices")
    stack = "new", "runtime.goexit", "runtime.main", "main.main", "main.cacheOrders", "main.keep"
    assert by_age.stacks[(*stack, "main.block")] == pytest.approx(20e6, rel=0.8)

    allocated = Folded(record_a_round(daemon, process, own, type="alloc", format="folded").text)
    assert allocated.under("main.churn") == pytest.approx(200e6, rel=0.3)
    assert not allocated.under("main.loadPrices")


def test_a_program_without_the_profile_is_told_why(cgroup, watch):
    daemon, pid = watch(*FLAGS), cgroup.spawn(WORKLOADS / "otel-traced", stdin=subprocess.PIPE).pid
    reply = wait_for(lambda: (r := record(daemon, pid=pid, seconds=0.1)).status == 501 and r, "it")
    assert "keep no memory profile" in reply.text and "net/http/pprof" in reply.text
