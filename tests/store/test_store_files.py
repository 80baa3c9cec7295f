"""A store under kills, damage and bad disks, and as other releases have left it."""

import os
import random
import re
import shutil
import sqlite3
import stat
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from harness.paths import CPULENS
from harness.pprof import pprof
from harness.store import T0, Driver, fill, markers, query
from harness.waiting import free_port

FORMAT_1 = Path(__file__).parent / "format-1"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "a store?"


@pytest.fixture
def small_disk(store):
    """Mounts 1 MB at `store`, in a namespace of its own. Yields the command that enters that."""
    store.mkdir()
    script = 'mount -t tmpfs -o size=1m none "$0" && echo && exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, store], **pipes) as holder:
        assert holder.stdout.readline()
        yield ["nsenter", "--mount", f"--target={holder.pid}"]


def contents(store):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in store.iterdir()}


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def refusal(store):
    flags = [f"--storage.path={store}", f"--web.listen-address=127.0.0.1:{free_port()}"]
    command = [CPULENS, "--collector.disable-defaults", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    return result.stderr


@pytest.mark.long
def test_a_hundred_kills_lose_no_window_that_was_kept(store):
    """Windows of 50 minutes, so that kills also strike roll-ups, new blocks and thinning."""
    chance = random.Random(1)
    kept, uncertain, first = [], set(), 0
    for _ in range(100):
        with Driver(store, days=1000, window=3000) as driver:
            driver.send(range(first, first + 500), noise=20)
            seen = [driver.receive() for _ in range(chance.randrange(3))]
            time.sleep(chance.uniform(0, 0.02))
            driver.process.kill()
            seen += iter(driver.receive, None)
        assert driver.log == ""
        kept += [window.number for window in seen]
        uncertain.add(first + len(seen))
        first += len(seen) + 1

    assert [number for number in markers(store) if number not in uncertain] == kept
    assert len(markers(store)) == len(set(markers(store)))
    assert list(store.glob("*.coarse.db")) or first * 3000 < 8 * 86400


def test_blocks_copied_in_from_another_store_are_kept(store, tmp_path):
    fill(store, [0])
    fill(tmp_path / "other", [5])
    shutil.copytree(tmp_path / "other", store, dirs_exist_ok=True)
    fill(store, [9])
    assert markers(store) == [0, 5, 9]


def test_files_are_private(store):
    with Driver(store, prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"]) as driver:
        driver.add([0])
        modes = [stat.S_IMODE(file.stat().st_mode) for file in store.iterdir()]
    assert modes == [0o600] * 3
    assert stat.S_IMODE(store.stat().st_mode) == 0o700


@needs_root
def test_the_size_cap_is_never_passed(store, small_disk):
    """The disk is exactly as large as the cap, so one byte too many would be a write error."""
    subprocess.run([*small_disk, "fallocate", "-l", "200k", store / "foreign"], check=True)
    with Driver(store, max_kb=1024, window=120, prefix=small_disk) as driver:
        assert driver.add(range(300), noise=150) == (299, 300, 0)
    found = markers(store, small_disk)
    assert found == list(range(found[0], 300)) and 0 < found[0] < 290


@needs_root
def test_a_full_disk_is_said_once_and_caught_up_with(store, small_disk):
    with Driver(store, prefix=small_disk) as driver:
        driver.add(range(3))
        subprocess.run([*small_disk, "cp", "/dev/zero", store / "filler"], capture_output=True)
        full = driver.add(range(3, 20), noise=20)
        assert full.errors > 10 and full.written < 10
        subprocess.run([*small_disk, "rm", store / "filler"], check=True)
        assert driver.add([20]).written == 21
    assert markers(store, small_disk) == list(range(21))
    assert driver.log.count("cannot write the history") == 1
    assert driver.log.count("being written again") == 1


@needs_root
def test_a_read_only_disk_is_read_and_caught_up_with(store, small_disk):
    with Driver(store, prefix=small_disk) as killed:
        killed.add(range(3))
        killed.process.kill()
    subprocess.run([*small_disk, "mount", "-o", "remount,ro", store], check=True)
    assert markers(store, small_disk) == [0, 1, 2]

    with Driver(store, prefix=small_disk) as driver:
        assert driver.add(range(3, 6)).written == 0
        subprocess.run([*small_disk, "mount", "-o", "remount,rw", store], check=True)
        assert driver.add([6]).written == 4
    assert markers(store, small_disk) == list(range(7))
    assert driver.log.count("Read-only file system") == 1


def flip_a_bit_of_a_window(path):
    with closing(sqlite3.connect(path)) as database:
        (blob,) = database.execute("SELECT counts FROM windows").fetchone()
    data = bytearray(path.read_bytes())
    data[data.index(blob) + len(blob) - 6] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 1000),
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: execute(path, "DELETE FROM frames"),
        flip_a_bit_of_a_window,
    ],
    ids=["garbage", "empty", "cut", "frames", "bit"],
)
def test_a_damaged_file_is_set_aside(store, start_daemon, damage):
    fill(store, [0, 2, 4], noise=20)
    victim = sorted(store.glob("*.db"))[1]
    damage(victim)
    damaged = victim.read_bytes()
    assert markers(store) == [0, 4]

    daemon = start_daemon("--collector.disable-defaults", f"--storage.path={store}")
    reply = daemon.get("/profile", from_=0, to=T0 + 60, cgroup="/marker", format="folded")
    assert reply.text == "main;window_0 1\nmain;window_4 1\n"
    assert reply.headers["X-Profile-Gaps"] == "2026-01-01T00:00:10.000Z/2026-01-01T00:00:40.000Z"
    assert daemon.get("/api/v1/stalls").json()["gaps"] == [
        {"from": "2026-01-01T00:00:10.000Z", "to": "2026-01-01T00:00:40.000Z"}
    ]
    daemon.stop()
    assert [file.read_bytes() for file in store.glob(f"{victim.name}.damaged-*")] == [damaged]
    assert daemon.log.count("stays as") == 1


