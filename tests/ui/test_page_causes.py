"""Causes on the page and in the other clients, on the made-up history of write_history.c."""

import pytest
from selenium.webdriver import Keys

from harness import store
from harness.pprof import pprof


@pytest.fixture(scope="module")
def daemon(made_up):
    return made_up("causes")


@pytest.fixture(scope="module")
def stalls(daemon):
    """By thread."""
    listed = daemon.get("/api/v1/stalls").ok().json()["stalls"]
    assert len(listed) == 5
    return {stall["thread"]: stall for stall in listed}


def functions(browser):
    return set(browser.texts("#functions tbody a"))


def lane(number):
    """The stall's own is 0."""
    return f"#lanes li:nth-child({number + 2})"


def test_pprof_and_the_command_read_the_causes(daemon, stalls):
    query = f"id={stalls['checkout']['id']}&view=cause"
    top = pprof("-top", "-unit=ms", f"{daemon.url}/profile?{query}")
    assert "of 800ms total" in top and "ReadCommand" in top
    assert "flusher waited for a reply from postgres" in pprof(
        "-comments", f"{daemon.url}/profile?{query}"
    )
    told = store.query(daemon.history, query, "format=top").stdout.decode()
    assert told == daemon.get(f"/profile?{query}&format=top").ok().text
    assert "Meanwhile /backup wrote" in told


def test_a_link_opens_on_the_causes_and_each_lane_leads_to_its_stack(browser, daemon, stalls):
    stall = stalls["checkout"]
    browser.open(f"{daemon.url}/ui?id={stall['id']}")
    assert "postgres in /shop/db, which spent 700 ms waiting for the disk vda (fsync) in XLog" in (
        browser.text("#verdict")
    )
    assert browser.texts("#lanes .who b") == ["checkout", "flusher", "postgres", "/backup"]
    assert {"fsync", "encode", "ReadCommand"} <= functions(browser)
    assert "30 ms with stacks from another time" in browser.text("#summary")
    assert "view=cause" in browser.find("#pprof").get_property("href")

    browser.click(f"{lane(0)} a")
    browser.reload()
    assert browser.state["view"] == "wait" and "price_of" in browser.text("#stack")

    browser.press("l", Keys.DOWN)
    assert browser.state["id"] == stall["cause"][0]["id"]
    assert functions(browser) == {"main", "flush_prices", "encode", "recv"}
    browser.press(Keys.DOWN)
    browser.reload()
    assert browser.state["id"] == stall["cause"][1]["id"]
    assert browser.texts("#lanes [aria-current=true] .who b") == ["postgres"]
    assert "checkout" in browser.text("#stalls [aria-current=true]")
    assert "fsync" in functions(browser) and "encode" not in functions(browser)

    browser.back()
    assert "encode" in functions(browser)
    browser.click("#around")
    assert [browser.state[name] for name in ("type", "reason")] == ["offcpu", "lock"]


def test_lanes_share_one_axis(browser, daemon, stalls):
    browser.open(f"{daemon.url}/ui?id={stalls['checkout']['id']}&view=cause")
    whole, part = (browser.find(f"{lane(number)} .track > *").rect for number in (0, 2))
    assert (part["x"] - whole["x"]) / whole["width"] == pytest.approx(70 / 800, abs=0.005)
    assert part["width"] / whole["width"] == pytest.approx(700 / 800, abs=0.005)


def test_causes_with_no_stack_and_names_that_look_like_markup(browser, daemon, stalls):
    browser.open(f"{daemon.url}/ui?id={stalls['search']['id']}")
    assert browser.texts("#lanes .who b") == ["search", "<i>pool</i>", "10.0.3.7:9200"]
    assert "remote peer 10.0.3.7:9200" in browser.text("#verdict")
    assert browser.texts(f"i, u, {lane(2)} a") == []

    browser.open(f"{daemon.url}/ui?id={stalls['render']['id']}")
    assert "outside the targets" in browser.text(lane(1))
    assert "render" in browser.text("#stack")

    browser.open(f"{daemon.url}/ui?id={stalls['mail']['id']}")
    assert "still waiting" in browser.text("#sentence") and not browser.text("#lanes")
    assert browser.text("#verdict") == "Its cause is not known."


def test_the_list_names_root_causes_and_a_deadlock_shows_each_side(browser, daemon):
    browser.open(f"{daemon.url}/ui?from=now-1h")
    assert browser.texts("#stalls .badge") == ["deadlock", "ongoing"]
    assert [text.strip("↳ ") for text in browser.texts("#stalls .root")] == [
        "pay → refund → pay",
        "postgres XLogFlush",
        "10.0.3.7:9200 a remote peer",
        "gzip",
    ]
    browser.click("#stalls a")
    assert "deadlock" in browser.text("#verdict") and "sum" in browser.text("#stack")
    browser.click(f"{lane(2)} a")
    assert "lock_order" in browser.text("#stack")


def test_blame_is_explained_and_grouped_by_cause(browser, daemon):
    browser.open(f"{daemon.url}/ui?from=now-1h&type=blame")
    assert "Filters choose the victims" in browser.text("#about")
    browser.pick("group_by", "cause_comm")
    assert "flush_prices" in functions(browser)
    browser.open(f"{daemon.url}/ui?from=now-1h")
    assert not browser.text("#about")
