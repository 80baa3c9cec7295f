"""Runs marked tests in QEMU guests.

A marked test gets one more parameter: the machine. Once the host's own tests are over, each guest
boots and runs pytest on all the tests that were selected for it. Their reports are then replayed on
the host, so that each counts, fails or skips as a test of its own.
"""

import json
import os
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.paths import BUILD, ROOT

GUESTS = ["amd64-6.1", "amd64-6.12", "amd64-6.1-systemd", "arm64-6.1"]
BY_ARCHITECTURE = {"amd64": {"amd64-6.1", "amd64-6.12"}, "arm64": {"arm64-6.1"}}
HERE = os.environ.get("CPULENS_MACHINE", "host")
GUEST_ROOT = "/mnt/project"
GUEST_IO = Path("/mnt/io")
BOOT_TIMEOUT, TEST_TIMEOUT = 180, 60


def pytest_addoption(parser):
    parser.addoption(
        "--on",
        action="append",
        choices=["host", *GUESTS],
        help="run only the tests for this machine; repeatable",
    )


def pytest_configure(config):
    config.pluginmanager.register(Host() if HERE == "host" else Guest(config))


@pytest.fixture
def machine():
    """Where the test runs: "host" or one of GUESTS."""
    return HERE


@pytest.fixture
def second_cpu():
    """Brings a guest's second CPU online for the test. Yields its `online` file."""
    online = Path("/sys/devices/system/cpu/cpu1/online")
    if HERE == "host":
        yield None
        return
    online.write_text("1")
    yield online
    online.write_text("0")


def pytest_generate_tests(metafunc):
    only = metafunc.definition.get_closest_marker("guest_only")
    marker = only or metafunc.definition.get_closest_marker("guest")
    if not marker:
        return
    wanted = [BY_ARCHITECTURE.get(name, {name}) for name in marker.args or ["amd64"]]
    guests = sorted(set().union(*wanted), key=GUESTS.index)
    if "machine" not in metafunc.fixturenames:
        metafunc.fixturenames.append("machine")
    metafunc.parametrize("machine", guests if only else ["host", *guests], indirect=True)


def machine_of(item):
    return item.callspec.params.get("machine", "host") if hasattr(item, "callspec") else "host"


def keep(config, items, wanted):
    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


class Guest:
    """The plugin inside a guest."""

    def __init__(self, config):
        self.config = config

    def pytest_collection_modifyitems(self, config, items):
        selected = json.loads((GUEST_IO / "selected").read_text())
        keep(config, items, lambda item: item.nodeid in selected)

    def pytest_runtest_logreport(self, report):
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        with open(GUEST_IO / "reports", "a") as reports:
            print(json.dumps(data), file=reports)


class Host:
    """The plugin on the host."""

    def __init__(self):
        self.runs = {}
        self.threads = ThreadPoolExecutor(len(GUESTS))

    def start_guests(self, items, architecture):
        for guest in GUESTS:
            its_own = [item for item in items if machine_of(item) == guest]
            if its_own and guest.startswith(architecture) and guest not in self.runs:
                self.runs[guest] = self.threads.submit(run_in_guest, guest, its_own)

    def pytest_runtestloop(self, session):
        # Its clock counts its own instructions, so it can make do with the time that is left over.
        if not session.config.option.collectonly:
            self.start_guests(session.items, "arm64")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        # Guests run the ordinary build, so a run under the sanitizers has no reason to repeat them.
        default = ["host", *GUESTS] if BUILD == ROOT / "build" else ["host"]
        machines = config.getoption("on") or default
        keep(config, items, lambda item: machine_of(item) in machines)
        items.sort(key=lambda item: ["host", *GUESTS].index(machine_of(item)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item):
        guest = machine_of(item)
        if guest == "host":
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self.start_guests(item.session.items, "amd64")
        for report in self.runs[guest].result()[item.nodeid]:
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def run(*command, **variables):
    return subprocess.run(
        command,
        cwd=ROOT,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def verdict(item, outcome, reason):
    """The reports of a test for which its guest gave none."""
    why = (str(item.path), item.location[1] + 1, reason) if outcome == "skipped" else reason
    return [
        pytest.TestReport(item.nodeid, item.location, {}, outcome, why, "call"),
        pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown"),
    ]


def guest_command(guest, items):
    files = sorted({str(item.path.relative_to(ROOT)) for item in items})
    variables = [f"CPULENS_MACHINE={guest}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    if guest.startswith("arm64"):
        variables += ["CPULENS_BUILD=build/arm64", "CPULENS_WORKLOADS=build/arm64/workloads"]
    pytest_command = ["/usr/bin/python3", "-B", "-m", "pytest", "-c", "tests/pytest.ini"]
    return shlex.join(["env", *variables, *pytest_command, "-v", "-rN", "--color=no", *files])


def run_in_guest(guest, items):
    """Returns the reports of each item by its node id."""

    def for_all(outcome, reason):
        return {item.nodeid: verdict(item, outcome, reason) for item in items}

    nice = ("nice", "-n19") if guest.startswith("arm64") else ()
    if guest.startswith("amd64") and os.uname().machine != "x86_64":
        return for_all("skipped", f"{guest} runs the host's programs, so it needs an x86-64 host")
    if (fetch := run("tests/guest/fetch.sh", guest.removesuffix("-systemd"))).returncode:
        return for_all("failed", f"cannot fetch {guest}: {fetch.stdout.strip()[-300:]}")
    if guest.startswith("arm64") and (build := run(*nice, "make", "arm64-programs")).returncode:
        return for_all("failed", build.stdout)

    with tempfile.TemporaryDirectory() as io:
        Path(io, "selected").write_text(json.dumps([item.nodeid for item in items]))
        Path(io, "reports").touch()
        timeout = str((BOOT_TIMEOUT + TEST_TIMEOUT * len(items)) * (2 if nice else 1))
        vm = run(
            *nice, "tests/guest/vm.sh", guest, guest_command(guest, items), IO=io, TIMEOUT=timeout
        )
        lines = Path(io, "reports").read_text().split("\n")[:-1]
    (ROOT / "build/guests" / f"{guest}.log").write_text(vm.stdout)

    unfinished = for_all("failed", f"{guest} did not finish this test:\n{vm.stdout[-10000:]}")
    return unfinished | finished_reports(items[0].config, lines)


def finished_reports(config, lines):
    reports = {}
    for line in lines:
        report = config.hook.pytest_report_from_serializable(config=config, data=json.loads(line))
        if report.skipped and isinstance(report.longrepr, list):
            path, line_number, reason = report.longrepr  # JSON has made a list of this tuple.
            report.longrepr = (path.replace(GUEST_ROOT, str(ROOT)), line_number, reason)
        reports.setdefault(report.nodeid, []).append(report)
    return {nodeid: each for nodeid, each in reports.items() if each[-1].when == "teardown"}
