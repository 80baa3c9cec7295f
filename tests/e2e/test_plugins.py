"""No collector, however it misbehaves, fails or stalls a scrape, the start or the stop."""

import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.command import cpulens, refusal
from harness.metrics import Metrics
from harness.paths import ROOT
from harness.plugins import only_plugins
from harness.trees import write_tree
from harness.waiting import wait_for


def verdict(metrics, collector):
    names = ("cpulens_collector_supported", "cpulens_collector_success")
    return tuple(metrics.value(name, collector=collector) for name in names)


@pytest.mark.parametrize(
    "name,cause",
    [
        ("future", "it has ABI 3, and this cpulens loads 1 to 2"),
        ("bad-name", "its name must be letters, digits and underscores"),
        ("timeout", "the name timeout is taken"),
        ("no_collect", "it needs `families` and `collect`"),
        ("no_suffix", "family things: a counter's name, and no other, must end in _total"),
        ("bad_label", "family bad_label_seconds: a histogram cannot have the label le"),
        ("clash", "family process_cpu_seconds: its name clashes"),
        ("self_clash", "family self_clash_seconds: its name clashes"),
    ],
)
def test_bad_descriptor_is_refused(tmp_path, name, cause):
    assert f"plugin {tmp_path}/{name}.so: {cause}" in refusal(*only_plugins(tmp_path, name))


def test_bad_use_of_plugins_is_refused(tmp_path):
    assert "No such file" in refusal(f"--collector.plugin={tmp_path}/none.so")
    assert "the name ok is taken" in refusal(*only_plugins(tmp_path, "ok", "ok"))
    assert refusal(*only_plugins(tmp_path, "refuse")) == "/sys will not do"
    misspelt = refusal(*only_plugins(tmp_path, "sensor"), "--no-collector.sensr")
    assert "did you mean --no-collector.sensor?" in misspelt


def test_a_plugin_of_the_first_abi_works(tmp_path, start_daemon):
    plugin = f"--collector.plugin={ROOT}/build/plugins/abi1.so"
    daemon = start_daemon(
        plugin,
        "--collector.disable-defaults",
        "--collector.cgroup.max=7",
        f"--path.cgroupfs={tmp_path}",
    )
    assert daemon.metrics().value("old_cgroup_max", procfs="/proc", scope="target") == 7
    daemon.stop()
    assert "old has closed" in daemon.log
    assert cpulens("--help", plugin).stdout.endswith("\n  old\n")


def test_the_built_in_collectors_give_the_same_series_as_plugins(tmp_path, start_daemon):
    procfs = write_tree(tmp_path / "proc", {"stat": "cpu0 1 2 3 4 5 6 7 8 9 10\n"})
    files = {
        "cgroup.controllers": "cpu\n",
        "a/cpu.max": "50000 100000\n",
        "a/b.service/cpu.stat": "usage_usec 2000000\nnr_periods 4\n",
        "a/b.service/cpu.pressure": "some avg10=0.00 total=1000000\n",
        "a/c/cpu.stat": "usage_usec 1\n",
    }
    daemon = start_daemon(
        *("--collector.disable-defaults", "--collector.cpu", "--collector.cgroup"),
        *(f"--collector.plugin={ROOT}/build/plugins/{name}_twin.so" for name in ("cpu", "cgroup")),
        f"--path.procfs={procfs}",
        f"--path.cgroupfs={write_tree(tmp_path / 'cgroupfs', files)}",
        "--collector.cgroup.max=3",
    )
    metrics = daemon.metrics()

    def series(prefix):
        names = tuple(prefix + stem for stem in ("cpu_", "cgroup_", "omitted_"))
        found = [s for s in metrics.series if s.name.startswith(names)]
        return [(s.name.removeprefix(prefix), s.labels, s.value) for s in found]

    assert series("twin_") == series("cpulens_")
    assert metrics.value("twin_cpu_seconds_total", mode="idle") == 0.04
    assert metrics.value("twin_cgroup_cpu_limit_cores", cgroup="/a/b.service") == 0.5
    assert metrics.value("twin_cgroup_info", unit="b.service") == 1
    assert metrics.value("twin_omitted_cgroups") == 1


def test_choosing_collectors(tmp_path, start_daemon):
    daemon = start_daemon(*only_plugins(tmp_path, "a", "b", "c", "d"), "--no-collector.d")

    def collected(*names):
        metrics = Metrics(daemon.get("/metrics", **{"collect[]": names}).ok().text)
        assert metrics.value("cpulens_build_info") == 1
        return {s.name[0] for s in metrics.series if s.name.endswith("_things_total")}

    assert collected() == {"a", "b", "c"}
    assert collected("a", "c", "a") == {"a", "c"}
    reply = daemon.get("/metrics", **{"collect[]": "d"})
    assert reply.status == 400
    assert reply.text == "collect[]=d is not an enabled collector; these are: a, b, c\n"


