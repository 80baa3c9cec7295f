"""The real binary, for the commands that end by themselves."""

import subprocess

from harness.paths import CPULENS


def cpulens(*arguments, program=CPULENS, **popen):
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **popen)


def refusal(*arguments):
    """The one line with which these flags are refused."""
    result = cpulens("--config.check", *arguments)
    assert (result.returncode, result.stdout) == (2, ""), result
    assert result.stderr.count("\n") == 1, result
    return result.stderr.removeprefix("cpulens: ").rstrip("\n")
