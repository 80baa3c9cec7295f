"""The capabilities that docs/security.md asks for, and those that a process holds."""

import re
from contextlib import suppress
from pathlib import Path

from harness.paths import ROOT

NUMBERS = {
    name: int(number)
    for name, number in re.findall(
        r"^#define CAP_(\w+)\s+(\d+)$", Path("/usr/include/linux/capability.h").read_text(), re.M
    )
}
DOCUMENTED = set(
    re.findall(r"^\| `CAP_(\w+)` \| always \|", (ROOT / "docs/security.md").read_text(), re.M)
)
PARANOID = Path("/proc/sys/kernel/perf_event_paranoid")
DAEMON_USER = 4243


def needed_here():
    return DOCUMENTED | ({"SYS_ADMIN"} if int(PARANOID.read_text()) > 2 else set())


def as_daemon_user(capabilities):
    """The start of a command that runs the rest as a service manager would."""
    only = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    user = f"--reuid={DAEMON_USER}", f"--regid={DAEMON_USER}", "--clear-groups"
    return (
        "setpriv",
        *user,
        *(f"--{s}={only}" for s in ("inh-caps", "ambient-caps", "bounding-set")),
    )


def field(status, name):
    return re.search(rf"^{name}:\s+(\S+)", status, re.M)[1]


def held(status, kind="CapPrm"):
    """`status` is the text of a /proc/PID/status."""
    return {name for name, bit in NUMBERS.items() if int(field(status, kind), 16) >> bit & 1}


def thread_statuses(pid):
    statuses = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # A connection's thread has ended.
            statuses.append((thread / "status").read_text())
    return statuses
