"""Pods and containers by name, from the kubelet's and Docker's own files."""

import os
import time

import pytest

from cluster.kubelet import SCOPES
from harness.paths import WORKLOADS
from harness.waiting import wait_for

FAST = "--profile.frequency=199"
NAMES = ("namespace", "pod", "container")


def names_of(daemon, cgroup):
    (info,) = daemon.metrics().select("cpulens_cgroup_info", cgroup=cgroup.path)
    return tuple(info.labels.get(name, "") for name in NAMES)


def test_every_layout_is_named(node, watch):
    daemon = watch(node.flag)
    layouts = [(*layout, static) for layout in SCOPES for static in (False, True)]
    for number, (runtime, driver, static) in enumerate(layouts):
        name = f"cart-7d9f-{number}.eu"
        pod = node.pod("my-shop", name, runtime=runtime, driver=driver, static=static)
        container = pod.container("istio-proxy")
        wait_for(lambda: names_of(daemon, container) == ("my-shop", name, "istio-proxy"), name)
        assert (
            names_of(daemon, pod.cgroup) == names_of(daemon, pod.sandbox) == ("my-shop", name, "")
        )
    assert names_of(daemon, node.cgroup) == ("", "", "")


def test_a_long_name_that_the_kubelet_has_cut(node, watch):
    daemon = watch(node.flag)
    # Enough of the first one's id is left to know it by, and too little of the second's.
    for name, expected in ("app", "app"), ("c" * 30, ""):
        container = node.pod("shop", "p" * 210).container(name)
        wait_for(lambda: names_of(daemon, container)[1], "the pod's name")
        assert names_of(daemon, container)[2] == expected


def test_a_plain_docker_container(node, watch):
    daemon = watch(node.flag, FAST)
    container = node.docker_container("shop_cart.1")
    container.spawn(WORKLOADS / "spin")
    wait_for(lambda: names_of(daemon, container) == ("", "", "shop_cart.1"), "its name")
    wait_for(lambda: daemon.folded(container="/shop_cart.1").total, "its samples")


def test_a_pod_of_seconds_keeps_its_name_after_it_and_the_daemon_have_gone(node, watch, tmp_path):
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(node.flag, FAST, storage, "--profile.window=1h")
    pod = node.pod("batch", "report-x7k2p")
    pod.container("main", WORKLOADS / "spin")
    time.sleep(2.5)  # its life, in which nobody asks the daemon anything
    pod.delete()
    daemon.stop()

    daemon = watch(storage)
    everything = daemon.folded(from_=0, group_by="namespace,pod,container")
    assert {stack[:3] for stack in everything.stacks} == {("batch", "report-x7k2p", "main")}
    for chosen in {"namespace": "batch"}, {"pod": "pod/report-x7k2p"}, {"container": "main"}:
        assert daemon.folded(from_=0, **chosen).total == everything.total
    assert daemon.folded(from_=0, pod="report").total == 0


def test_stalls_causes_blame_and_findings_name_the_neighbour(node, watch):
    def stall():
        found = daemon.get("/api/v1/stalls", pod="cart-0", reason="runqueue").ok().json()["stalls"]
        return next((s for s in found if s.get("cause", [{}])[0].get("pod") == "report-1"), None)

    def finding():
        span = {"from_": began + 1, "base_from": calm, "base_to": began - 1}
        reply = daemon.get("/api/v1/explain", pod="cart-0", **span)
        return reply.status == 200 and next(iter(reply.json()["findings"]), None)

    one_cpu = ("taskset", "-c", max(os.sched_getaffinity(0)))
    node.cgroup.favour()
    daemon = watch(node.flag, FAST)
    cart, report = node.pod("shop", "cart-0"), node.pod("batch", "report-1")
    cart.cgroup.disfavour()
    cart.container("app", *one_cpu, WORKLOADS / "spin")
    calm = time.time() + 1
    time.sleep(5)  # the base
    began = time.time()
    report.container("cruncher", *one_cpu, WORKLOADS / "spin")

    found = wait_for(stall, "a stall behind the neighbour")
    assert tuple(found[name] for name in NAMES) == ("shop", "cart-0", "app")
    assert tuple(found["cause"][0][name] for name in NAMES) == ("batch", "report-1", "cruncher")
    story = daemon.get("/profile", id=found["id"], format="top").ok().text
    assert "container app of pod shop/cart-0" in story
    blame = daemon.folded(type="blame", pod="cart-0", group_by="cause_pod")
    assert blame.under("report-1"), blame

    found = wait_for(finding, "a finding")
    assert (found["pod"], found["cause_pod"]) == ("cart-0", "report-1")
    assert "(shop/cart-0)" in found["summary"] and "(batch/report-1)" in found["summary"]


@pytest.mark.parametrize(
    "name, value, hint",
    [("pod", "shop/cart-0", "namespace="), ("pod", "cart-*", "whole"), ("trace_id", "x", "32")],
)
def test_a_value_that_can_match_nothing_is_refused(watch, name, value, hint):
    reply = watch().get("/profile", **{name: value})
    assert reply.status == 400 and hint in reply.text
