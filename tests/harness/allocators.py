"""Running tests/workloads/allocs on each allocator."""

import os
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
