"""The page's views of a profile, its marks and its downloads, on the history of shop.h."""

import json
import shlex
import socket
import subprocess
from datetime import datetime

import pytest
from selenium.webdriver import ActionChains, Keys

from harness import http
from harness.paths import ROOT
from harness.pprof import pprof
from harness.waiting import wait_for

AXE = ROOT / "build/node/node_modules/axe-core/axe.min.js"
RUN_AXE = """axe.run({resultTypes: ["violations"]}).then(({violations}) => arguments[0](
    violations.map(({id, impact, nodes}) => [impact, id, nodes[0].html])))"""
# The colour of a match that is thin or compared.
COUNT_MARKED = """const canvas = document.querySelector("#flame canvas");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const {data} = copy.getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xffb8468d).length"""
IS_SEEN = """const element = arguments[0] ?? document.activeElement;
    const {x, y, right, height} = element.getClientRects()[0];
    const top = document.elementFromPoint(x + 4, y + height / 2);
    return right <= innerWidth && element.contains(top)"""


@pytest.fixture(scope="module")
def stalls(shop):
    """By thread."""
    return {s["thread"]: s for s in shop.daemon.get("/api/v1/stalls").ok().json()["stalls"]}


def walk(browser, selector, *keys):
    """The name of the frame that each key leads to."""
    browser.run("arguments[0].focus()", browser.find(selector))
    return [browser.press(key) or browser.text("#frame b") for key in keys]


def folded(shop, browser):
    return shop.fetch(browser, "#svg", format="folded").text.splitlines()


def test_a_function_has_callers_callees_and_lines(browser, shop):
    browser.open(shop.page(**shop.range(-60, 0, "base_")))
    assert ["scan", "16.7%", "41.7%", "0 s", "+12 s"] in browser.rows("#functions")
    browser.click("td a[title^=scan]")
    assert walk(browser, "#callers", Keys.UP, Keys.RIGHT, Keys.UP) == ["report", "serve", "main"]
    assert walk(browser, "#flame", Keys.DOWN) == ["compare"]
    assert browser.rows("#lines") == [
        ["shop.c:52", "0.0%", "25.0%", "0 s", "+12 s"],
        ["shop.c:40", "12.5%", "12.5%", "0 s", "0 s"],
        ["shop.c:44", "4.2%", "4.2%", "0 s", "0 s"],
    ]
    assert "the whole profile" in browser.text("#downloads")


def test_functions_of_one_name_are_told_apart_by_their_files(browser, shop):
    browser.open(shop.page(view="callers", function="futex_wait"))
    rows = browser.rows("#functions")
    assert ["init shop", "2.5%", "2.5%"] in rows and ["init libz.so.1", "0.8%", "0.8%"] in rows
    assert "futex_wait libc.so.6\n7.2 s" in browser.text("#picked")
    browser.follow("The one in [kernel")
    assert "futex_wait [kernel.kallsyms]\n4.8 s" in browser.text("#picked")
    assert walk(browser, "#callers", Keys.UP) == ["do_futex"]
    assert "No line of this function is known" in browser.text("#lines")


def test_a_picked_function_can_be_absent(browser, shop):
    browser.open(shop.page(**shop.range(-300, -240), view="callers", function="old_path"))
    assert "old_path" in browser.text("#picked")
    browser.enter("#from", shop.clock(0))
    assert "old_path is in no stack" in browser.text("#message")
    assert not browser.find("#callers").is_displayed()


def test_each_shape_changes_the_graph_the_table_and_the_files_alike(browser, shop):
    browser.open(shop.page())
    browser.click("#hide-kernel")
    assert ["futex_wait", "10.0%", "10.0%"] in browser.rows("#functions")
    browser.click("#hide-runtime")
    browser.click("#recursion")
    assert ["serve", "10.0%", "60.0%"] in browser.rows("#functions")
    assert {"main;serve 720", "main;serve;parse;token 1200"} < set(folded(shop, browser))

    assert walk(browser, "#flame", Keys.DOWN, Keys.DOWN) == ["main", "serve"]
    browser.press("o")
    assert browser.text("#summary").startswith("43.2 s") and "main" not in browser.texts("td a")
    assert sum(int(line.split()[-1]) for line in folded(shop, browser)) == 4320

    browser.press("/", "token", Keys.ENTER, "v")
    browser.press("n", Keys.ENTER)
    assert walk(browser, "#flame", Keys.DOWN, Keys.DOWN) == ["parse", "serve"]
    assert "the zoomed part, with the search" in browser.text("#downloads")
    assert folded(shop, browser) == ["token;parse;serve 1200"]
    assert "match (?i)token have 12 s" in shop.fetch(browser, "#svg").text


