"""The builds of CPython that the tests run. As a program, it prints their headers' folders."""

import os
import re
import subprocess
from glob import glob

from harness.conda import install
from harness.paths import WORKLOADS

DEBIAN = "/usr/bin/python3"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]


def builds(*usual):
    """Those in $PYTHONS, or else these. Each is "debian", "shared", or as "3.14.0" or "3.14t"."""
    return os.environ.get("PYTHONS", "").split() or list(usual)


def first_releases():
    """With $PYTHONS, these too, to show that _Py_DebugOffsets keeps its shape within a version."""
    return ["3.13.0", "3.14.0", "3.15.0"] if builds() else []


def minor_of(build):
    return int(re.match(r"3\.(\d+)", build)[1]) if build[0] == "3" else 11


def conda(build):
    """Its prefix."""
    version, minor = build.removesuffix("t"), minor_of(build)
    variant = f"=*_cp3{minor}{build[len(version):]}" if minor >= 13 else ""
    # The interpreter needs none of its package's dependencies.
    return install(f"python={version}{variant}", dependencies=False)


def stripped(build):
    """As distributions ship it and name it. Its DWARF would take each test seconds to read."""
    program = conda(build) / f"stripped/python3.{minor_of(build)}{'t' * build.endswith('t')}"
    if not program.exists():
        program.parent.mkdir(exist_ok=True)
        subprocess.check_call(["strip", "-o", program, conda(build) / "bin/python3"])
    return program


def library(pattern):
    return glob(f"/usr/lib/*-linux-gnu/{pattern}")[0]


def command_of(build):
    if build == "debian":
        return [DEBIAN]
    if build == "shared":
        return [WORKLOADS / "embedded_python", library("libpython3.*.so.1.0")]
    return [stripped(build)]


def headers():
    return [conda(version) / f"include/python{version}" for version in VERSIONS]


if __name__ == "__main__":
    print(*headers())
