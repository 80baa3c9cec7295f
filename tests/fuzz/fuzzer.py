"""Runs the fuzz targets. As a program it is `make fuzz`: fuzzer.py SECONDS [TARGET...]."""

import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz.corpus import seeds
from harness.paths import ROOT

OUTPUT = ROOT / "build/fuzz"
TARGETS = [
    target
    for source in sorted(Path(__file__).parent.glob("*.c"))
    for target in re.findall(r"^FUZZ\((\w+)\)", source.read_text(), re.M)
]


def fuzz(target, *arguments):
    """Runs libFuzzer from the target's seeds. An input that fails is saved in OUTPUT."""
    with tempfile.TemporaryDirectory() as directory:
        paths = []
        for number, seed in enumerate(seeds(target)):
            paths.append(Path(directory, f"seed-{number}"))
            paths[-1].write_bytes(seed)
        scratch = Path(directory, "scratch").resolve()
        scratch.mkdir()
        return subprocess.run(
            [
                OUTPUT / "fuzzer",
                "-seed_inputs=" + ",".join(map(str, paths)),
                f"-artifact_prefix={OUTPUT}/{target}-",
                "-len_control=20",
                "-timeout=60",
                "-print_funcs=0",
                *arguments,
            ],
            env={
                "PATH": os.environ["PATH"],
                "FUZZ_TARGET": target,
                "FUZZ_SCRATCH": scratch,
                "G_SLICE": "always-malloc",
                "UBSAN_OPTIONS": "print_stacktrace=1",
            },
            stderr=subprocess.PIPE,
            errors="replace",
        )


def explore(target, seconds):
    """Goes on from what earlier runs found, and returns whether nothing failed."""
    corpus = OUTPUT / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    result = fuzz(target, f"-max_total_time={seconds}", "-print_final_stats=1", corpus)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    if result.returncode:
        print(re.sub(r"(?m)^#\d+\t.*\n", "", result.stderr))
    runs, edges = (
        ["0", *re.findall(pattern, result.stderr)][-1]
        for pattern in (r"executed_units: (\d+)", r" cov: (\d+)")
    )
    verdict = "FAILED" if result.returncode else "passed"
    print(f"{target}: {verdict}, {runs} runs, {cpu_seconds:.0f} CPU s, {edges} edges", flush=True)
    return result.returncode == 0


def main(seconds, *targets):
    if unknown := set(targets) - set(TARGETS):
        sys.exit(f"no such target: {' '.join(unknown)}; there are {' '.join(TARGETS)}")
    sys.exit(not all([explore(target, int(seconds)) for target in targets or TARGETS]))


if __name__ == "__main__":
    main(*sys.argv[1:])
