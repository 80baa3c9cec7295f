"""The worker as a process: what it may do, how it ends, and what bad files and replies cost."""

import os
import random
import shutil
import signal
import struct
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.paths import SANITIZED
from harness.waiting import wait_for
from harness.worker import CallFailed

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="looking into the worker needs root")


def is_alive(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    return False


def freeze(worker, library):
    """Starts the worker's process and stops it, so that the next call hangs."""
    worker.table_bytes(library.path)
    (pid,) = worker.processes()
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: worker.status()["State"][0] == "T", "the worker to stop")
    return pid


def await_request(pid):
    wait_for(lambda: "scm_fds: 1" in Path(f"/proc/{pid}/fdinfo/0").read_text(), "the request")


@needs_root
def test_it_holds_nothing_but_its_socket(start_worker, library):
    with open(library.path) as inherited:
        worker = start_worker(pass_fds=[inherited.fileno()])
    worker.frames(library.path, library.offsets("main"))
    process, status = Path(f"/proc/{worker.processes()[0]}"), worker.status()

    assert status["Uid"] == status["Gid"] == ["65534"] * 4 and status["Groups"] == []
    assert {int(status[f"Cap{kind}"][0], 16) for kind in ["Inh", "Prm", "Eff", "Amb"]} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    assert (process / "environ").read_bytes() == b""
    assert (process / "environ").stat().st_uid == 0, "it is dumpable"
    allowed = {"0", "2"} if SANITIZED else {"0"}
    wait_for(lambda: set(os.listdir(process / "fd")) == allowed, "the file to be closed")


