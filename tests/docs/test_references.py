"""The manual says what the binary does."""

import re
import subprocess

import pytest

from harness.command import cpulens
from harness.paths import ROOT
from references import PAGES, refreshed


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_reference_is_current(page):
    assert page.read_text() == refreshed(page), "run `make docs`"


def test_example_configuration_is_valid(tmp_path):
    (tmp_path / "cpulens.json").write_text(blocks("configuration.md", "json")[0])
    result = cpulens("--config.check", "--config.file", tmp_path / "cpulens.json")
    assert result.returncode == 0, result.stderr


def test_example_plugin_builds_and_serves(tmp_path, start_daemon):
    (tmp_path / "load.c").write_text(blocks("plugins.md", "c")[0])
    (tmp_path / "collectors").symlink_to(ROOT / "collectors")
    build = blocks("plugins.md", "sh")[0].splitlines()[0]
    subprocess.run([*build.split(), "-Wall", "-Wextra", "-Werror"], cwd=tmp_path, check=True)
    (tmp_path / "loadavg").write_text("0.52 0.58 1.50 1/467 12345\n")

    daemon = start_daemon(
        "--collector.disable-defaults",
        "--collector.plugin=load.so",
        f"--path.procfs={tmp_path}",
        cwd=tmp_path,
    )
    metrics = daemon.metrics()
    assert metrics.value("host_load", period="1m") == 0.52
    assert metrics.value("host_load", period="15m") == 1.5
