"""The real `go tool pprof`."""

import os
import subprocess
import tempfile


def run_pprof(*arguments):
    with tempfile.TemporaryDirectory() as saved:
        return subprocess.run(
            ["go", "tool", "pprof", *map(str, arguments)],
            env={**os.environ, "PPROF_TMPDIR": saved},
            capture_output=True,
            text=True,
            timeout=120,
        )


def pprof(*arguments):
    """Its output, after checking that it had nothing to complain of."""
    result = run_pprof(*arguments)
    chatter = ("Fetching profile", "Saved profile", "Please wait")
    assert [line for line in result.stderr.splitlines() if not line.startswith(chatter)] == []
    assert result.returncode == 0
    return result.stdout
