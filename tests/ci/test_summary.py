"""CI's verdict, from the reports of real runs of pytest."""

import os
import subprocess
import sys

import pytest

from harness.paths import ROOT
from harness.skips import PLAIN_BUILD_ONLY

pytestmark = pytest.mark.unsanitized("it runs none of the daemon's code")


@pytest.fixture
def report(tmp_path):
    """Runs one test for each statement, and returns the report. PATH has only `tmp_path`."""

    def run(*statements, build="build", prelude=""):
        tests = [f"def test_{n}(request): {code}\n" for n, code in enumerate(statements)]
        (tmp_path / "test_it.py").write_text(f"import pytest\n{prelude}\n{''.join(tests)}")
        path = tmp_path / build / "tests.xml"
        variables = {
            "PATH": tmp_path,
            "PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/runtimes",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        command = [sys.executable, "-B", "-m", "pytest", f"--junitxml={path}", "test_it.py"]
        subprocess.run(command, cwd=tmp_path, env={**os.environ, **variables})
        return path

    return run


def summarize(*reports, failed_steps=0):
    command = [sys.executable, ROOT / "tests/ci/summary.py", str(failed_steps), *reports]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    last_line = result.stdout.splitlines()[-1]
    assert result.returncode == (0 if ", 0 failed," in last_line else 1)
    return last_line, result.stdout


def test_a_good_run_shows_its_tables_and_fails_only_with_a_step(report):
    table = "request.node.user_properties.append(('table', 'a  1\\nb  2'))"
    good = report("pass", table, "pytest.skip('this host has no PMU')")
    last_line, output = summarize(good)
    assert last_line == "2 passed, 0 failed, 1 skipped"
    assert "a  1\nb  2\n" in output and "skipped 1: this host has no PMU\n" in output
    assert summarize(good, good, failed_steps=1)[0] == "4 passed, 1 failed, 2 skipped"


def test_failures_errors_and_other_skips_fail(report):
    last_line, output = summarize(
        report(
            "assert False",
            "request.addfinalizer(lambda: 1 / 0)",
            "pytest.skip('cannot fetch a guest')",
            "pytest.skip('this host has no PMU, or perf is missing')",
            "pytest.skip('')",
            "pytest.xfail('later')",
        )
    )
    assert last_line == "0 passed, 6 failed, 0 skipped"
    assert "test_it.test_2: unexpected skip: cannot fetch a guest\n" in output


def test_a_skipped_module_fails(report):
    skipped = report("pass", prelude="pytest.importorskip('no_such_module')")
    assert summarize(skipped)[0] == "0 passed, 1 failed, 0 skipped"


def test_a_sanitizers_skip_is_accepted_only_from_its_build(report):
    skip = f"pytest.skip({PLAIN_BUILD_ONLY!r})"
    assert summarize(report(skip, build="build/sanitize"))[0] == "0 passed, 0 failed, 1 skipped"
    assert summarize(report(skip))[0] == "0 passed, 1 failed, 0 skipped"


def test_a_missing_empty_or_cut_report_fails(report, tmp_path):
    (tmp_path / "cut.xml").write_text("<testsuites><testsuite")
    reports = tmp_path / "missing.xml", report(), tmp_path / "cut.xml"
    assert summarize(*reports)[0] == "0 passed, 3 failed, 0 skipped"


def test_a_missing_micromamba_skips_and_a_failed_download_fails(report, tmp_path):
    fetch = "from harness.conda import install; install('python=0.0')"
    last_line, output = summarize(report(fetch))
    assert last_line == "0 passed, 1 failed, 0 skipped"
    assert "unexpected skip: conda-forge's programs are installed with micromamba" in output

    (tmp_path / "micromamba").symlink_to("/bin/false")
    assert 'failure message="subprocess.CalledProcessError' in report(fetch).read_text()
