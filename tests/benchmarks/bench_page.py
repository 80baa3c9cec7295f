"""The page's speed on its largest graph, and the timeline's cost over a long range."""

import statistics
import time

from harness import store
from harness.browser import Browser
from harness.paths import WORKLOADS
from harness.waiting import wait_for

# Each ends when the browser has painted the frame after the page's work.
PAINTED = "requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)))"
DRAW = f"""
const [done] = arguments;
import("./ui/state.js").then((state) => {{
    const observer = new MutationObserver(() => {{
        if (document.querySelector("#profile").ariaBusy === "true") return;
        observer.disconnect();
        const replies = performance.getEntriesByType("resource");
        const start = replies.findLast((reply) => reply.name.includes("/graph")).responseEnd;
        {PAINTED};
    }});
    observer.observe(document.querySelector("#profile"), {{ attributes: true }});
    state.change({{ comm: state.current().comm === "maze" ? "nobody" : "maze" }});
}});
"""
ZOOM = f"""
const [y, done] = arguments;
const canvas = document.querySelector("#flame canvas");
const box = canvas.getBoundingClientRect();
const start = performance.now();
canvas.dispatchEvent(new MouseEvent("click", {{ clientX: box.x + 600, clientY: box.y + y }}));
{PAINTED};
"""
SEARCH = f"""
const [done] = arguments;
const field = Object.assign(document.querySelector("#search"), {{ value: "[0-4]$" }});
const start = performance.now();
field.dispatchEvent(new Event("input"));
{PAINTED};
"""


def timed_ms(action):
    start = time.monotonic()
    action()
    return 1000 * (time.monotonic() - start)


def bench_flame_graph(cgroup, watch, tmp_path):
    daemon = watch("--profile.frequency=999", f"--storage.path={tmp_path}/store")
    start = int(time.time())
    cgroup.spawn(WORKLOADS / "maze", 8).wait()
    end = daemon.get("/api/v1/status").ok().json()["now"]
    wait_for(lambda: daemon.get("/api/v1/status").json()["kept"][-1]["to"] > end, "its last window")
    nodes = len(daemon.get("/api/v1/graph", from_=start, comm="maze").ok().json()["nodes"])
    reply_ms = timed_ms(lambda: daemon.get("/api/v1/graph", from_=start).ok())
    shape = {"hide": "kernel,runtime", "recursion": "collapse"}
    shaped_ms = timed_ms(lambda: daemon.get("/api/v1/graph", from_=start, **shape).ok())

    with Browser() as browser:
        browser.open(f"{daemon.url}/ui?from={start}&comm=nobody")
        draw_ms = browser.driver.execute_async_script(DRAW)
        browser.settle()
        zooms, paths = [], set()
        for y in [110, 10, 130, 10, 150, 10]:
            zooms.append(browser.driver.execute_async_script(ZOOM, y))
            paths.add(browser.state.get("zoom"))
        search_ms = browser.driver.execute_async_script(SEARCH)
        matches = browser.text("#match-place")

    print(f"\n{reply_ms:6.0f} ms for the daemon to answer with {nodes} nodes")
    print(f"{draw_ms:6.0f} ms from the answer to the painted graph (target 1000)")
    print(f"{statistics.median(zooms):6.0f} ms for a zoom, at most {max(zooms):.0f} (target 100)")
    print(f"{search_ms:6.0f} ms for a search that marks {matches}")
    print(f"{shaped_ms:6.0f} ms for the daemon to answer with frames hidden and collapsed")
    assert nodes >= 99_999 and len(paths) == 4
    assert draw_ms < 1000 and statistics.median(zooms) < 100


def bench_timeline(start_daemon, tmp_path):
    day = {"from_": store.T0, "to": store.T0 + 86400}
    store.fill(tmp_path / "store", range(288), noise=200, window=300)
    daemon = start_daemon(
        "--collector.disable-defaults",
        f"--storage.path={tmp_path}/store",
        "--storage.retention.time=10000d",
    )
    assert len(daemon.get("/api/v1/timeline", **day).ok().json()["points"]) == 144
    timeline_ms = timed_ms(lambda: daemon.get("/api/v1/timeline", **day).ok())
    profile_ms = timed_ms(lambda: daemon.get("/profile", type="wall", **day).ok())
    print(f"\n{timeline_ms:6.0f} ms for a day's timeline, {profile_ms:.0f} ms for its profile")
    builds_ms = timed_ms(lambda: daemon.get("/api/v1/builds", **day).ok())
    print(f"{builds_ms:6.0f} ms for its new builds")
