"""Every query, rule and link, against a real Prometheus that scrapes the real daemon."""

import json
import math
import os
import re
import signal
import time
import uuid
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from fixture_exporter import fixture_exporter
from grafana import DASHBOARDS, Grafana, panels
from harness import http
from harness.cgroup import Cgroup
from harness.daemon import Daemon
from harness.metrics import Metrics
from harness.paths import ROOT, WORKLOADS
from harness.pmu import ONLY_PMU
from harness.prometheus import Prometheus
from harness.trees import write_tree
from harness.waiting import wait_for

pytestmark = pytest.mark.unsanitized("other tests run the same code of the daemon")

# It has what is special to PromQL, regular expressions, URLs and Grafana's variables.
ODD_NAME = "a\\x2db \"c\" 'd'&cpu=9#(e+$job%41é"
POD_UID = "11111111-2222-3333-4444-555555555555"
# What the Prometheus Operator gives a target, unless it is told not to.
OWN_POD = {"namespace": "cpulens", "pod": "cpulens-x7k2p", "container": "cpulens"}


def start_pod(service):
    pod = service.child("kubepods").child(f"pod{POD_UID}")
    container = pod.child("c" * 64)
    service.set_quota(1)
    container.set_quota(0.1)
    container.spawn(WORKLOADS / "spin")
    pod.child("d" * 64).spawn(WORKLOADS / "shop")


def load_rules(prometheus, directory):
    path = directory / f"prometheus-{prometheus.port}.yml"
    config = json.loads(path.read_text())
    config["global"]["evaluation_interval"] = "1s"
    config["rule_files"] = [str(ROOT / "dashboards/prometheus/rules.yml")]
    prometheus.api("status/config")
    path.write_text(json.dumps(config))
    prometheus.process.send_signal(signal.SIGHUP)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A daemon that watches a throttled pod, and a Prometheus for each kind of histogram."""
    if os.geteuid() != 0:
        pytest.skip("making a cgroup needs root")
    directory = tmp_path_factory.mktemp("site")
    with ExitStack() as running:
        site = SimpleNamespace(grafana=running.enter_context(Grafana()))
        root = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        running.callback(root.remove)
        site.service = root.child(ODD_NAME)
        flags = [
            f"--target.cgroup={root.path}",
            f"--storage.path={directory}/history",
            "--exemplars.max-per-minute=600",
            "--profile.frequency=199",
            f"--path.rootfs={write_tree(directory, {f'var/log/pods/shop_cart-0_{POD_UID}/': ''})}",
        ]
        own_pod = [{"target_label": name, "replacement": value} for name, value in OWN_POD.items()]
        site.daemon = Daemon(flags, directory / "daemon.log")
        running.callback(site.daemon.stop)
        site.daemon.wait_ready()
        site.ports = {
            "cpulens": site.daemon.port,
            "fixture": running.enter_context(fixture_exporter(site.service.path)),
        }
        site.servers = {
            kind: running.enter_context(
                Prometheus(directory, site.ports, native_histograms=kind == "native", job=job)
            )
            for kind, job in {"classic": {}, "native": {"relabel_configs": own_pod}}.items()
        }
        start_pod(site.service)
        site.start_ms = int(time.time() * 1000)
        for server in site.servers.values():
            load_rules(server, directory)
        for server in site.servers.values():
            wait_for(lambda: server.query("min(count_over_time(up[1m])) > 2"), "three scrapes")
        yield site


@pytest.fixture(params=["classic", "native"])
def prometheus(request, site):
    server = site.servers[request.param]
    assert bool(server.query("cpulens_offcpu_seconds_bucket")) == (request.param == "classic")
    return server


def variables(site, dashboard, expr=""):
    """What a user has chosen. The PMU's series are those of the fixture exporter."""
    job = "fixture" if "_pmu_" in expr else "cpulens"
    chosen = {
        "datasource": "cpulens",
        "job": job,
        "instance": f"127.0.0.1:{site.ports[job]}",
        "cgroup": site.service.path,
    }
    return {
        **{v["name"]: chosen.get(v["name"], v["query"]) for v in dashboard["templating"]["list"]},
        "__rate_interval": "1m",
        "__from": site.start_ms,
        "__to": int(time.time() * 1000),
    }