def test_failures_are_contained_and_logged_once(tmp_path, start_daemon):
    daemon = start_daemon(
        *only_plugins(tmp_path, "fail", "fail_open", "unsupported", "buggy", "ok")
    )
    for _ in range(3):
        metrics = daemon.metrics()

    assert verdict(metrics, "ok") == (1, 1)
    assert verdict(metrics, "unsupported") == (0, 1)
    for name in ("fail", "fail_open", "buggy"):
        assert verdict(metrics, name) == (1, 0)
    assert not metrics.select("fail_things_total")
    kept = [s for s in metrics.series if s.name.startswith("buggy_")]
    assert [s.labels["key"] for s in kept] == ["runs", "windows"]
    assert kept[0].value == 3

    daemon.stop()
    for line in (
        "collector fail failed: the sensor is unplugged",
        "collector fail_open failed: Input/output error",
        "collector unsupported is off: no sensor: plug one in",
        "collector buggy failed: dropped a series",
        "ok has closed",
    ):
        assert daemon.log.count(line) == 1, daemon.log
    assert "unsupported has closed" not in daemon.log


def test_series_are_bounded(tmp_path, start_daemon):
    daemon = start_daemon(*only_plugins(tmp_path, "flood"), "--collector.timeout=1m")
    zipped = daemon.get("/metrics", {"Accept-Encoding": "gzip"}).ok().body
    assert gzip.decompress(zipped).count(b"\nflood_") == 250_000
    assert "a collector is limited to 250000 series" in daemon.log


def test_nobody_waits_twice_for_a_hung_collector(tmp_path, start_daemon):
    daemon = start_daemon(*only_plugins(tmp_path, "hang", "ok"), "--collector.timeout=1s")
    daemon.metrics()
    began = time.monotonic()
    for _ in range(10):
        metrics = daemon.metrics()
    assert time.monotonic() - began < 5
    assert (verdict(metrics, "hang"), verdict(metrics, "ok")) == ((1, 0), (1, 1))
    assert metrics.value("cpulens_collector_duration_seconds", collector="hang") >= 0.9
    assert daemon.log.count("collector hang failed: it did not answer within 1 s") == 1


def test_prometheus_timeout_is_honoured(tmp_path, start_daemon):
    daemon = start_daemon(*only_plugins(tmp_path, "slow"), "--collector.timeout=1m")
    hurried = daemon.get("/metrics", {"X-Prometheus-Scrape-Timeout-Seconds": "0.01"})
    assert verdict(Metrics(hurried.ok().text), "slow") == (1, 0)
    assert verdict(daemon.metrics(), "slow") == (1, 1)


def test_concurrent_scrapes_share_a_run(tmp_path, start_daemon):
    daemon = start_daemon(*only_plugins(tmp_path, "slow"))
    with ThreadPoolExecutor(8) as pool:
        scrapes = list(pool.map(lambda _: daemon.metrics(), range(8)))
    assert max(metrics.value("slow_things_total", key="runs") for metrics in scrapes) <= 3


def test_hanging_in_open_or_close_holds_nothing_up(tmp_path, start_daemon):
    plugins = only_plugins(tmp_path, "ok", "hang_open", "hang_close")
    daemon = start_daemon(*plugins, "--collector.timeout=500ms")
    assert verdict(daemon.metrics(), "hang_open") == (1, 0)
    daemon.stop()
    assert "collector hang_close is stuck" in daemon.log


def test_each_window_is_ended(tmp_path, start_daemon):
    began = time.time()
    daemon = start_daemon(*only_plugins(tmp_path, "ok"))
    wait_for(lambda: daemon.metrics().value("ok_things_total", key="windows") >= 2, "two windows")
    assert int(time.time()) - int(began) >= 2


def test_doctor(tmp_path):
    plugins = only_plugins(tmp_path, "ok", "unsupported", "off")
    result = cpulens("doctor", *plugins, "--no-collector.off", f"--storage.path={tmp_path}/a/b")
    assert result.returncode == 0, result
    assert result.stdout.splitlines()[-6:] == [
        "working      collector ok: 2 series",
        "working        left sensor",
        "not working    right sensor: it is dusty: wipe it",
        "not working  collector unsupported: no sensor: plug one in",
        "off          collector off: turn it on with --collector.off",
        f"working      history on disk: {tmp_path}/a/b is writable",
    ]
    assert not (tmp_path / "a").exists()


def test_doctor_names_failures(tmp_path):
    plugins = only_plugins(tmp_path, "fail", "hang")
    result = cpulens("doctor", *plugins, "--collector.timeout=1s", f"--storage.path={__file__}")
    assert result.returncode == 1, result
    assert "not working  collector fail: the sensor is unplugged" in result.stdout
    assert "not working  collector hang: it did not answer within 1 s" in result.stdout
    assert f"cannot write to {__file__} (Not a directory)" in result.stdout
