"""Copies of tests/plugins/scripted.c, each of which behaves as its name says."""

import shutil

from harness.paths import ROOT


def only_plugins(directory, *names):
    """The flags that run these plugins and no built-in collector."""
    paths = [shutil.copy(ROOT / "build/plugins/scripted.so", directory / f"{n}.so") for n in names]
    return ["--collector.disable-defaults", *(f"--collector.plugin={path}" for path in paths)]
