"""The page in Chromium, and the formats and routes behind it."""

import re
import subprocess
from datetime import UTC, datetime
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest
from selenium.webdriver import Keys

from harness import http
from harness.paths import WORKLOADS
from harness.waiting import wait_for

HOSTILE_FUNCTION = "</title></text><script>alert(1)</script>"
HOSTILE_COMM = "<u>\"'&amp;</u>"
SVG = "{http://www.w3.org/2000/svg}"

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server {
        listen 127.0.0.1:%(port)d;
        location /hosts/a/ { proxy_pass %(daemon)s; }
        location /stripped/ { proxy_pass %(daemon)s/; }
    }
}
"""


@pytest.fixture(scope="module")
def proxy(story, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nginx")
    config = directory / "nginx.conf"
    config.write_text(NGINX % {"port": story.proxy_port, "daemon": story.daemon.url})
    with subprocess.Popen(["/usr/sbin/nginx", "-p", directory, "-c", config]) as nginx:
        try:
            wait_for(lambda: http.answers(story.proxy_port, "/hosts/a/-/ready"), "nginx")
            yield f"http://127.0.0.1:{story.proxy_port}"
        finally:
            nginx.terminate()


def page(story, **parameters):
    return f"{story.daemon.url}/ui?{urlencode(parameters)}"


def seconds(instant):
    return datetime.fromisoformat(instant).timestamp()


def percent(text):
    return float(re.search(r"([\d.]+)%", text)[1])


def as_base(span):
    return {f"base_{name}": value for name, value in span.items()}


def exemplar(story, query, function):
    """One whose profile has that function. The story ran once, so it had only that one chance."""

    def found():
        exemplars = [series.exemplar for series in story.prometheus.query_exemplars(query)]
        return [
            e for e in exemplars if story.daemon.folded(id=e.labels["profile_id"]).under(function)
        ]

    return wait_for(found, f"an exemplar of {query}")[0]


def stacks(rows, column="self"):
    """Checks that each row's value is its own plus its callees', and returns folded stacks."""
    total = column.replace("self", "value")
    path, found, left = [], {}, {}
    for row in rows:
        assert row["level"] <= len(path) and row[column] >= 0
        path[row["level"] :] = [row["label"]]
        key = tuple(path)
        left[key] = left.get(key, 0) + row[total] - row[column]
        if row["level"]:
            left[key[:-1]] -= row[total]
        if row[column]:
            found[key[1:]] = found.get(key[1:], 0) + row[column]
    assert set(left.values()) == {0}
    return found


def share_of(story, function):
    """By `format=folded`, in percent of `split`."""
    query = {"format": "folded", "comm": "split", **story.split_range}
    text = story.daemon.get("/profile", **query).ok().text
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]
    matched = sum(int(count) for stack, count in lines if function in stack.split(";"))
    assert matched
    return 100 * matched / sum(int(count) for _, count in lines)


def window_at(story, instant):
    headers = story.daemon.get("/profile", at=instant).ok().headers
    return seconds(headers["X-Profile-From"]), seconds(headers["X-Profile-To"])


def wait_until_kept(story):
    """The page shows only windows that have ended."""

    def status():
        return story.daemon.get("/api/v1/status").ok().json()

    now = status()["now"]
    wait_for(lambda: status()["kept"][-1]["to"] > now, "this window to end")


def shown_samples(browser):
    return int(re.search(r"([\d,]+) samples", browser.text("#summary"))[1].replace(",", ""))


def downloaded_samples(browser, story):
    """Checks that both files have the same."""
    links = [browser.find(name).get_property("href") for name in ("#pprof", "#svg")]
    profile, picture = (story.daemon.get(link.removeprefix(story.daemon.url)) for link in links)
    samples = int(profile.ok().headers["X-Profile-Samples"])
    assert f" {samples} samples" in picture.ok().text
    return samples


@pytest.mark.long
def test_json_holds_the_stacks_of_folded(story):
    query = {"type": "offcpu", "group_by": "reason", **story.needle_range}
    rows = story.daemon.get("/profile", format="json", **query).ok().json()
    lines = story.daemon.get("/profile", format="folded", **query).ok().text.splitlines()
    folded = {tuple(s.split(";")): int(n) for s, n in (line.rsplit(" ", 1) for line in lines)}
    assert folded and stacks(rows) == folded


def test_json_has_the_base_on_the_left(story):
    query = {**story.needle_range, **as_base(story.split_range)}
    rows = story.daemon.get("/profile", format="json", **query).ok().json()
    assert any("seventy" in stack for stack in stacks(rows))
    right = stacks(rows, "selfRight")
    assert right and not any("seventy" in stack for stack in right)


@pytest.mark.parametrize("group_by", ["cgroup", "comm", "thread"])
def test_svg_keeps_names_as_text(story, group_by):
    query = {"from": story.start, "cgroup": story.hostile.path, "group_by": group_by}
    reply = story.daemon.get("/profile", format="svg", **query).ok()
    svg = ElementTree.fromstring(reply.body)
    assert reply.headers["Content-Security-Policy"] == "default-src 'none'"
    assert {e.tag.removeprefix(SVG) for e in svg.iter()} == {"svg", "title", "rect", "text"}
    group = {"cgroup": story.hostile.path, "comm": HOSTILE_COMM, "thread": "<i>__]]>&"}[group_by]
    assert {HOSTILE_FUNCTION, group} <= {text.text for text in svg.iter(f"{SVG}text")}


def test_empty_profiles_are_valid(story):
    rows = story.daemon.get("/profile", format="json", comm="nobody").ok().json()
    assert rows == [{"level": 0, "value": 0, "self": 0, "label": "total"}]
    assert "No samples" in story.daemon.get("/profile", format="svg", comm="nobody").ok().text


def test_timeline_adds_up_to_the_profiles(story):
    span = {"from": story.split_range["from"], "to": story.needle_range["to"]}
    points = story.daemon.get("/api/v1/timeline", **span).ok().json()["points"]
    assert [p["from"] for p in points[1:]] == [p["to"] for p in points[:-1]]
    for type_, name in [("cpu", "running"), ("lock", "lock")]:
        graph = story.daemon.get("/api/v1/graph", type=type_, **span).ok().json()
        total = sum(
            p["threads"].get(name, 0) * (seconds(p["to"]) - seconds(p["from"])) for p in points
        )
        assert total > 0.25 and total == pytest.approx(graph["nodes"][0][2] / 1e9, rel=0.01)


def test_graph_and_labels_name_what_ran(story):
    graph = story.daemon.get("/api/v1/graph", type="lock", **story.needle_range).ok().json()
    kinds = {function["name"]: function["kind"] for function in graph["functions"]}
    assert (kinds["wait_for_the_needle"], kinds["do_futex"]) == ("native", "kernel")
    first = story.daemon.get("/api/v1/labels", **story.split_range).ok().json()["labels"][0]
    assert (first["cgroup"], first["comm"]) == (story.split.path, "split")


def test_a_recording_is_read_again_by_its_id(story):
    graph = story.daemon.get("/api/v1/graph", seconds=0.1).ok().json()
    recording = graph.pop("recording")
    assert story.daemon.get("/api/v1/graph", recording=recording).ok().json() == graph
    reply = story.daemon.get("/profile", recording=recording, type="alloc", pid=1)
    assert reply.status == 404 and "has no type=alloc" in reply.text


@pytest.mark.parametrize(
    "route, query, status, words",
    [
        ("graph", {"colour": "red"}, 400, "unknown parameter"),
        ("graph", {"format": "svg"}, 400, "format="),
        ("graph", {"at": 1000}, 404, "the history runs from"),
        ("labels", {"pid": "x"}, 400, "bad pid"),
        ("timeline", {"seconds": 1}, 400, "from= and to="),
    ],
)
def test_routes_name_what_is_wrong(story, route, query, status, words):
    reply = story.daemon.get(f"/api/v1/{route}", **query)
    assert reply.status == status and words in reply.text


def own_stack(browser):
    """A stall with a cause opens on that."""
    if browser.find("#lanes").is_displayed():
        browser.click("#lanes li:nth-child(2) a")
    return browser.text("#stack")


@pytest.mark.long
def test_exemplar_of_a_wait_leads_to_the_function(browser, story, proxy):
    query = f'cpulens_offcpu_seconds_bucket{{reason="lock",cgroup="{story.needle.path}"}}'
    found = exemplar(story, query, "wait_for_the_needle")
    browser.open(found.labels["profile_url"])
    sentence = r"Thread (?:\w+ of )?stalls in (\S+) waited [\d.]+ m?s for a lock "
    sentence += r"\(mutex\) in wait_for_the_needle, until "
    assert re.match(sentence, browser.text("#sentence"))[1] == story.needle.path
    assert "wait_for_the_needle" in own_stack(browser)
    assert "lock" in browser.text("#stalls [aria-current=true]")

    browser.click("#around")
    assert browser.state["reason"] == "lock" and "id" not in browser.state
    assert "wait_for_the_needle" in browser.texts("td a")


def test_exemplar_of_a_window_is_a_place_to_go_on_from(browser, story, proxy):
    query = f'cpulens_cgroup_cpu_usage_seconds_total{{cgroup="{story.split.path}"}}'
    found = exemplar(story, query, "seventy")
    browser.open(found.labels["profile_url"])
    start, end = (browser.find(f"#{n}").get_property("value") + "Z" for n in ("from", "to"))
    assert seconds(start) <= found.timestamp <= seconds(end)
    assert "seventy" in browser.texts("td a")

    browser.press("t", Keys.ARROW_RIGHT)
    assert seconds(browser.state["from"]) == pytest.approx(seconds(end), abs=0.5)
    assert browser.state["cgroup"] == story.split.path and "id" not in browser.state


def test_zoom_search_reload_and_back(browser, story):
    browser.open(page(story, comm="split", **story.split_range))
    assert re.search(r"in [\d.]+ s.*\d+ samples", browser.text("#summary"))
    browser.press("/", "SEVENTY")
    assert percent(browser.text("#matched")) == pytest.approx(share_of(story, "seventy"), abs=0.2)
    assert browser.texts("td a") == ["seventy"]

    browser.click_frame(depth=2)
    zoomed, state = browser.text("#frame b"), browser.state
    assert zoomed != "total" and state["zoom"]
    browser.click("#moment")
    browser.reload()
    assert (browser.text("#frame b"), browser.state) == (zoomed, state)
    assert browser.texts("td a") == ["seventy"]

    browser.back()
    assert browser.text("#frame b") == "total" and browser.state["search"] == "SEVENTY"
    browser.back()
    assert "search" not in browser.state and "twenty" in browser.texts("td a")


def test_keys_walk_the_graph_and_its_callers(browser, story):
    browser.open(page(story, comm="split", **story.split_range))
    browser.press("f", Keys.ARROW_DOWN)
    caller = browser.text("#frame b")
    browser.press(Keys.ARROW_DOWN, Keys.ENTER)
    assert browser.text("#frame b") not in ("total", caller) and browser.state["zoom"]
    browser.press(Keys.ARROW_UP)
    assert browser.text("#frame b") == caller != "total"
    browser.press(Keys.ESCAPE)
    assert "zoom" not in browser.state

    browser.click("td a[title^=twenty]")
    browser.press("f")
    assert percent(browser.text("#frame")) == pytest.approx(share_of(story, "twenty"), abs=0.2)
    browser.run("document.querySelector('#callers').focus()")
    browser.press(Keys.ARROW_UP)
    assert browser.text("#frame b") == "main"
    assert re.fullmatch(r"split\.c:\d+|workload\.h:\d+", browser.rows("#lines")[0][0])


def test_table_sorts(browser, story):
    browser.open(page(story, **story.split_range))
    shares = [percent(text) for text in browser.texts("td:nth-child(2)")]
    assert len(set(shares)) > 2 and shares == sorted(shares, reverse=True)
    browser.click("th button")
    names = browser.texts("td a")
    assert len(names) > 3 and names == sorted(names)
    browser.click("th button")
    assert browser.texts("td a") == names[::-1]


@pytest.mark.long
def test_drags_choose_and_compare(browser, story):
    start, middle, end = *story.split_range.values(), story.needle_range["to"]
    browser.open(page(story, timeline_from=start, timeline_to=end))

    def drag(first, last, **keys):
        browser.drag(*((t - start) / (end - start) for t in (first + 0.3, last - 0.3)), **keys)

    drag(start, middle)
    chosen = [seconds(browser.state[name]) for name in ("from", "to")]
    windows = [window_at(story, start + 0.3)[0], window_at(story, middle - 0.3)[1]]
    assert chosen == pytest.approx(windows, abs=0.01)
    assert "seventy" in browser.texts("td a")

    drag(middle, end, shift=True)
    base_from = seconds(browser.state["base_from"])
    assert base_from == pytest.approx(window_at(story, middle + 0.3)[0], abs=0.01)
    browser.press("/", "take_turns")
    assert browser.texts("td a") == ["take_turns"] and browser.text("#kinds") == "grew\nshrank"
    browser.click("#compare")
    assert "base_from" not in browser.state and browser.texts("td a") == []


def test_typed_times_presets_and_a_recording(browser, story):
    browser.open(page(story, seconds=0.2))
    assert "samples" in browser.text("#summary")
    start = datetime.fromtimestamp(story.split_range["from"], UTC)
    assert browser.state.keys() == {"recording"}
    browser.enter("#from", f"{start:%F %T}")
    assert seconds(browser.state["from"]) == start.timestamp()
    assert browser.state.keys() == {"from", "to"}
    assert "seventy" in browser.texts("td a")
    browser.click("#presets [value='15m']")
    assert seconds(browser.state["from"]) < story.start < seconds(browser.state["to"])


def test_pickers_and_the_list_of_stalls(browser, story):
    browser.open(page(story, **{"from": story.start}))
    browser.pick("type", "offcpu")
    browser.pick("cgroup", story.needle.path)
    browser.pick("reason", "lock")
    assert "wait_for_the_needle" in browser.texts("td a")
    # The launcher is listed too if it met a lock in the kernel.
    comms = [text.split()[0] for text in browser.texts("#comm option")]
    assert comms[:2] == ["all", "stalls"] and HOSTILE_COMM not in comms

    download = browser.find("#pprof").get_property("href").removeprefix(story.daemon.url)
    assert "reason=lock" in download and story.daemon.get(download).ok().body[:2] == b"\x1f\x8b"
    browser.click("#stalls a")
    assert "for a lock" in browser.text("#sentence")


@pytest.mark.long
def test_memory_profiles_from_the_picker(browser, story):
    story.hostile.spawn(WORKLOADS / "faults", 20000).wait()
    wait_until_kept(story)
    browser.open(page(story, cgroup=story.hostile.path, **{"from": story.start}))
    browser.pick("type", "faults")
    browser.pick("reason", "minor")
    assert "eighty" in browser.texts("td a")
    times = [browser.find(name).get_property("value") for name in ("#from", "#to")]

    process = story.hostile.spawn(WORKLOADS / "allocs", "split", stdout=subprocess.PIPE)
    with process:
        process.stdout.readline()
        browser.pick("type", "alloc")
        process.kill()
    assert "yardstick" in browser.texts("td a") and "MiB in " in browser.text("#summary")

    # The process has ended, so another recording would be empty.
    summary = browser.text("#summary")
    assert downloaded_samples(browser, story) == shown_samples(browser) > 0
    browser.reload()
    browser.pick("group_by", "thread")
    assert browser.text("#summary") == summary
    browser.pick("type", "cpu")
    assert [browser.find(name).get_property("value") for name in ("#from", "#to")] == times

    browser.open(page(story, type="alloc", cgroup=story.hostile.path, recording="0123456789ab"))
    assert "is not kept" in browser.text("#message")
    assert browser.texts("#message button") == ["Record 5 s now"]
    assert all("404" in text for text in browser.complaints())


def test_the_opening_view_keeps_its_figures_and_a_live_one_moves(browser, story):
    with story.split.spawn(WORKLOADS / "split", 600) as process:
        try:
            wait_until_kept(story)
            browser.open(f"{story.daemon.url}/ui")
        finally:
            process.kill()
    address, samples = browser.driver.current_url, shown_samples(browser)
    assert samples and not browser.text("#moving")

    browser.click("#live")
    browser.pick("group_by", "comm")
    assert browser.text("#moving").startswith("Live")
    first = seconds(browser.state["to"])
    wait_for(lambda: seconds(browser.state["to"]) > first, "the live view to move")
    browser.click("#live")
    assert not browser.text("#moving")
    assert downloaded_samples(browser, story) == shown_samples(browser)

    browser.open(address)
    assert browser.driver.current_url == address
    assert shown_samples(browser) == downloaded_samples(browser, story) == samples
    by_curl = story.daemon.get(f"/profile?{address.partition('?')[2]}").ok()
    assert int(by_curl.headers["X-Profile-Samples"]) == samples


def test_a_window_that_has_not_ended_says_so(watch, browser):
    daemon = watch("--profile.window=1h")
    browser.open(f"{daemon.url}/ui")
    has_ended = daemon.get("/api/v1/status").ok().json()["kept"]
    assert has_ended or "still being recorded" in browser.text("#moving")
    assert not browser.state["from"].startswith("now")
    # The page would go on asking after this daemon has stopped.
    browser.driver.get("about:blank")


def test_hostile_names_stay_text(browser, story):
    def check():
        assert browser.texts("main img, header img[src=x], i, u, body script") == []

    browser.open(page(story, group_by="thread", **{"from": story.start}))
    browser.pick("cgroup", story.hostile.path)
    browser.pick("comm", HOSTILE_COMM)
    assert HOSTILE_FUNCTION in browser.texts("td a")
    check()
    browser.pick("type", "lock")
    browser.click("#stalls a")
    assert f" {HOSTILE_COMM} in " in browser.text("#sentence")
    assert story.hostile.path in browser.text("#sentence")
    assert HOSTILE_FUNCTION in own_stack(browser)
    check()
    policy = story.daemon.get("/ui").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_the_graph_is_drawn_again_when_the_system_turns_dark(browser, story):
    def looks():
        return browser.run(
            "return [getComputedStyle(document.body).backgroundColor,"
            " document.querySelector('#flame canvas').toDataURL()]"
        )

    browser.open(page(story, **story.split_range))
    light = looks()
    browser.use_scheme("dark")
    try:
        wait_for(lambda: all(map(str.__ne__, looks(), light)), "the page and the graph to change")
    finally:
        browser.use_scheme("light")


def test_empty_and_error_states(browser, story):
    browser.open(page(story, comm="nobody"))
    assert "No samples" in browser.text("#message")
    for query, words in [({"at": 1000}, "Its history begins at"), ({"pid": "<u>"}, "pid=<u>")]:
        browser.open(page(story, **query))
        assert words in browser.text("#message")
    statuses = [re.search(r"status of (\d+)|$", text)[1] for text in browser.complaints()]
    assert set(statuses) == {"400", "404"}
    browser.follow("Drop pid=")
    assert browser.state.keys() == {"from", "to"} and "samples" in browser.text("#summary")


@pytest.mark.parametrize("prefix", ["/hosts/a", "/stripped"])
def test_behind_a_proxy(browser, story, proxy, prefix):
    browser.open(f"{proxy}{prefix}/ui/?{urlencode(story.split_range)}")
    browser.pick("comm", "split")
    assert "seventy" in browser.texts("td a")
    links = browser.run("return [...document.links].map(link => link.href)")
    for urls in (links, browser.requests()):
        assert urls and all(url.startswith(f"{proxy}{prefix}/") for url in urls)


def test_landing_page_leads_with_it(story):
    assert re.search(r'href="([^"]*)"', story.daemon.get("/").ok().text)[1].endswith("/hosts/a/ui")


def test_a_leak_is_recorded_and_grouped_by_age(browser, story):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with story.hostile.spawn(WORKLOADS / "leaks", "leak", **pipes) as process:
        try:
            process.stdout.readline()
            browser.open(page(story, type="inuse", pid=process.pid, seconds=1, min_age=0))
            browser.click("#message button")
        finally:
            process.kill()
    assert "keep_entry" in browser.texts("td a")
    browser.pick("group_by", "age")
    assert browser.state["group_by"] == "age" and "keep_entry" in browser.texts("td a")
