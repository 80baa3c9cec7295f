"""The labels that a stripped Go program sets with runtime/pprof."""

import pytest
from scenes import FAST, start

from harness.paths import WORKLOADS
from harness.pprof import pprof
from harness.sampling import await_stack, profile_of, steady

ROUTE = "label.route"
BUILDS = pytest.mark.parametrize("build", ["new", "debian"])


def check_routes(daemon):
    profile = steady(daemon, 300, "main.cart", group_by=ROUTE)
    routes = {"main.cart": "/cart", "main.search": "/a b+c", "main.unlabelled": "[none]"}
    for function, route in routes.items():
        assert {stack[0] for stack in profile.stacks if function in stack} == {route}, profile


@BUILDS
def test_each_sample_has_its_goroutines_labels(cgroup, watch, build, tmp_path):
    daemon = watch(FAST)
    start(cgroup, WORKLOADS / f"labelled-{build}")
    check_routes(daemon)

    chosen = daemon.folded(**{ROUTE: "/a b+c"})
    assert chosen.under("main.search") and not chosen.under("main.cart"), chosen
    assert daemon.folded(**{"label.comm": "é" * 100}).under("main.search")
    (tmp_path / "profile").write_bytes(daemon.get("/profile").ok().body)
    raw = pprof("-raw", tmp_path / "profile")
    assert "route:[/cart]" in raw and f"label.comm:[{'é' * 48}]" in raw


@pytest.mark.guest_only("arm64")
def test_on_arm64(cgroup, watch):
    daemon = watch(FAST)
    start(cgroup, WORKLOADS / "labelled-arm64")
    check_routes(daemon)


def test_a_label_for_each_request_is_limited_and_the_others_are_stored(cgroup, watch, tmp_path):
    storage = f"--storage.path={tmp_path / 'history'}"
    daemon = watch(FAST, storage)
    process = start(cgroup, WORKLOADS / "labelled-new")
    profile_of(daemon, 600, **{ROUTE: "/cart"})
    limits = daemon.metrics().select("cpulens_profile_limit_reached_total", limit="program_labels")
    assert limits[0].value
    process.kill()
    daemon.stop()

    daemon = watch(FAST, storage)
    await_stack(daemon, "[other]", "main.cart", group_by="label.request")
    profile = daemon.folded(group_by="label.request", **{ROUTE: "/cart"})
    assert len({stack[0] for stack in profile.stacks}) == 100 + len(["[other]"])


def test_bad_parameters_are_refused(watch):
    daemon = watch()
    too_many = {f"label.{n}": "x" for n in range(9)}
    for parameters, message in (({"label.": "x"}, "unknown"), (too_many, "at most 8")):
        reply = daemon.get("/profile", **parameters)
        assert reply.status == 400 and message in reply.text
