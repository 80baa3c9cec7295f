"""The page's findings: the daemon's own on a made-up history, and then made-up replies."""

import json
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium.webdriver import Keys

from harness import http
from harness.waiting import wait_for

# Each request for findings waits in `asked` until the test answers it.
INTERCEPT = """
const real = fetch;
window.asked = [];
window.fetch = (url, options) => !url.pathname.endsWith("/explain") ? real(url, options) :
  new Promise((answer) => asked.push({ url: url.href, answer, signal: options.signal }));
"""
ANSWER = """
const [body, status] = arguments;
asked.at(-1).answer(new Response(body, { status, headers: { "X-Go-Pprof": "1" } }));
"""


@pytest.fixture(scope="module")
def daemon(made_up):
    return made_up("change")


@pytest.fixture(scope="module")
def minute(daemon):
    """The start of the minute in which `reprice` runs."""
    end = daemon.get("/profile", from_=0).ok().headers["X-Profile-To"]
    return f"{datetime.fromisoformat(end) - timedelta(seconds=60):%FT%TZ}"


@pytest.fixture
def intercepted(browser):
    command = browser.driver.execute_cdp_cmd
    script = command("Page.addScriptToEvaluateOnNewDocument", {"source": INTERCEPT})
    yield browser
    command("Page.removeScriptToEvaluateOnNewDocument", script)


def question(browser, number):
    url = wait_for(lambda: browser.run(f"return asked[{number}]?.url"), "the page to ask")
    return dict(parse_qsl(urlsplit(url).query))


def answer(browser, body, status=200):
    browser.run(ANSWER, body, status)
    browser.settle()


def test_a_finding_opens_the_comparison_that_proves_it(browser, daemon, minute):
    (finding,) = daemon.get("/api/v1/explain", from_=minute).ok().json()["findings"]
    browser.open(f"{daemon.url}/ui?from={minute}")
    assert browser.texts("#findings .sentence") == [finding["summary"]]
    assert browser.text("#findings .sentence b") == "reprice"

    browser.press("e", Keys.ENTER)
    assert browser.state == dict(parse_qsl(urlsplit(finding["profile"]).query))
    assert browser.texts("#findings [aria-current=true] .sentence") == [finding["summary"]]
    assert browser.texts("tbody tr:first-child td") == ["reprice", "80.0%", "80.0%"] + ["+24 s"] * 2
    browser.press("/", "scan")
    assert browser.texts("tbody td") == ["scan", "20.0%", "20.0%", "0 s", "0 s"]
    assert browser.text("#matched") == "20.0% matched, 0 s"


def test_a_calm_range_has_none_and_leads_to_the_last_change(browser, daemon, minute):
    start = datetime.fromisoformat(minute).timestamp()
    browser.open(f"{daemon.url}/ui?from={start - 60}&to={start}")
    assert browser.text("#findings [role=status]").startswith("No findings against ")
    browser.click("#last-change")
    assert browser.text("#findings .sentence b") == "reprice"
    assert datetime.fromisoformat(browser.state["from"]).timestamp() == pytest.approx(start, abs=20)


def test_an_alert_links_to_its_findings(daemon, minute):
    labels = {"alertname": "Slow", "cgroup": "/app", "reason": "lock"}
    body = json.dumps({"alerts": [{"labels": labels, "startsAt": minute}]})
    headers = {"Content-Type": "application/json"}
    http.request(daemon.port, "/api/v1/alerts", headers=headers, body=body).ok()
    (alert,) = daemon.get("/api/v1/alerts").ok().json()["alerts"]
    (finding,) = daemon.get(alert["explain"]).ok().json()["findings"]
    assert finding["function"] == "reprice"


def test_slow_and_failed_findings_hold_nothing_up(intercepted, daemon, minute):
    browser = intercepted
    browser.driver.get(f"{daemon.url}/ui?from={minute}&type=wall&comm=app&group_by=thread")
    assert question(browser, 0).keys() == {"from", "to", "comm"}
    assert browser.text("#findings [role=status]") == "Looking…"
    assert "reprice" in browser.texts("td a")

    browser.find("#compare").click()
    assert question(browser, 1)["base_to"] == minute
    assert browser.run("return asked[0].signal.aborted")
    answer(browser, "no answer within 45 s: <u>", 503)
    assert browser.text("#findings [role=status]") == "Not known: no answer within 45 s: <u>"
    assert "could not get the findings" in browser.text("#notices")
    assert "+24 s" in browser.texts("td")


def test_text_stays_text_and_links_stay_on_the_page(intercepted, daemon, minute):
    browser = intercepted
    link = f"https://proxy.example/a/profile?type=lock&from={minute}&to={minute}&cgroup=/app"
    findings = [
        {"kind": "lock", "seconds": 41.2, "summary": "<i>a</i> held it in <u>.", "profile": link},
        {"kind": "<i>", "seconds": 0, "summary": "Another build.", "cgroup": "/<u>"},
    ]
    findings[0]["function"] = "<u>"
    browser.driver.get(f"{daemon.url}/ui?from={minute}")
    reply = {**question(browser, 0), "notes": ["There is <u>no base."], "findings": findings}
    answer(browser, json.dumps(reply))
    assert browser.text("#findings .note") == "There is <u>no base."
    assert browser.texts("i, u") == []
    assert browser.texts("#findings a[href] b") == ["41.2 s", "<u>"]

    browser.click("#findings a")
    assert browser.driver.current_url.startswith(f"{daemon.url}/ui?type=lock&")
    assert "update_<b>" in browser.texts("td a")
    assert browser.texts("#findings .sentence") == [finding["summary"] for finding in findings]
