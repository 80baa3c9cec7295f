"""Runs each case of the cmocka programs beside this file, so that one runner counts them all."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

# Its parser is also a fuzz target, and so is under the sanitizers in any case.
LONG = {"test_unwind_go": pytest.mark.long}
CASES = [
    pytest.param(source.stem, case, marks=LONG.get(source.stem, ()))
    for source in sorted(Path(__file__).parent.glob("test_*.c"))
    for case in re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", source.read_text())
]


@cache
def run(program):
    return subprocess.run(
        [BUILD / "tests/unit" / program],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=600,
    )


@pytest.mark.parametrize("program,case", CASES)
def test_unit(program, case):
    result = run(program)
    skipped = re.search(rf"\] {case}\n([^[]*)\[  SKIPPED \] {case}\n", result.stdout)
    if skipped:
        pytest.skip(skipped[1].strip())
    assert f"[       OK ] {case}\n" in result.stdout, result.stdout
    # A sanitizer can fail a program after every case has passed.
    assert result.returncode == 0 or "[  FAILED  ]" in result.stdout, result.stdout
