"""Skips that several tests share. tests/ci/expected_skips.txt lists the ones that CI accepts."""

import shutil
from pathlib import Path

import pytest

PLAIN_BUILD_ONLY = "it runs only in the build without sanitizers"


def need_micromamba():
    if not shutil.which("micromamba"):
        pytest.skip("conda-forge's programs are installed with micromamba, which is missing")


def need_perf_without_sys_admin():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("kernel.perf_event_paranoid asks for CAP_SYS_ADMIN here")
