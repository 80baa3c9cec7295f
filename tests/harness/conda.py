"""Programs from conda-forge, each installed once under build/conda/."""

import re
import shutil
import subprocess

from harness.paths import ROOT
from harness.skips import need_micromamba


def install(*specs, dependencies=True):
    """Returns the prefix of an environment with these packages, such as "ruby=3.4"."""
    prefix = ROOT / "build/conda" / re.sub(r"[^\w.]+", "-", " ".join(specs))
    if not (prefix / "fetched").exists():
        need_micromamba()
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "--quiet", "--yes", "--no-pyc", "--prefix", prefix]
        command += ["--root-prefix", prefix.with_name("cache")]
        command += ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(command + ["--no-deps"] * (not dependencies) + list(specs), check=True)
        (prefix / "fetched").touch()
    return prefix
