"""The BPF programs that a daemon has loaded, as the kernel holds them."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path


def program_ids(daemon):
    ids = set()
    for info in Path(f"/proc/{daemon.process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            ids.update(re.findall(r"^prog_id:\s+(\d+)", info.read_text(), re.M))
    return ids


def helpers_called(daemon):
    """The verifier has removed the branches that the settings rule out."""
    dump = "/usr/sbin/bpftool", "prog", "dump", "xlated", "id"
    listings = (subprocess.check_output([*dump, each], text=True) for each in program_ids(daemon))
    return {name for listing in listings for name in re.findall(r"call (\w+)#", listing)}