def test_random_damage_never_crashes_a_query(store):
    fill(store, range(70), noise=5)
    (path,) = store.glob("*.db")
    assert query(store, f"from={T0 + 500}", "type=wall").returncode == 0
    whole, chance = path.read_bytes(), random.Random(1)
    for _ in range(40):
        data = bytearray(whole)
        for _ in range(30):
            data[chance.randrange(100, len(data))] = chance.randrange(256)
        path.write_bytes(data)
        result = query(store, f"from={T0 + 500}", "type=wall")
        assert result.returncode in (0, 1), result.stderr
        assert b"Sanitizer" not in result.stderr and b"runtime error" not in result.stderr


def test_a_newer_format_is_refused_untouched(store):
    with Driver(store) as driver:
        driver.add([0, 2, 4])
        driver.process.kill()
    newer = sorted(store.glob("*.db"))[1]
    execute(newer, "PRAGMA user_version = 2")
    before = contents(store)
    assert f"{newer}: it has format 2" in refusal(store)
    assert b"it has format 2" in query(store, "from=0").stderr
    assert contents(store) == before


def test_a_held_store_is_refused_untouched_but_can_be_queried(store):
    with Driver(store) as driver:
        driver.add([0])
        before = contents(store)
        assert f"{store}: another cpulens holds it" in refusal(store)
        assert contents(store) == before
        assert markers(store) == [0]
        assert driver.add([1]) == (1, 2, 0)


def test_query_names_what_is_wrong(store):
    assert b"No such file or directory" in query(store).stderr and not store.exists()
    fill(store, [0])
    for parameter, status, message in [
        ("at=now", 1, b"the history runs from 2026-01-01T00:00:00.000Z"),
        ("seconds=1", 2, b"needs a running daemon"),
        ("top", 2, b"expected NAME=VALUE"),
        ("at=noon", 2, b"bad at=noon"),
        ("--storage.pth=x", 2, b"storage.pth"),
    ]:
        result = query(store, parameter)
        assert (result.returncode, result.stdout) == (status, b"")
        assert message in result.stderr


@pytest.mark.parametrize("extended", [False, True])
def test_format_1_opens(store, start_daemon, extended):
    """Every release must pass this with the files as they are. Later ones may add columns."""
    shutil.copytree(FORMAT_1, store)
    for path in store.glob("*.db") if extended else []:
        execute(path, "ALTER TABLE windows ADD objects; ALTER TABLE frames ADD kinds")
    daemon = start_daemon("--collector.disable-defaults", f"--storage.path={store}")

    def windows(**params):
        return {int(stack[-1][7:]) for stack in daemon.folded(cgroup="/marker", **params).stacks}

    assert windows(at=T0 + 300) == {1}  # pinned
    assert windows(at=T0 + 86400) == {288, 289}  # coarse
    assert windows(at=T0 + 10 * 86400, build_id="b1") == {2880}
    assert daemon.folded(from_=0, type="wall").total == 5169259216 + 78 * (276e7 + 279 * 1234567)
    spread = {"from_": 0, "cgroup": "/spread", "format": "folded"}
    assert daemon.get("/profile", cpu=16, **spread).text == f"größe;outer;inner {78 * 17}\n"
    for cpu in (1, 16, 256):
        waits = daemon.get("/profile", cpu=cpu, type="lock", **spread).text
        assert waits == f"größe;outer;inner {78 * (cpu + 2) * 1234567}\n"
    raw = pprof("-raw", f"{daemon.url}/profile?from=0&cgroup=/spread")
    assert re.search(r"0x40000000 M=\d inner a.h:3\b.*\n +outer a.c:70000\b", raw)
    assert "größe é.py:5" in raw and "[python]" in raw

    stall = daemon.get("/api/v1/stalls", to=T0 + 86400 + 600).json()["stalls"][0]
    assert (stall["id"], stall["seconds"], stall["holder"]["comm"]) == (
        "rI64_ZQpAgAARIAJ",
        0.29,
        "hog",
    )
    assert "window_289  app.c:2" in daemon.get("/profile", id=stall["id"], format="top").text
    (alert,) = daemon.get("/api/v1/alerts").json()["alerts"]
    assert alert["labels"] == {"alertname": "Slow"}
    assert "level=warn" not in daemon.log