def test_search_takes_patterns_and_walks_its_matches(browser, shop):
    browser.open(shop.page(**shop.range(-180, 60)))
    for text, matched in [("scan ", "33.3%"), ("(bool)", "7.6%"), ("^(token|number)$", "28.6%")]:
        browser.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
        assert browser.text("#matched").startswith(f"{matched} matched"), text
    browser.press(Keys.ENTER)
    assert walk(browser, "#flame", "n", "n", "N") == ["number", "token", "number"]
    assert browser.text("#match-place") == "2 of 2 frames"

    assert browser.run(COUNT_MARKED) == 0
    browser.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, "seldom")
    assert browser.run(COUNT_MARKED) >= 18
    browser.press(Keys.ENTER)
    assert browser.text("#frame b") == "seldom" and browser.state["zoom"]

    browser.open(shop.page(search="compare", **shop.range(-60, 0, "base_")))
    assert browser.run(COUNT_MARKED) > 400
    browser.press("/", "(")
    assert "no regular expression" in browser.text("#matched")


def test_files_have_the_view_and_a_name_of_their_own(browser, shop, tmp_path):
    behaviour = {"behavior": "allow", "downloadPath": str(tmp_path)}
    browser.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    browser.open(shop.page(group_by="comm"))
    assert walk(browser, "#flame", *[Keys.DOWN] * 3, Keys.LEFT, Keys.ENTER)[-1] == "report"
    assert "25.2 s, 35.0%" in browser.text("#picked")

    name = f"{socket.gethostname()}-cpu-{shop.clock(0, '%Y%m%dT%H%M%SZ')}-60s"
    for link, extension in [("#pprof", "pb.gz"), ("#svg", "svg")]:
        browser.click(link)
        wait_for((tmp_path / f"{name}.{extension}").exists, f"the {extension} file")
    assert "of 25200ms total" in pprof("-top", "-unit=ms", tmp_path / f"{name}.pb.gz")
    assert "<title>report (25.2 s" in (tmp_path / f"{name}.svg").read_text()

    browser.click("#show-share")
    link, command = (browser.find(f"#share-{n}").get_property("value") for n in ("link", "curl"))
    assert link == browser.driver.current_url
    assert "Total: 25.2 s" in subprocess.check_output(shlex.split(command), text=True)


def test_a_stall_opens_beside_the_list_that_it_came_from(browser, shop):
    browser.open(shop.page(**{"from": "now-1h"}, type="offcpu"))
    browser.pick("reason", "lock")
    listed, state = browser.texts("#stalls a"), browser.state
    assert len(listed) == 2 and all("/shop/api" in row for row in listed)
    assert shop.clock(19) in listed[0]

    browser.press(Keys.ESCAPE, "w", Keys.DOWN, Keys.ENTER)
    browser.reload()
    assert browser.text("#sentence").startswith("Thread cart of shop in /shop/api waited 90 ms")
    assert browser.texts("#stalls a") == listed
    tops = [browser.find(name).rect["y"] for name in ("#findings", "#story", "#profile")]
    assert tops == sorted(tops)
    browser.click("#close")
    assert browser.state["reason"] == "lock" and browser.state["to"] == state["to"]


