"""Running tests/workloads/allocs on each allocator."""

import os
import socket
from contextlib import contextmanager
from pathlib import Path

# The loader finds these by name.
PRELOADS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}


def environment(allocator):
    return {**os.environ, "LD_PRELOAD": PRELOADS[allocator]}


def has_breakpoint(pid, library="libc.so.6"):
    """Whether the library's code differs in the process from that in its file."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    code = next(line for line in lines if " r-xp " in line and library in line)
    span, _, offset, _, _, path = code.split()
    first, end = (int(address, 16) for address in span.split("-"))
    with open(f"/proc/{pid}/mem", "rb") as memory, open(path, "rb") as file:
        return os.pread(memory.fileno(), end - first, first) != os.pread(
            file.fileno(), end - first, int(offset, 16)
        )


@contextmanager
def endless_request(daemon, subject, type="alloc"):
    """A client that asks for allocations, and leaves at the end without an answer."""
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        path = f"/profile?type={type}&seconds=600&{subject}"
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        yield
