"""What the page says when it cannot show what was asked for, and how it recovers."""

import signal

import pytest

from harness.waiting import wait_for


@pytest.fixture
def failing(browser):
    """A browser whose console may report failed requests, and nothing else."""
    yield browser
    browser.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    assert [text for text in browser.complaints() if "Failed to load resource" not in text] == []


def wait_until_whole(browser):
    def is_whole():
        script = "return !notices.textContent && marks.children.length && summary.textContent"
        return browser.run(script)

    wait_for(is_whole, "the page to recover")
    browser.settle()


def test_odd_addresses_open_the_page(browser, shop):
    browser.open(shop.page(utm_source="x", search="a&b").replace("/ui?", "/ui/?"))
    assert browser.state.keys() == {"from", "to", "search"} and browser.state["search"] == "a&b"
    assert "7,200 samples" in browser.text("#summary") and not browser.text("#notices")
    browser.open(shop.page(**{"<u>cgrop": "/shop"}))
    assert '"<u>cgrop"' in browser.text("#notices") and "7,200" in browser.text("#summary")


def test_what_is_missing_is_named_and_what_exists_is_offered(failing, shop):
    browser = failing
    gap = f"a gap from {shop.clock(-240)} to "
    browser.open(shop.page(**shop.range(-230, -200)))
    assert gap in browser.text("#message")
    browser.follow("Show what it has before")
    assert "6,000 samples" in browser.text("#summary") and "old_path" in browser.texts("td a")

    browser.click("#compare")
    assert f"Its history begins at {shop.clock(-300)} UTC" in browser.text("#message")
    browser.follow("Compare the range's second half")
    assert "3,000 and 3,000 samples" in browser.text("#summary")

    browser.open(shop.page(**shop.range(-300, -120)))
    assert gap in browser.text("#summary")


def test_each_side_request_that_fails_is_named(failing, shop):
    browser = failing
    routes = ["labels", "cores", "stalls", "lines", "explain", "alerts", "builds"]
    browser.driver.execute_cdp_cmd("Network.enable", {})
    urls = [f"*/api/v1/{route}*" for route in routes]
    browser.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": urls})
    browser.open(shop.page(cores="true", view="callers", function="scan"))
    assert "7,200 samples" in browser.text("#summary")
    for words in ["choices", "cores", "the stalls", "lines", "findings", "alerts", "new builds"]:
        assert words in browser.text("#notices")

    browser.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    browser.run("document.querySelector('#notices button')?.click()")
    wait_until_whole(browser)
    assert len(browser.rows("#lines")) == len(browser.texts("#stalls a")) == 3


@pytest.mark.long
def test_a_frozen_daemon_is_reported(browser, shop):
    browser.open(shop.page())
    shop.daemon.process.send_signal(signal.SIGSTOP)
    try:
        browser.find("#hide-kernel").click()
        text = wait_for(lambda: browser.text("#notices"), "a notice")
    finally:
        shop.daemon.process.send_signal(signal.SIGCONT)
    assert "has not sent the profile" in text and "systemctl status cpulens" in text
    wait_until_whole(browser)
    assert "do_futex" not in browser.texts("td a")


def test_the_page_goes_on_when_the_daemon_returns(failing, shop):
    browser = failing
    browser.open(shop.page(**{"from": "now-1h"}))
    address, rows = browser.driver.current_url, browser.rows("#functions")
    shop.daemon.stop()
    browser.drag(0.4, 0.6)
    assert "could not get the profile: cpulens does not answer" in browser.text("#notices")
    browser.click("#presets [value='15m']")
    assert "systemctl status cpulens" in browser.text("#notices")

    shop.daemon = shop.daemon.start_again()
    wait_until_whole(browser)
    summary = browser.text("#summary")
    browser.drag(0.4, 0.6)
    assert "samples" in browser.text("#summary") and browser.text("#summary") != summary

    browser.driver.switch_to.new_window("tab")
    browser.open(address)
    assert browser.rows("#functions") == rows
    browser.driver.close()
    browser.driver.switch_to.window(browser.driver.window_handles[0])
