"""Runs each fuzz target briefly. The same program always tries the same inputs."""

import pytest

from fuzz.fuzzer import TARGETS, fuzz

RUNS = 1000
SLOW_TARGETS = dict(cfi=150, pclntab=300, inference=200, names=60, events=80, cgroup_files=200)
SLOW_TARGETS.update(authorization=200, block=100, block_names=100, replies=400, web_config=400)
SLOW_TARGETS.update(java_tables=100)

# Comparisons see addresses, which differ from run to run, so they must not guide the mutations.
# Leaks are looked for once, at the exit, as the search after each input depends on timing.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-reload=0", "-detect_leaks=0"]


@pytest.mark.unsanitized("it has its own sanitizers in the plain build")
@pytest.mark.parametrize("target", TARGETS)
def test_fuzz(target):
    runs = SLOW_TARGETS.get(target, RUNS)
    result = fuzz(target, f"-runs={runs}", *REPEATABLE)
    assert result.returncode == 0 and f"Done {runs} runs" in result.stderr, result.stderr
