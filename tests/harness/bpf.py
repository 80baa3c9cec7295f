"""The BPF programs that a daemon has loaded, as the kernel holds them."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

BPFTOOL = "/usr/sbin/bpftool"


def find_in_fdinfo(daemon, pattern):
    found = set()
    for info in Path(f"/proc/{daemon.process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            found.update(re.findall(pattern, info.read_text(), re.M | re.S))
    return found


def program_ids(daemon):
    return find_in_fdinfo(daemon, r"^prog_id:\s+(\d+)")


def verified_instructions(daemon):
    """How many instructions the verifier went through for each program, by the program's name."""
    counts = dict(find_in_fdinfo(daemon, r"^prog_id:\s+(\d+).*^verified_insns:\s+(\d+)"))
    listing = json.loads(subprocess.check_output([BPFTOOL, "--json", "prog", "show"]))
    return {p["name"]: int(counts[str(p["id"])]) for p in listing if str(p["id"]) in counts}


def map_entries(daemon, name):
    """The values in one of its maps, by key, with the fields that BTF gives them."""
    ids = find_in_fdinfo(daemon, r"^map_id:\s+(\d+)")
    listing = json.loads(subprocess.check_output([BPFTOOL, "--json", "map", "show"]))
    [found] = [each["id"] for each in listing if str(each["id"]) in ids and each["name"] == name]
    entries = json.loads(subprocess.check_output([BPFTOOL, "map", "dump", "id", str(found)]))
    return {entry["key"]: entry["value"] for entry in entries}


def helpers_called(daemon):
    """The verifier has removed the branches that the settings rule out."""
    dump = BPFTOOL, "prog", "dump", "xlated", "id"
    listings = (subprocess.check_output([*dump, each], text=True) for each in program_ids(daemon))
    return {name for listing in listings for name in re.findall(r"call (\w+)#", listing)}


def as_under_xen(directory):
    """Returns the flag that makes the daemon take off-CPU stacks without an interrupt."""
    (directory / "hypervisor").mkdir()
    (directory / "hypervisor/guest_type").write_text("PV\n")
    return f"--path.sysfs={directory}"