def test_the_timeline_has_marks_and_a_lane_for_each_core(browser, shop, stalls):
    alert = {"labels": {"alertname": "Slow"}, "startsAt": shop.clock(-100, "%FT%TZ")}
    body, headers = json.dumps({"alerts": [alert]}), {"Content-Type": "application/json"}
    http.request(shop.daemon.port, "/api/v1/alerts", headers=headers, body=body).ok()
    browser.open(shop.page())
    labels = browser.run("return [...marks.children].map((mark) => mark.ariaLabel)")
    expected = [("throttling", -145), ("alert", -100), ("pause", -51), ("new build", 0)]
    expected += [("stall", 19), ("stall", 39), ("stall", 55)]
    assert [label.partition(" UTC")[0] for label in labels] == [
        f"{kind} at {shop.clock(second)}" for kind, second in expected
    ]

    height = browser.find("#timeline").rect["height"]
    browser.click("#cores")
    assert browser.find("#timeline").rect["height"] == height + 4 + 4 * 14
    assert "cpu 2 is the busiest at 90.0%" in browser.text("#busiest")
    browser.click("#marks .build")
    assert browser.rows("#functions")[0] == ["compare", "25.0%", "25.0%", "+12 s", "+12 s"]
    browser.back()
    browser.press("m", *[Keys.RIGHT] * 6, Keys.ENTER)
    assert browser.state["id"] == stalls["worker"]["id"]
    assert browser.text("#sentence").startswith("Thread worker of app in /app waited 120 ms for a")
    assert browser.text("#verdict") == "The root cause is hog in /batch, which held the CPU."


def test_times_are_read_as_people_write_them(browser, shop):
    browser.open(shop.page())
    assert browser.text("label:has(#to)").endswith("UTC")
    for second, form in [(-60, "%F %H:%M"), (-30, "%T"), (-120, "%F %H:%M UTC")]:
        day = browser.find("#from").get_property("value")[:10]
        browser.enter("#from", shop.clock(second, form))
        wanted = shop.clock(second, f"{day}T%TZ" if form == "%T" else "%FT%H:%M:00Z")
        assert browser.state["from"] == wanted
    state = browser.state
    browser.enter("#from", "2026-02-30 10:37")
    assert "is no time" in browser.text("#bad-time") and browser.state == state
    browser.enter("#from", f"{datetime.utcfromtimestamp(shop.start + 7200):%F %T} +02:00")
    assert browser.state["from"] == shop.clock(0, "%FT%TZ") and not browser.text("#bad-time")


def test_the_table_shows_the_focus_and_its_top(browser, shop):
    browser.open(shop.page())
    browser.run("[...document.querySelectorAll('td a')].at(-1).focus()")
    back = ActionChains(browser.driver, 0).key_down(Keys.SHIFT)
    back.send_keys(*[Keys.TAB] * 36).key_up(Keys.SHIFT).perform()
    for _ in range(4):
        back.key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
        assert browser.run(IS_SEEN)
    assert browser.run("return functions.scrollTop") > 0
    browser.find("#functions th:nth-child(3) button").send_keys(Keys.ENTER)
    assert browser.run("return functions.scrollTop") == 0
    assert browser.run("return document.activeElement.textContent") == "Total ↓"


@pytest.fixture
def adjustable(browser):
    yield browser
    browser.resize()
    browser.use_scheme("light")


def test_a_phone_shows_whole_names_and_the_callers(adjustable, shop):
    browser = adjustable
    browser.resize(390, 800)
    browser.open(shop.page())
    browser.click("#show-pickers")
    browser.pick("comm", "shop")
    cut = "return [...document.querySelectorAll('td')].filter(e => e.scrollWidth > e.clientWidth)"
    assert browser.run(cut) == []
    browser.click("td a[title^=prices]")
    assert browser.run(IS_SEEN, browser.find("#callers"))
    assert browser.run(IS_SEEN, browser.find("#picked b"))
    assert "ByRegion>::rebuild_index(bool)" in browser.text("#picked")


@pytest.mark.parametrize("width, scheme", [(1400, "light"), (390, "dark")])
def test_axe_finds_nothing_serious(adjustable, shop, stalls, width, scheme):
    def check(view):
        browser.run(f"if (!window.axe) {{ {AXE.read_text()} }}")
        found = browser.driver.execute_async_script(RUN_AXE)
        assert [f for f in found if f[0] in ("serious", "critical")] == [], view
        assert browser.run("return document.documentElement.scrollWidth") <= width, view

    browser = adjustable
    browser.resize(width, 800)
    browser.use_scheme(scheme)
    picked = {"view": "callers", "function": "scan", "search": "^(comp|scan)", "cores": "true"}
    browser.open(shop.page(**picked, **shop.range(-60, 0, "base_"), colour="red"))
    check("a comparison of one function, and a notice")
    browser.click("#stalls a")
    check("a stall's causes")
    browser.click("#lanes li:nth-child(2) a")
    browser.click("#show-share")
    check("a wait's stack, and a dialog")
