"""Debian's PHP-FPM: its workers' frames, and which of their waits are idle."""

import time

import pytest
from scenes import FAST
from scripts import assert_whole, place, placed, stalls

from harness.fastcgi import Connection
from harness.fpm import fpm_server
from harness.sampling import holds
from harness.waiting import wait_for

pytestmark = pytest.mark.long

PAGE = """<?php
class {name}Page
{{
    public static function render($rounds)
    {{
        while ($rounds > 0) {{ $rounds--; }} // @render
    }}

    public static function query($ms)
    {{
        [$ours, $theirs] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
        stream_set_timeout($ours, 0, 1000 * $ms);
        fgets($ours); // @query
    }}
}}
{name}Page::{{$_GET['do']}}((int) $_GET['n']); // @main
echo 'done';
"""


@pytest.fixture
def pages(tmp_path):
    """Without opcache, their functions take turns at the same addresses."""
    for name in ("Cart", "Shop"):
        (tmp_path / f"{name}.php").write_text(PAGE.format(name=name))
    return {name: tmp_path / f"{name}.php" for name in ("Cart", "Shop")}


def get(port, page, query):
    with Connection(port) as connection:
        assert connection.get(page, query) == "done"


def meet_the_interpreter(daemon, port, page):
    def seen():
        get(port, page, "do=render&n=3000000")
        return daemon.folded().under("_start", "{main}")

    wait_for(seen, "PHP's frames")


@pytest.mark.parametrize("opcache", [False, True], ids=["plain", "opcache"])
def test_cpu_and_waits_of_workers_that_come_and_go(cgroup, watch, tmp_path, pages, opcache):
    """A new worker has none of opcache's pages mapped until it uses them."""
    daemon = watch(FAST, "--profile.window=1s")
    port = fpm_server(cgroup, tmp_path, 2, "pm.max_requests=2", opcache=opcache)
    meet_the_interpreter(daemon, port, pages["Cart"])
    since = int(time.time()) + 1.01
    time.sleep(max(0, since - time.time()))
    for page in [*pages.values()] * 10:
        get(port, page, "do=render&n=5000000")
        get(port, page, "do=query&n=15")

    for what, method, params in (
        ("CPU", "render", {}),
        ("waits", "query", {"type": "offcpu", "reason": "poll"}),
    ):
        profile = placed(
            daemon, tmp_path, "[php]", from_=since, function="^zend_execute$", **params
        )
        chains = [
            ("_start", "execute_ex", place(page, "{main}", "main"))
            + (place(page, f"{name}Page::{method}", method),)
            for name, page in pages.items()
        ]
        assert_whole(profile, f"FPM's {what}", *chains)
        assert all(profile.sum(lambda stack: holds(stack, *chain)) for chain in chains), profile


def test_a_worker_is_idle_between_requests_and_never_in_one(cgroup, watch, tmp_path, pages):
    daemon = watch("--profile.window=1s")
    port = fpm_server(cgroup, tmp_path, 2)
    meet_the_interpreter(daemon, port, pages["Cart"])
    with Connection(port) as kept:
        for pause in (0.02, 0.02, 0.3, 0.02):
            for _ in range(10):
                get(port, pages["Cart"], "do=render&n=1")
            assert kept.get(pages["Cart"], "do=render&n=1") == "done"
            time.sleep(pause)
        assert kept.get(pages["Cart"], "do=query&n=300") == "done"

    [stall] = wait_for(lambda: stalls(daemon, reason="poll"), "the slow query")
    assert stall["function"] == "CartPage::query"
    assert stall["seconds"] == pytest.approx(0.3, abs=0.1)
    assert not stalls(daemon, reason="io")
    assert daemon.folded(type="offcpu", reason="io").total > 0.3e9