def queries(site, dashboard):
    """Yields each panel and query, the latter with its variables filled in."""
    has_pressure = (site.service.directories[-1] / "cpu.pressure").exists()
    assert panels(dashboard)
    for panel in panels(dashboard):
        assert panel["targets"], panel["title"]
        for target in panel["targets"]:
            if has_pressure or "pressure" not in target["expr"]:
                values = variables(site, dashboard, target["expr"])
                yield panel, {**target, "expr": site.grafana("interpolate", target["expr"], values)}


def wait_for_data(prometheus, expr):
    def data():
        rows = prometheus.query(expr)
        return [row for row in rows if isinstance(row.value, dict) or math.isfinite(row.value)]

    return wait_for(data, f"data from {expr}", timeout=30)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_has_data_with_the_labels_of_its_legend(site, prometheus, name):
    for panel, target in queries(site, DASHBOARDS[name]):
        for row in wait_for_data(prometheus, target["expr"]):
            legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            assert legend <= {*row.labels, *(["le"] if isinstance(row.value, dict) else [])}, target
        defaults = panel["fieldConfig"]["defaults"]
        assert defaults["noValue"].startswith("No data: ")
        assert site.grafana("hasUnit", defaults["unit"])


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_picker_offers_the_choice(site, prometheus, name):
    values = variables(site, DASHBOARDS[name])
    pickers = [v for v in DASHBOARDS[name]["templating"]["list"] if v["type"] == "query"]
    assert pickers
    for picker in pickers:
        query = site.grafana("interpolate", picker["query"], values)
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        assert values[label] in prometheus.api(f"label/{label}/values", **{"match[]": selector})


def test_the_made_up_pmu_series_have_the_real_names_and_labels(site, cgroup, watch):
    def shapes(metrics):
        return {(s.name, *sorted(s.labels)) for s in metrics.series if "_pmu_" in s.name}

    made_up = shapes(Metrics(http.request(site.ports["fixture"], "/metrics").ok().text))
    assert len(made_up) == 2
    daemon = watch(*ONLY_PMU, "--collector.pmu.events=cpu-clock")
    cgroup.spawn(WORKLOADS / "spin")
    wait_for(lambda: made_up <= shapes(daemon.metrics()), f"the daemon to export {made_up}")


def test_pods_get_their_names_and_are_counted_once(site, prometheus):
    exprs = {panel["title"]: target["expr"] for panel, target in queries(site, DASHBOARDS["fleet"])}
    usage = f'rate(cpulens_cgroup_cpu_usage_seconds_total{{cgroup=~".*/pod{POD_UID}"}}[1m])'
    (pod,) = wait_for_data(prometheus, f'({exprs["CPU by pod"]}) / scalar({usage})')
    assert (pod.labels["namespace"], pod.labels["pod"], pod.value) == ("shop", "cart-0", 1)


def test_the_panels_find_exemplars(site, prometheus):
    wanted = {"CPU and its limit", "Throttled time", "Stalled threads", "Waits for a lock"}
    for panel, target in queries(site, DASHBOARDS["cgroup"]):
        if target.get("exemplar") and panel["title"] in wanted:
            wait_for(lambda: prometheus.query_exemplars(target["expr"]), panel["title"])
            wanted.remove(panel["title"])
    assert not wanted


def test_the_data_source_makes_an_exemplar_a_link(site):
    text = (ROOT / "dashboards/grafana/provisioning/datasources/cpulens.yml").read_text()
    (url,) = re.findall(r"name: profile_url\n +url: (.*)", text)
    point = {"time": 0, "value": "https://proxy.example/a%20b/ui?id=a-b_c"}
    links = [{"url": url.replace("$$", "$")}]
    assert site.grafana("links", links, point, {}) == [point["value"]]


