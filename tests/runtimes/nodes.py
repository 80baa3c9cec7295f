"""What the tests and benchmarks of Node.js share."""

import os
import re
import struct
import subprocess
from collections import Counter, namedtuple
from pathlib import Path

from harness.conda import install
from harness.pprof import pprof

SCENES = Path(__file__).with_name("scenes.js")
# "system" is the one on the path, and a number is conda-forge's.
NODES = os.environ.get("NODES", "system 26").split()

TSC = Path("/usr/share/nodejs/typescript/lib/tsc.js")
# The compiler checks its own 100,000 lines, which takes longer than any test waits.
CHECK_ITSELF = (TSC, "--noEmit", "--allowJs", "--checkJs", "--types", ",", TSC)

Call = namedtuple("Call", "function file line start_line is_inlined is_javascript")


def node_program(name):
    return "node" if name == "system" else install(f"nodejs={name}") / "bin/node"


def line_of(comment):
    lines = SCENES.read_text().splitlines()
    return next(number for number, text in enumerate(lines, 1) if text.endswith(f"// {comment}"))


def calls_in(body, directory):
    """Maps each stack of a pprof file, a tuple of Calls with the root first, to its samples."""
    (directory / "profile").write_bytes(body)
    samples, rest = pprof("-raw", directory / "profile").split("\nLocations\n")
    places, mappings = rest.split("\nMappings\n")
    ours = re.findall(r"^(\d+): .*\[javascript\]", mappings, re.M)
    locations = {}
    for number, mapping, text in re.findall(
        r"(?m)^ *(\d+): \S+ M=(\d+) (.*(?:\n {13}.*)*)", places
    ):
        lines = re.findall(r"(?m)^ *(.*?) (\S*?):(\d+)(?::\d+)? s=(\d+)", text)[::-1]
        locations[number] = [
            Call(function, file, int(line), int(start), depth > 0, mapping in ours)
            for depth, (function, file, line, start) in enumerate(lines)
        ]
    stacks = Counter()
    for count, numbers in re.findall(r"(?m)^ +(\d+) +\d+: ([\d ]+)$", samples):
        stacks[tuple(call for n in numbers.split()[::-1] for call in locations[n])] += int(count)
    return stacks


def disguise(pid):
    """Makes a test's own process claim to have V8 99, whose layout nobody knows."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    name = r"libnode\.so\S*" if "/libnode.so" in maps else "node"
    start, path = re.search(rf"(?m)^(\w+)-\w+ r..p 00000000 .* (/\S*/{name})$", maps).groups()
    symbols = subprocess.check_output(["nm", "-D", path], text=True)
    address = int(re.search(r"(\w+) D _ZN2v88internal7Version6major_E", symbols)[1], 16)
    with open(path, "rb") as file:
        is_relocated = file.read(17)[16] == 3  # ET_DYN
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        memory.seek(address + int(start, 16) * is_relocated)
        memory.write(struct.pack("I", 99))
