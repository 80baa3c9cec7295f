"""What the tests of PHP and Perl share."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from harness.folded import Folded
from harness.paths import ROOT
from harness.pprof import pprof
from harness.sampling import holds

HERE = Path(__file__).parent


def fetch_debian(what):
    subprocess.run([HERE / "fetch_debian.sh", what], check=True)
    return ROOT / "build/debian" / what


def from_trixie(program):
    """The command that runs a program of Debian 13 with that release's own libraries."""
    root = fetch_debian("trixie")
    [loader] = root.glob("usr/lib/*-linux-gnu/ld-linux*")
    return [loader, "--library-path", loader.parent, root / program]


def place(script, function, mark):
    """A frame of `placed()`, at the line of the script that ends with `@mark`."""
    lines = script.read_text().split("\n")
    [line] = [n for n, text in enumerate(lines, 1) if text.endswith(f"@{mark}")]
    return f"{function} {script}:{line}"


def placed(daemon, tmp_path, mapping, **params):
    """A profile as pprof reads it, in nanoseconds. That mapping's frames get their lines."""
    (tmp_path / "profile").write_bytes(daemon.get("/profile", **params).ok().body)
    samples, rest = pprof("-raw", tmp_path / "profile").split("\nLocations\n")
    locations, mappings = rest.split("\nMappings\n")
    ours = re.findall(rf"^(\d+): \S+ {re.escape(mapping)} ", mappings, re.M)
    names = {}
    for id, its_mapping, lines in re.findall(
        r"^ *(\d+): \S+ (?:M=(\d+) )?(.*(?:\n {13}.*)*)", locations, re.M
    ):
        found = re.findall(r"^ *(.*) (\S*?):(\d+)(?::\d+)? s=", lines, re.M)
        names[id] = [
            f"{function} {file}:{line}" if its_mapping in ours and file else function
            for function, file, line in found
        ]
    stacks = Counter()
    for value, ids in re.findall(r"(\d+): ([\d ]+)$", samples, re.M):
        stacks[";".join(reversed([name for id in ids.split() for name in names[id]]))] += int(value)
    return Folded("".join(f"{stack} {value}\n" for stack, value in stacks.items()))


def assert_whole(profile, what, *chains):
    """Nineteen samples in twenty have the frames of one of these chains, in order."""
    share = profile.share(lambda stack: any(holds(stack, *chain) for chain in chains))
    print(f"{what}: {share:.2%} of {profile.total / 1e9:.2f} s")
    assert share >= 0.95, profile


def patched(program, copy, old, new):
    """Copies a program, with other bytes in place of some."""
    original = Path(program).read_bytes()
    assert old in original and len(old) == len(new)
    copy.write_bytes(original.replace(old, new))
    copy.chmod(0o755)
    return copy


def stalls(daemon, **params):
    return daemon.get("/api/v1/stalls", limit=1000, **params).ok().json()["stalls"]
