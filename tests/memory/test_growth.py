"""Growth and kills are noticed without being asked, and lead to the leak."""

import time
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.cgroup import VERSION
from harness.waiting import wait_for
from memory.leaking import ask, held, start

MIB = 1 << 20


def findings(daemon, kind):
    reply = daemon.get("/api/v1/explain")
    found = reply.json()["findings"] if reply.status == 200 else []
    return [finding for finding in found if finding["kind"] == kind]


@pytest.mark.long
def test_growth_is_reported_and_its_link_finds_the_leak(cgroup, watch, tmp_path):
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(storage)
    growing, steady = cgroup.child("growing"), cgroup.child("steady")
    start(steady, "/usr/bin/python3", "-uc", "a = b'x' * (64 << 20); print('ready'); input()")
    process = start(growing, "leaks", "grow")
    (finding,) = wait_for(lambda: findings(daemon, "growth"), "the finding", interval=1)
    assert (finding["cgroup"], finding["comm"]) == (growing.path, "leaks")
    assert "grew steadily" in finding["summary"] and 32 * MIB < finding["bytes"] < int(ask(process))

    link = dict(parse_qsl(urlsplit(finding["profile"]).query))
    assert link["type"] == "inuse"
    assert held(daemon, **{**link, "seconds": 0.5}).share_under("keep_objects") > 0.9

    daemon.stop()
    at = time.time() - 2
    level = watch(storage).folded(type="memory", cgroup=steady.path, from_=at - 2, to=at)
    assert 64 * MIB < level.total < 80 * MIB


@pytest.fixture
def memory_limit(cgroup):
    """Returns a function that limits one of the test's processes."""
    folder = cgroup.directory if VERSION == 2 else Path(f"/sys/fs/cgroup/memory{cgroup.path}")

    def limit(pid, size):
        if VERSION == 2:
            (folder.parent / "cgroup.subtree_control").write_text("+memory")
        else:
            folder.mkdir()
            (folder / "cgroup.procs").write_text(str(pid))
        (folder / ("memory.max" if VERSION == 2 else "memory.limit_in_bytes")).write_text(str(size))
        for name in "memory.swap.max", "memory.swappiness":
            if (folder / name).exists():
                (folder / name).write_text("0")

    yield limit
    for process in cgroup.processes:
        process.kill()
        process.wait()
    if VERSION == 1 and folder.exists():
        folder.rmdir()


@pytest.mark.guest("amd64")
def test_a_kill_is_the_first_finding(cgroup, watch, memory_limit):
    daemon = watch("--collector.disable-defaults", "--collector.profiler")
    process, other = start(cgroup, "leaks", "grow"), cgroup.spawn("sleep", "600")
    wait_for(lambda: daemon.folded(type="memory", comm="leaks").total, "its memory")
    other.kill()
    memory_limit(process.pid, 8 * MIB)
    assert process.wait(timeout=120) == -9

    (finding,) = wait_for(lambda: findings(daemon, "oom"), "the finding")
    assert finding["comm"] == "leaks" and "was killed for lack of memory" in finding["summary"]
    assert daemon.get("/api/v1/explain").json()["findings"][0]["kind"] == "oom"
    assert daemon.folded(type="oom", group_by="pid").stacks == {(str(process.pid), "[killed]"): 1}
