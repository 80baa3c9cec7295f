"""The parameters that rewrite stacks, and the page's routes, on the history of shop.h."""

from xml.etree import ElementTree

import pytest

from harness.pprof import pprof

SVG = "{http://www.w3.org/2000/svg}"
FUTEX = "main;serve;futex_wait"


def stacks(shop, **query):
    """Of one window of the old build, which has 1,000 samples."""
    text = shop.daemon.get("/profile", format="folded", **shop.range(-10, 0), **query).ok().text
    return {stack: int(n) for stack, n in (line.rsplit(" ", 1) for line in text.splitlines())}


def test_hidden_frames_give_their_time_to_their_callers(shop):
    assert stacks(shop, hide="kernel")[FUTEX] == 120
    assert stacks(shop, hide="runtime")["main;serve;do_futex;futex_wait"] == 80
    both = stacks(shop, hide="kernel,runtime")
    assert both["main;serve"] == 120 and sum(both.values()) == 1000
    assert stacks(shop, hide="kernel", function="do_futex") == {FUTEX: 80}


def test_recursion_collapses_with_its_cycles(shop):
    found = stacks(shop, recursion="collapse")
    assert (found["main;serve;parse;token"], found["main;serve;eval;apply;number"]) == (200, 100)
    assert sum(found.values()) == 1000


def test_focus_keeps_a_function_and_its_callees(shop):
    assert stacks(shop, focus="scan") == {"scan": 200, "scan;compare": 100}
    assert stacks(shop, focus="init", focus_file="/lib/libz.so.1") == {"init": 10}
    assert stacks(shop, focus="token", group_by="comm") == {"shop;token": 200}
    compared = {**shop.range(), **shop.range(-60, 0, "base_"), "focus": "scan", "format": "folded"}
    assert shop.daemon.get("/profile", **compared).ok().text == "scan;compare 1200\n"


def test_inverting_turns_stacks_but_not_those_of_pprof(shop):
    found = stacks(shop, invert="true", group_by="comm")
    assert found["compare;scan;report;main;shop"] == 100 and sum(found.values()) == 1000
    query = "&".join(f"{name}={value}" for name, value in shop.range(-10, 0).items())
    top = pprof("-top", "-unit=s", f"{shop.daemon.url}/profile?{query}&invert=true&focus=scan")
    assert top.splitlines()[-2].split() == ["2s", "66.67%", "66.67%", "3s", "100%", "scan"]


def test_the_svg_shortens_names_and_marks_matches(shop):
    reply = shop.daemon.get("/profile", format="svg", mark="^comp", **shop.range()).ok()
    boxes = ElementTree.fromstring(reply.body).findall(f"{SVG}svg")
    labels = {b.findtext(f"{SVG}text"): float(b.get("width")) for b in boxes if len(b) > 2}
    assert all(3 + 7.3 * len(label) <= width for label, width in labels.items())
    assert {"prices::Table…", "prices::T…", "prices:…", "prices::…"} & labels.keys()
    assert [b.findtext(f"{SVG}text") for b in boxes if len(b.findall(f"{SVG}rect")) == 2] == [
        "compare"
    ]
    assert "match ^comp have 18 s, 25.0%" in reply.text


def test_a_new_build_is_found_once_and_in_its_window(shop):
    reply = shop.daemon.get("/api/v1/builds", **shop.range(-300, 60)).ok().json()
    found = [(b["from"], b["comm"], b["file"], b["build_id"]) for b in reply["builds"]]
    assert found == [(shop.clock(0, "%FT%T.000Z"), "shop", "/bin/shop", "b2b2b2b2")]
    assert shop.daemon.get("/api/v1/builds", **shop.range()).ok().json()["builds"] == []


def test_a_range_in_a_gap_is_told_of_the_gap(shop):
    reply = shop.daemon.get("/profile", **shop.range(-230, -200))
    assert reply.status == 404 and f"a gap from {shop.clock(-240, '%FT%T')}" in reply.text


@pytest.mark.parametrize(
    "path, status, words",
    [
        ("/profile?hide=libc", 400, "kernel, runtime"),
        ("/profile?recursion=no", 400, "expected collapse"),
        ("/profile?zoom=abc", 400, "bad zoom"),
        ("/profile?mark=(", 400, "a regular expression"),
        ("/profile?focus_file=/bin/shop", 400, "needs focus="),
        ("/profile?recording=1&from=0", 400, "both choose the time"),
        ("/profile?recording=1", 404, "is not kept"),
        ("/profile?of=main", 400, "unknown parameter"),
        ("/api/v1/lines", 400, "of= must name"),
        ("/api/v1/cores?comm=shop", 400, "no filter applies"),
        ("/api/v1/builds?seconds=1", 400, "from= and to="),
    ],
)
def test_what_is_wrong_is_named(shop, path, status, words):
    reply = shop.daemon.get(path)
    assert reply.status == status and words in reply.text