def test_a_span_links_to_its_profile_on_its_node(site):
    (source,) = yaml.safe_load((ROOT / "dashboards/traces/tempo.yml").read_text())["datasources"]
    tags = [{"value": "cart", "key": "service.name"}, {"value": "node-7", "key": "k8s.node.name"}]
    tags = json.dumps(tags, separators=",:")
    values = {"traceID": "ab" * 16, "spanID": "cd" * 8, "__from": site.start_ms, "__to": "now"}
    for correlation in source["correlations"]:
        (rule,) = correlation["config"]["transformations"]
        values[rule["mapValue"]] = re.search(rule["expression"], tags)[1]
        url = correlation["config"]["target"]["url"].replace("$$", "$")
        url = urlsplit(site.grafana("interpolate", url, values))
        assert (url.netloc, url.path) == ("node-7:19747", "/ui")
        site.daemon.get(f"/profile?{url.query}").ok()


def check_link(site, href, labels):
    """Its values must arrive as they were, and the daemon must accept its parameters."""
    url = urlsplit(href)
    parameters = {name: value for name, (value,) in parse_qs(url.query, True).items()}
    for name in "cgroup", "instance", "cpu", "namespace", "pod":
        for key in {name, f"var-{name}"} & parameters.keys():
            assert parameters[key] == labels[name], href
    if url.path == "/api/v1/explain":
        assert (url.scheme, url.netloc) == ("http", labels["instance"])
        assert site.daemon.get(f"{url.path}?{url.query}").ok().text
    elif url.netloc:
        assert (url.scheme, url.netloc, url.path) == ("http", labels["instance"], "/ui")
        site.daemon.get("/profile", **parameters).ok()
        site.daemon.get(f"{url.path}?{url.query}").ok()
    else:
        (target,) = [d for d in DASHBOARDS.values() if url.path == f"/d/{d['uid']}"]
        expected = {f"var-{variable['name']}" for variable in target["templating"]["list"]}
        assert parameters.keys() == {"from", "to", *expected}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_link_leads_somewhere(site, name):
    dashboard = DASHBOARDS[name]
    values = variables(site, dashboard)
    assert any(panel["fieldConfig"]["defaults"].get("links") for panel in panels(dashboard))
    for panel, target in queries(site, dashboard):
        links = panel["fieldConfig"]["defaults"].get("links", [])
        for row in wait_for_data(site.servers["classic"], target["expr"]):
            point = {"labels": row.labels, "time": values["__to"], "value": row.value}
            hrefs = site.grafana("links", links, point, values)
            assert len(hrefs) == len(links)
            for href in hrefs:
                check_link(site, href, {**values, **row.labels})
    for button in dashboard["links"]:
        if button["type"] == "link":
            check_link(site, site.grafana("interpolate", button["url"], values), values)


def test_every_rule_has_data(prometheus):
    """Alerts are asked without their thresholds, which rules.test.yml covers."""
    (group,) = prometheus.api("rules")["groups"]
    assert {rule["type"] for rule in group["rules"]} == {"recording", "alerting"}
    for rule in group["rules"]:
        assert not rule.get("lastError")
        if rule["type"] == "recording":
            wait_for_data(prometheus, rule["name"])
        else:
            wait_for_data(prometheus, re.sub(r" [<>] [\d.e+]+| offset \w+", "", rule["query"]))


def self_by_stack(node, callers=()):
    assert node["value"] == node["self"] + sum(child["value"] for child in node["children"])
    stacks = {callers[1:] + (node["name"],): node["self"]} if node["self"] else {}
    for child in node["children"]:
        stacks.update(self_by_stack(child, (*callers, node["name"])))
    return stacks


def test_grafanas_flame_graph_reads_the_same_stacks_from_the_json_rows(site):
    start = site.start_ms // 1000
    span = {"from_": start, "to": start + 4}
    graph = site.grafana("flameGraph", site.daemon.get("/profile", format="json", **span).json())
    (root,) = graph["roots"]
    assert not graph["diff"]
    assert self_by_stack(root).keys() == site.daemon.folded(**span).stacks.keys() != set()

    base = {"base_from": start + 1, "base_to": start + 3}
    rows = site.daemon.get("/profile", format="json", **span, **base).json()
    graph = site.grafana("flameGraph", rows)
    assert graph["diff"]
    assert self_by_stack(graph["roots"][0]).keys() >= self_by_stack(root).keys()