@needs_root
def test_it_works_for_a_user_with_some_capabilities(start_worker, library):
    capabilities = "+dac_read_search,+sys_ptrace"
    user = "setpriv --reuid=4242 --regid=4242 --clear-groups".split()
    worker = start_worker(
        via=[*user, f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    )
    assert worker.chains(library.path, library.offsets("exported")) == {("exported",)}
    status = worker.status()
    assert (status["Uid"][0], status["Seccomp"]) == ("4242", ["2"])
    assert int(status["CapPrm"][0], 16) == int(status["CapAmb"][0], 16) == 0


def test_it_dies_with_the_daemon(worker, library):
    pid = freeze(worker, library)
    worker.driver.kill()
    worker.driver.communicate()
    wait_for(lambda: not is_alive(pid), "the worker to die")


def test_it_exits_when_idle_and_fails_no_call(start_worker, library):
    worker = start_worker(idle_ms=10)
    size = worker.table_bytes(library.path)
    wait_for(lambda: not worker.processes(), "the worker to exit and be reaped")
    for step in range(50):
        assert worker.table_bytes(library.path) == size
        time.sleep(0.009 + step * 0.00005)


def kill_in_the_call(worker, library, **call):
    pid = freeze(worker, library)
    worker.send(library.path, **call)
    await_request(pid)
    os.kill(pid, signal.SIGKILL)
    return worker.receive()


@needs_root
def test_a_kill_costs_no_call(worker, library):
    assert kill_in_the_call(worker, library)["table_bytes"] == worker.table_bytes(library.path)

    offsets = library.offsets("private_loop.*")
    frames = kill_in_the_call(worker, library, key=1, offsets=offsets)["frames"]
    assert frames == worker.frames(library.path, offsets)
    assert any(len(frame["lines"]) > 1 for frame in frames), "it gave up the DWARF"

    os.kill(freeze(worker, library), signal.SIGKILL)
    wait_for(lambda: not worker.processes(), "the worker to be reaped")
    assert worker.table_bytes(library.path) > 64


def test_a_file_that_kills_every_worker_is_given_up(start_worker, library, tmp_path):
    mock, starts = tmp_path / "mock", tmp_path / "starts"
    mock.write_text(f"#!/bin/sh\necho >>{starts}\nkill -SEGV $$\n")
    mock.chmod(0o755)
    with pytest.raises(CallFailed, match=r"libx.so: the worker died \(Segmentation fault\)"):
        start_worker(program=mock).table_bytes(library.path)
    assert starts.read_text() == "\n" * 3


def test_a_timeout_fails_a_table_but_symbolizes_without_dwarf(start_worker, library, capfd):
    worker, offsets = start_worker(limit_ms=2000), library.offsets("private_loop.*")
    pid = freeze(worker, library)
    with pytest.raises(CallFailed, match="took over 2 s"):
        worker.table_bytes(library.path)
    assert not is_alive(pid)

    freeze(worker, library)
    assert worker.chains(library.path, offsets, key=1) == {("private_loop",)}
    assert "from symbol tables alone" in capfd.readouterr().err
    assert len(worker.chains(library.path, offsets, key=2)) > 1


def test_cancelling_fails_this_call_and_the_next(worker, library):
    freeze(worker, library)
    worker.send(library.path)
    worker.driver.send_signal(signal.SIGUSR1)
    with pytest.raises(CallFailed, match="canceled"):
        worker.receive()
    with pytest.raises(CallFailed, match="canceled"):
        worker.frames(library.path, [0])
    assert worker.processes() == []


def test_a_missing_program_is_named(start_worker, library):
    with pytest.raises(CallFailed, match="cannot start the worker /absent: No such file"):
        start_worker(program="/absent").table_bytes(library.path)


@needs_root
def test_it_keeps_at_most_64_files(worker, library):
    for _ in range(80):
        worker.frames(library.path, [0])
    maps = Path(f"/proc/{worker.processes()[0]}/maps")
    wait_for(lambda: 1 < maps.read_text().count(str(library.path)) <= 64, "files to be dropped")


@pytest.mark.parametrize("content", [b"", b"\x7fELF", b"\x90" * 4096], ids=len)
def test_a_file_that_is_not_elf_fails_the_call(worker, tmp_path, content):
    (tmp_path / "jit").write_bytes(content)
    with pytest.raises(CallFailed, match="jit: it is not an ELF file"):
        worker.table_bytes(tmp_path / "jit")
    with pytest.raises(CallFailed, match="jit: it is not an ELF file"):
        worker.frames(tmp_path / "jit", [0])


def test_damaged_files_cost_no_other_file_its_names(worker, library, tmp_path, capfd):
    whole, dice = library.path.read_bytes(), random.Random(1)
    offsets = list(range(0, library.offsets("exported")[-1], 16))
    named = tabled = 0
    for case in range(200):
        damaged = bytearray(whole[: dice.randrange(len(whole))] if case < 40 else whole)
        for _ in range(0 if case < 40 else 100):
            damaged[dice.randrange(len(damaged))] = dice.choice([0, 255, dice.randrange(256)])
        (tmp_path / str(case)).write_bytes(damaged)
        with suppress(CallFailed):
            assert len(worker.frames(tmp_path / str(case), offsets)) == len(offsets)
            named += 1
        with suppress(CallFailed):
            assert worker.table_bytes(tmp_path / str(case)) >= 64
            tabled += 1
    assert named > 50 and tabled > 50, "most files were refused before they were parsed"
    assert worker.chains(library.path, library.offsets("exported")) == {("exported",)}
    assert capfd.readouterr().err == "", "a worker crashed"


def test_a_file_cut_short_while_it_is_mapped(worker, library, tmp_path):
    copy, offsets = shutil.copy(library.path, tmp_path), library.offsets("exported")
    worker.frames(copy, offsets, key=1)
    os.truncate(copy, 0)
    with pytest.raises(CallFailed):
        worker.frames(copy, offsets, key=1)
    assert worker.chains(library.path, offsets) == {("exported",)}


def test_a_file_of_2_gb_needs_little_memory(worker, library, tmp_path):
    copy = shutil.copy(library.path, tmp_path)
    os.truncate(copy, 2 << 30)
    assert worker.table_bytes(copy) == worker.table_bytes(library.path)
    assert worker.chains(copy, library.offsets("exported")) == {("exported",)}
    assert int(worker.status()["VmHWM"][0]) < 100_000


def message(kind, body=b""):
    return struct.pack("II", kind, len(body)) + body


REPLY, QUERY = 4, 5
BAD_REPLIES = {
    "an unknown kind": message(99),
    "a size over the limit": struct.pack("II", REPLY, 1 << 31),
    "a kind that only the daemon sends": message(0),
    "a malformed reply": message(REPLY, b"\xff" * 128),
    "endless queries": message(QUERY) * 10,
}


@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_fails_the_call(start_worker, library, tmp_path, fault):
    mock = tmp_path / "mock"
    mock.write_text(
        f"#!{sys.executable} -S\nimport os\n"
        f"os.write(0, {BAD_REPLIES[fault]})\nwhile os.read(0, 99): pass\n"
    )
    mock.chmod(0o755)
    worker = start_worker(program=mock)
    with pytest.raises(CallFailed, match="Bad message"):
        worker.table_bytes(library.path)
    with pytest.raises(CallFailed, match="Bad message"):
        worker.frames(library.path, [0])
