"""Separate debug files: inside the process's root, on the host, and from debuginfod."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness.waiting import wait_for
from harness.worker import run

INLINED = ("innermost", "middle", "private_loop")


class Container:
    """A root that holds a stripped /opt/libx.so, beside a debug directory of the host's."""

    def __init__(self, library, directory, start_worker):
        self.library = library
        self.root, self.host = directory / "root", directory / "host"
        self.debug = self.root / "usr/lib/debug"
        self.file = self.root / "opt/libx.so"
        self.file.parent.mkdir(parents=True)
        run("strip", "-o", self.file, library.path)
        self.worker = start_worker(debug=self.host)

    def put_debug_file(self, path, *flags):
        path.parent.mkdir(parents=True, exist_ok=True)
        run("objcopy", "--only-keep-debug", *flags, self.library.path, path)
        return path

    def chains(self):
        offsets = self.library.offsets("private_loop.*")
        return self.worker.chains(self.file, offsets, root=self.root, path="/opt/libx.so")

    def is_unnamed(self):
        return self.chains() == {(f"libx.so+{self.library.offsets('private_loop.*')[0]:#x}",)}


@pytest.fixture
def container(library, tmp_path, start_worker):
    return Container(library, tmp_path, start_worker)


def test_the_root_wins_over_the_host(container, library):
    assert container.is_unnamed()
    container.put_debug_file(library.debug_path(container.host), "--prefix-symbols=host_")
    assert ("innermost", "middle", "host_private_loop") in container.chains()
    container.put_debug_file(library.debug_path(container.debug), "--compress-debug-sections")
    assert INLINED in container.chains()


def test_another_builds_file_is_passed_over(container, library, build):
    shutil.copy(build("gcc -g -O2").path, library.debug_path(container.debug))
    assert container.is_unnamed()
    container.put_debug_file(library.debug_path(container.host))
    assert INLINED in container.chains()


@pytest.mark.parametrize(
    "place", ["root/opt", "root/opt/.debug", "root/usr/lib/debug/opt", "host/opt"]
)
def test_a_debug_link_is_checked_by_its_crc(build, tmp_path, start_worker, place):
    container = Container(build("gcc -O2 -g -Wl,--build-id=none"), tmp_path, start_worker)
    debug_file = container.put_debug_file(tmp_path / place / "libx.debug")
    run("objcopy", f"--add-gnu-debuglink={debug_file}", container.file)
    assert INLINED in container.chains()
    debug_file.write_bytes(debug_file.read_bytes() + b"\0")
    assert container.is_unnamed()


def test_a_fifo_or_directory_is_passed_over(container, library):
    os.mkfifo(library.debug_path(container.debug))
    library.debug_path(container.host).mkdir()
    assert container.is_unnamed()


@pytest.mark.parametrize("relative", [False, True])
def test_a_symlink_stays_inside_the_root(container, library, tmp_path, relative):
    outside = container.put_debug_file(tmp_path / "outside.debug")
    link = library.debug_path(container.debug)
    link.symlink_to("../" * 40 + str(outside) if relative else outside)
    assert link.is_file() and container.is_unnamed()
    container.put_debug_file(container.root / outside.relative_to("/"))
    assert INLINED in container.chains()


@pytest.mark.parametrize("place", ["root/usr/lib/debug", "host"])
def test_a_supplement_made_by_dwz(container, library, tmp_path, place):
    debug_file = container.put_debug_file(library.debug_path(tmp_path / place))
    twin = container.put_debug_file(tmp_path / "twin.debug")
    shared = tmp_path / "x.debug"
    run("dwz", "-m", shared, "-M", "/usr/lib/debug/.dwz/x.debug", debug_file, twin)
    assert INLINED not in container.chains()
    (tmp_path / place / ".dwz").mkdir()
    shared.rename(tmp_path / place / ".dwz/x.debug")
    assert INLINED in container.chains()


def test_a_debug_file_cut_short_leaves_the_symbols(start_worker, library, tmp_path):
    """Reading the truncated file kills the worker, and the next one passes it over."""
    debug_file = Path(shutil.copy(library.path, library.debug_path(tmp_path)))
    run("strip", "--strip-debug", "-o", tmp_path / "libx.so", library.path)
    worker, offsets = start_worker(debug=tmp_path), library.offsets("private_loop.*")
    assert INLINED in worker.chains(tmp_path / "libx.so", offsets, key=1)
    os.truncate(debug_file, 100)
    assert worker.chains(tmp_path / "libx.so", offsets, key=1) == {("private_loop",)}


@pytest.fixture
def server(library):
    """Serves the library's debug file as debuginfod does, once `released` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            server.released.wait(60)
            if library.build_id not in self.path:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", server.size or library.path.stat().st_size)
            self.end_headers()
            self.wfile.write(library.path.read_bytes())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.paths, server.released, server.size = [], threading.Event(), None
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.released.set()
        server.shutdown()


def test_debuginfod_is_not_taken_from_the_environment(start_worker, server, library, stripped):
    worker = start_worker(env={**os.environ, "DEBUGINFOD_URLS": server.url})
    assert INLINED not in worker.chains(stripped, library.offsets("private_loop.*"))
    # A download would have a process of its own by now, though perhaps no request yet.
    assert len(worker.processes()) == 1 and server.paths == []


def test_a_slow_download_holds_up_no_names(start_worker, server, library, stripped, build):
    worker, offsets = start_worker(urls=server.url), library.offsets("private_loop.*")
    other = build("gcc -O2 -pie")
    assert INLINED not in worker.chains(stripped, offsets, key=1)
    assert worker.chains(other.path, other.offsets("main")) == {("main",)}
    assert len(worker.processes()) == 2
    server.released.set()
    wait_for(lambda: INLINED in worker.chains(stripped, offsets, key=1), "the download")
    assert server.paths == [f"/buildid/{library.build_id}/debuginfo"]


def test_a_missing_file_is_asked_for_once(start_worker, server, build):
    server.released.set()
    worker, program = start_worker(urls=server.url), build("gcc -O2 -pie")
    for _ in range(3):
        assert worker.chains(program.path, program.offsets("main")) == {("main",)}
    assert len(wait_for(lambda: server.paths, "the request")) == 1


def test_a_download_over_the_limit_is_refused(start_worker, server, library, stripped, capfd):
    server.size = 2 << 30
    server.released.set()
    worker = start_worker(urls=server.url)

    def refused():
        assert INLINED not in worker.chains(stripped, library.offsets("private_loop.*"))
        return "from debuginfod: File too large" in capfd.readouterr().err

    wait_for(refused, "the refusal")


def test_a_download_ends_with_the_daemon(start_worker, server, build):
    """/var/tmp is shared, so its directory is known by a build id that no other file has."""
    program = build("gcc -O2 -Wl,--build-id=uuid")
    worker = start_worker(urls=server.url)
    worker.send(program.path, offsets=[0])
    wait_for(lambda: server.paths, "the request")
    (cache,) = Path("/var/tmp").glob(f"cpulens-??????/{program.build_id}")
    worker.driver.kill()
    worker.driver.communicate()
    wait_for(lambda: not cache.parent.exists(), "the download to clean up")
