"""Runs each case of the cmocka programs beside this file, so that one runner counts them all."""

import re
import subprocess
from functools import cache
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

FOLDER = Path(__file__).parent
# Its parser is also a fuzz target, and so is under the sanitizers in any case.
LONG = {"test_unwind_go": pytest.mark.long}


@cache
def cases_of(program):
    """A case is declared or listed by a macro of cmocka's, or by one of ours named *_TEST."""
    code = re.sub(r"(?m)^#define(.*\\\n)*.*", "", (FOLDER / f"{program}.c").read_text())
    return list(dict.fromkeys(re.findall(r"(?:cmocka_unit_test\w*|_TEST)\(\s*(\w+)", code)))


PROGRAMS = sorted(source.stem for source in FOLDER.glob("test_*.c"))
CASES = [
    pytest.param(program, case, marks=LONG.get(program, ()))
    for program in PROGRAMS
    for case in cases_of(program)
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
    # A case that this file does not know of could fail unseen.
    assert set(re.findall(r"\[ RUN      \] (\w+)", result.stdout)) <= set(cases_of(program))


def test_every_program_has_cases():
    assert [program for program in PROGRAMS if not cases_of(program)] == []
