"""The page's filters and its stalls, on the made-up history of write_history.c."""

from urllib.parse import urlencode

import pytest


@pytest.fixture(scope="module")
def page(made_up):
    daemon = made_up()
    return lambda **more: f"{daemon.url}/ui?{urlencode({'from': 'now-1h', **more})}"


def functions(browser):
    return set(browser.texts("#functions tbody a"))


def test_idle_waits_are_hidden_until_asked_for(browser, page):
    browser.open(page(type="offcpu"))
    assert functions(browser) == {"main", "update_<b>"}
    assert "idle waits are hidden" in browser.text("#summary")
    assert browser.text("#idle-note") and "poll" not in browser.text("#reasons")
    assert "idle=exclude" in browser.find("#pprof").get_property("href")

    browser.pick("idle", "include")
    browser.reload()
    assert browser.state["idle"] == "include"
    assert functions(browser) == {"main", "update_<b>", "next_event"}
    assert "idle" not in browser.text("#summary")
    assert not browser.text("#idle-note") and "poll" in browser.text("#reasons")


def test_filters_narrow_the_graph_and_the_stalls(browser, page):
    browser.open(page(type="wall"))
    browser.enter("#thread", "loop")
    assert functions(browser) == {"main", "serve", "scan"}
    assert browser.texts("#stalls .function") == ["serve", "tick"]

    browser.enter("#thread", "")
    browser.enter("#function", "^upd.+")
    assert browser.state["function"] == "^upd.+"
    assert functions(browser) == {"main", "update_<b>"}
    assert browser.texts("#stalls :is(.count, .detail, .function)") == [
        "row lock",
        "×20",
        "update_<b>",
    ]


def test_the_caller_view_keeps_its_function_beside_the_filter(browser, page):
    browser.open(page(type="wall", view="callers", function="scan"))
    assert "update_<b>" in functions(browser)
    browser.enter("#function", "^serve")
    assert (browser.state["function"], browser.state["matching"]) == ("scan", "^serve")
    assert browser.texts("#functions a[aria-current=true]") == ["scan"]
    assert "update_<b>" not in functions(browser)

    browser.click("#top-down")
    assert browser.state["function"] == "^serve" and "matching" not in browser.state


def test_a_wait_and_a_slow_turn_tell_their_stories(browser, page):
    browser.open(page())
    browser.click("#stalls li:nth-child(1) a")
    assert "waited 400 ms for a lock (row lock) in update_<b>," in browser.text("#sentence")
    assert "one of 20 like waits" in browser.text("#sentence")

    browser.click("#stalls li:nth-child(2) a")
    assert "ran one turn for 300 ms in serve," in browser.text("#sentence")
    assert browser.find("#flame").is_displayed()
    assert functions(browser) == {"main", "serve", "scan", "reply"}
    browser.click("#around")
    assert (browser.state["type"], browser.state["tid"]) == ("cpu", "11")
    assert functions(browser) == {"main", "serve", "scan"}

    browser.click("#stalls li:last-child a")
    assert "no sample fell in it" in browser.text("#summary")
    assert not browser.find("#flame").is_displayed()
