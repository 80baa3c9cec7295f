"""What can be checked of dashboards/ with no daemon."""

import shutil
import subprocess

import pytest

from grafana import FILES, NODE_MODULES
from harness.paths import ROOT

pytestmark = pytest.mark.unsanitized("it runs none of the daemon's code")


def run(*command, cwd=ROOT):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_committed_dashboards_are_current(tmp_path):
    run("node", "dashboards/generate.mjs", tmp_path)
    generated = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert generated == {path.name: path.read_text() for path in FILES}, "run `make dashboards`"


def test_the_dashboards_have_the_types_of_grafanas_schema(tmp_path):
    for script in (ROOT / "dashboards").glob("*.mjs"):
        shutil.copy(script, tmp_path)
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    flags = "--noEmit --strict --noUnusedLocals --checkJs --skipLibCheck"
    flags += " --module nodenext --lib es2022 --types node"
    run(NODE_MODULES / ".bin/tsc", *flags.split(), "generate.mjs", cwd=tmp_path)


def test_the_example_configuration_is_valid():
    run("promtool", "check", "config", "dashboards/prometheus/prometheus.yml")


def test_the_alerts_fire_when_they_should():
    run("promtool", "test", "rules", "tests/dashboards/rules.test.yml")
