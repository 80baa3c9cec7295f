"""`make demo`, as from a terminal."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import http
from harness.cgroup import MOUNTS
from harness.folded import Folded
from harness.paths import ROOT

SUDO_UID = 61001


@pytest.fixture
def demo():
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    with subprocess.Popen(
        ["make", "demo"],
        cwd=ROOT,
        env={**os.environ, "SUDO_UID": str(SUDO_UID)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as make:
        yield make
        with suppress(ProcessLookupError):
            os.killpg(make.pid, signal.SIGINT)


def read_until(process, text):
    output = ""
    for line in process.stdout:
        output += line
        if text in line:
            return output
    pytest.fail(output)


def session(leader):
    return subprocess.run(["pgrep", "-s", str(leader)], capture_output=True).stdout.split()


@pytest.mark.unsanitized("it adds nothing under the sanitizers")
def test_the_demo_leads_to_its_stalls_cause_and_leaves_nothing_behind(demo):
    output = read_until(demo, "Ctrl-C")
    links = {name: urlsplit(url) for name, url in re.findall(r"(.+): +(http\S+)", output)}
    cgroup, directory = re.search(r"cgroup /(\S+) is .* is in (\S+)", output).groups()
    made = [Path(directory), *(mount / cgroup for mount in MOUNTS)]

    assert len(links) == 5
    for link in links.values():
        assert link.hostname == "127.0.0.1"
        assert http.request(link.port, f"{link.path}?{link.query}", uid=SUDO_UID).status < 400, link
    port, stall = links["Stall"].port, parse_qs(links["Stall"].query)["id"]
    assert http.request(port, "/ui", uid=SUDO_UID + 1).status == 403
    waited = Folded(http.request(port, "/profile", {"id": stall, "format": "folded"}).ok().text)
    assert waited.share_under("look_up_price") == 1
    why = http.request(port, "/profile", {"id": stall, "view": "cause", "format": "folded"})
    assert Folded(why.ok().text).share_under("scan_price_table") > 0.5, why.text
    ran = http.request(port, "/profile?format=folded&group_by=cgroup").ok().text
    assert {stack[0] for stack in Folded(ran).stacks} == {f"/{cgroup}/shop", f"/{cgroup}/pricedb"}
    assert all(path.exists() for path in made)
    assert len(session(demo.pid)) >= 5

    os.killpg(demo.pid, signal.SIGINT)
    assert "Traceback" not in demo.communicate(timeout=60)[0]
    assert [path for path in made if path.exists()] == []
    assert session(demo.pid) == []
