"""make install, and the files that it installs."""

import os
import re
import shlex

import pytest

from capabilities import DOCUMENTED
from harness.command import cpulens
from harness.paths import BUILD, ROOT
from main_job import make, run


def make_installed(*arguments):
    """The binary that is under test is installed as it is."""
    build = BUILD.relative_to(ROOT)
    make(f"--assume-old={build}/cpulens", f"BUILD={build}", *arguments, cwd=ROOT)


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    make_installed("install", f"PREFIX={path}")
    return path


def test_install_and_uninstall_with_destdir(tmp_path):
    stage = tmp_path / "a stage"
    settings = f"DESTDIR={stage}", "PREFIX=/opt/lens"
    make_installed("install", *settings)
    prefix = stage / "opt/lens"

    assert {"bin/cpulens", "share/cpulens/dashboards/grafana/host.json"} < files_in(prefix)
    assert len(files_in(stage)) == len(files_in(prefix))
    assert all(path.stat().st_mode & 0o066 == 0o044 for path in stage.rglob("*"))
    unit = (prefix / "lib/systemd/system/cpulens.service").read_text()
    assert "ExecStart=/opt/lens/bin/cpulens " in unit

    (prefix / "share/cpulens/my own").touch()
    make_installed("uninstall", *settings)
    assert files_in(prefix) == {"share/cpulens/my own"}


def test_a_plugin_builds_with_pkg_config(prefix, tmp_path):
    source = re.search(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[1]
    (tmp_path / "load.c").write_text(source)
    search = {**os.environ, "PKG_CONFIG_PATH": prefix / "share/pkgconfig"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "cpulens", env=search))
    run("cc", "-D_GNU_SOURCE", *flags, "-shared", "-fPIC", "-o", "load.so", "load.c", cwd=tmp_path)

    only = "--collector.disable-defaults", f"--collector.plugin={tmp_path}/load.so"
    doctor = cpulens("doctor", *only, program=prefix / "bin/cpulens")
    assert re.search("^working +collector load: 3 series", doctor.stdout, re.M), doctor


def test_the_man_page_says_all_that_help_does(prefix):
    page = run("man", "--warnings", "-Eascii", "-l", prefix / "share/man/man8/cpulens.8")
    commands_and_flags = cpulens("--help").stdout.split("Commands:")[1]

    def squeezed(text):
        return re.sub(r"[\s:]", "", text).lower()

    assert page.startswith("CPULENS(8)") and "warning:" not in page
    assert squeezed(commands_and_flags) in squeezed(page)


def test_systemd_finds_no_fault_in_the_units(prefix):
    units = sorted(prefix.glob("lib/systemd/system/*"))
    manual = {**os.environ, "MANPATH": prefix / "share/man"}
    assert len(units) == 2
    assert run("systemd-analyze", "verify", "--recursive-errors=no", *units, env=manual) == ""


def test_the_unit_and_the_daemonset_grant_what_is_documented():
    unit = (ROOT / "packaging/systemd/cpulens.service.in").read_text()
    daemonset = (ROOT / "packaging/kubernetes/daemonset.yaml").read_text()
    granted = DOCUMENTED | {"SYS_ADMIN"}

    for setting in ("AmbientCapabilities", "CapabilityBoundingSet"):
        assert set(re.findall(r"CAP_(\w+)", re.search(f"^{setting}=.*", unit, re.M)[0])) == granted
    assert set(re.findall(r"^ +- ([A-Z_]+)$", daemonset, re.M)) == granted
