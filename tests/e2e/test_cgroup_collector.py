"""The cgroup collector, on copies of hierarchies and on real cgroups."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.paths import CPULENS, WORKLOADS
from harness.trees import write_tree
from harness.waiting import wait_for

ONLY_CGROUP = ("--collector.disable-defaults", "--collector.cgroup")
USAGE = "cpulens_cgroup_cpu_usage_seconds_total"
PERIODS = "cpulens_cgroup_cpu_periods_total"
THROTTLED = "cpulens_cgroup_cpu_throttled_seconds_total"
THROTTLED_PERIODS = "cpulens_cgroup_cpu_throttled_periods_total"
LIMIT = "cpulens_cgroup_cpu_limit_cores"
PRESSURE = "cpulens_cgroup_pressure_seconds_total"
INFO = "cpulens_cgroup_info"
OMITTED = "cpulens_omitted_cgroups"

V2 = {
    "a/cpu.stat": "usage_usec 2500000\nuser_usec 1\nnr_periods 30\nnr_throttled 20\n"
    "throttled_usec 1500000\nnr_bursts 3\nburst_usec 250000\n",
    "a/cpu.max": "50000 100000\n",
}
V1_CPU = {
    "a/cpu.stat": "nr_periods 30\nnr_throttled 20\nthrottled_time 1500000000\n"
    "nr_bursts 3\nburst_time 250000000\n",
    "a/cpu.cfs_quota_us": "50000\n",
    "a/cpu.cfs_period_us": "100000\n",
}
V1_CPUACCT = {"a/cpuacct.usage": "2500000000\n"}
EXPECTED = {
    "usage_seconds_total": 2.5,
    "periods_total": 30,
    "throttled_periods_total": 20,
    "throttled_seconds_total": 1.5,
    "bursts_total": 3,
    "burst_seconds_total": 0.25,
    "limit_cores": 0.5,
}
SOME = "some avg10=0.00 avg60=0.00 avg300=0.00 total=1250000\n"
FULL = "full avg10=0.00 avg60=0.00 avg300=0.00 total=0\n"
NO_PERIODS = "usage_usec 1\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n"


def cpu_values(metrics, cgroup):
    prefix = "cpulens_cgroup_cpu_"
    found = [s for s in metrics.series if s.name.startswith(prefix)]
    found = [(s.name.removeprefix(prefix), s.value) for s in found if s.labels["cgroup"] == cgroup]
    assert len(dict(found)) == len(found)
    return dict(found)


def by_cgroup(metrics, name):
    return {series.labels["cgroup"]: series.value for series in metrics.select(name)}


def cgroups(daemon):
    return sorted(series.labels["cgroup"] for series in daemon.metrics().select(INFO))


def complaints(daemon):
    return [line for line in daemon.log.splitlines() if "level=info" not in line]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cgroupfs"


@pytest.fixture
def serve(root, start_daemon):
    """Starts a daemon on a hierarchy with these files."""
    return lambda files, *flags: start_daemon(
        *ONLY_CGROUP, f"--path.cgroupfs={write_tree(root, files)}", *flags
    )


@pytest.fixture
def serve_mounts(tmp_path, start_daemon):
    """Starts a daemon on hierarchies, by their controllers, that it has to find in mountinfo."""

    def start(hierarchies):
        mountinfo = ""
        for controllers, files in hierarchies.items():
            point = str(write_tree(tmp_path / f"mount {controllers}", files)).replace(" ", r"\040")
            kind = "cgroup2 none rw" if controllers == "v2" else f"cgroup none rw,{controllers}"
            mountinfo += f"30 20 0:30 / {point} rw shared:4 - {kind}\n"
        procfs = write_tree(tmp_path / "proc", {"self/mountinfo": mountinfo})
        return start_daemon(*ONLY_CGROUP, f"--path.procfs={procfs}")

    return start


@pytest.mark.parametrize("files", [V2, V1_CPU | V1_CPUACCT], ids=["v2", "v1"])
def test_both_versions_give_the_same_values(serve, files):
    assert cpu_values(serve(files).metrics(), "/a") == EXPECTED


LAYOUTS = {
    "v2": {"v2": V2},
    "together": {"cpu,cpuacct": V1_CPU | V1_CPUACCT},
    "reversed": {"cpuacct,cpu": V1_CPU | V1_CPUACCT},
    "apart": {"cpuset": {"b/": ""}, "cpuacct": V1_CPUACCT, "cpu": V1_CPU},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_hierarchies_are_found_and_counted_once(serve_mounts, layout):
    assert cpu_values(serve_mounts(LAYOUTS[layout]).metrics(), "/a") == EXPECTED


def test_a_hybrid_host_takes_only_pressure_from_v2(serve_mounts):
    unified = {"a/cpu.stat": "usage_usec 7\n", "a/io.pressure": SOME, "b/io.pressure": SOME}
    metrics = serve_mounts({"v2": unified, "cpu,cpuacct": V1_CPU | V1_CPUACCT}).metrics()
    assert cpu_values(metrics, "/a") == EXPECTED
    assert by_cgroup(metrics, PRESSURE) == {"/a": 1.25}


def test_a_cgroup_under_cpu_alone_has_no_usage(serve_mounts):
    metrics = serve_mounts({"cpu": V1_CPU, "cpuacct": {"cpuacct.usage": "1\n"}}).metrics()
    assert EXPECTED.items() - cpu_values(metrics, "/a").items() == {("usage_seconds_total", 2.5)}


def test_a_host_without_cgroups_is_unsupported(serve_mounts):
    daemon = serve_mounts({"memory": {"a/": ""}})
    assert daemon.metrics().value("cpulens_collector_supported", collector="cgroup") == 0
    assert daemon.log.count("--path.cgroupfs") == 1


@pytest.mark.parametrize(
    "files",
    [
        {"a/cpu.max": "max 100000\n"},
        {"a/cpu.cfs_quota_us": "-1\n", "a/cpu.cfs_period_us": "100000\n"},
        {},
    ],
    ids=["v2", "v1", "no-file"],
)
def test_without_a_quota_there_is_only_usage(serve, files):
    daemon = serve(files | {"a/cpu.stat": NO_PERIODS})
    assert list(cpu_values(daemon.metrics(), "/a")) == ["usage_seconds_total"]
    assert not complaints(daemon)


def test_a_quota_starts_its_counters_at_zero_and_they_outlast_it(serve):
    lifted = {"b/cpu.stat": "nr_periods 5\n", "b/cpu.max": "max 100000\n"}
    daemon = serve(V2 | {"a/cpu.stat": NO_PERIODS} | lifted)
    assert by_cgroup(daemon.metrics(), PERIODS) == {"/a": 0, "/b": 5}


def test_the_limit_is_the_tightest_on_the_way_to_the_root(serve):
    quotas = {"p": "200000", "p/t": "max", "p/t/loose": "400000", "p/t/tight": "25000", "q": "1000"}
    files = {f"{path}/cpu.max": f"{quota} 100000\n" for path, quota in quotas.items()}
    metrics = serve(files, "--target.cgroup=/p/t").metrics()
    assert by_cgroup(metrics, LIMIT) == {"/p/t": 2, "/p/t/loose": 2, "/p/t/tight": 0.25}


def test_only_targets_have_series(serve):
    files = dict.fromkeys(["a/b/c/d/", "a/b/e/", "a/bb/", "z/"], "")
    flags = ["--target.cgroup=/a/b", "--target.exclude-cgroup=/a/b/c", "--target.cgroup=/later"]
    assert cgroups(serve(files, *flags)) == ["/a/b", "/a/b/e"]


def test_what_exists_is_exported_quietly(serve):
    daemon = serve(
        {
            "cpu.pressure": SOME + FULL,
            "a/cpu.stat": "new_key 5\n\nusage_usec 1000000\nlonely\nnr_periods 4\nnr_throttled x",
            "a/cpu.pressure": SOME,
            "a/memory.pressure": SOME + FULL,
            "a/io.pressure/": "",
        }
    )
    metrics = daemon.metrics()
    assert cpu_values(metrics, "/a") == {"usage_seconds_total": 1, "periods_total": 4}
    assert {tuple(s.labels.values()): s.value for s in metrics.select(PRESSURE)} == {
        ("/", "cpu", "some"): 1.25,
        ("/a", "cpu", "some"): 1.25,
        ("/a", "memory", "some"): 1.25,
        ("/a", "memory", "full"): 0,
    }
    assert not complaints(daemon)


def test_a_cgroup_removed_between_listing_and_reading_is_skipped(serve, root):
    daemon = serve({"a/": "", "b/cpu.stat": NO_PERIODS})
    os.mkfifo(root / "a/cpu.max")
    with ThreadPoolExecutor() as pool:
        scrape = pool.submit(cgroups, daemon)
        # This opens once the scrape has listed both, and holds it up at the first.
        with open(root / "a/cpu.max", "w"):
            shutil.rmtree(root / "b")
        assert scrape.result() == ["/", "/a"]
    assert not complaints(daemon)


def test_odd_names_survive(serve):
    names = [r"system-ceph\x2dosd.slice", 'say "hi"', "a:b", "line\nbreak", "café"]
    daemon = serve({f"{name}/cpu.stat": NO_PERIODS for name in names})
    assert set(by_cgroup(daemon.metrics(), USAGE)) == {f"/{name}" for name in names}


def test_names_that_are_not_utf8_stay_apart(serve):
    labels = {
        b"x\xfe": "/x\ufffdFE",
        b"x\xff": "/x\ufffdFF",
        b"x\\xff": "/x\\xff",
        "x\ufffd".encode(): "/x\ufffd",
        "x\ufffdFE".encode(): "/x\ufffdEF\ufffdBF\ufffdBDFE",
    }
    daemon = serve({os.fsdecode(name + b"/"): "" for name in labels})
    assert cgroups(daemon) == sorted(["/", *labels.values()])
    assert daemon.metrics().value(OMITTED) == 0


def test_info_names_the_pod_and_the_container(serve):
    uid, container = "8dbc5577-d0e2-4706-8787-57d52c03ddf2", "c0" * 32
    pod = f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice"
    metrics = serve({f"{pod}/crio-{container}.scope/container/": ""}).metrics()
    assert [s.labels["level"] for s in metrics.select(INFO, pod_uid=uid)].count("other") == 1
    assert metrics.value(INFO, level="pod", pod_uid=uid, cgroup=f"/{pod}") == 1
    assert metrics.value(INFO, level="container", pod_uid=uid, container_id=container) == 1


def test_places_go_to_the_shallowest_and_are_kept(serve, root):
    daemon = serve({"b/deep/": "", "c/": ""}, "--collector.cgroup.max=3")
    assert cgroups(daemon) == ["/", "/b", "/c"]
    (root / "a").mkdir()
    assert cgroups(daemon) == ["/", "/b", "/c"]
    assert daemon.metrics().value(OMITTED) == 2
    (root / "c").rmdir()
    assert cgroups(daemon) == ["/", "/a", "/b"]
    assert daemon.log.count("--collector.cgroup.max") == 1


def test_short_lived_cgroups_leave_nothing_behind(serve, root):
    daemon = serve({"jobs/0/cpu.stat": NO_PERIODS}, "--collector.cgroup.max=200")
    write_tree(root, {f"jobs/{i}/cpu.stat": NO_PERIODS for i in range(500)})
    resident_pages = []
    for generation in range(20):
        for i, job in enumerate(list((root / "jobs").iterdir())):
            job.rename(job.with_name(f"{generation}-{i}"))
        shown = cgroups(daemon)[2:]
        assert len(shown) == 198 and all(f"/{generation}-" in path for path in shown)
        resident_pages.append(int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]))
    if b"__asan_init" not in CPULENS.read_bytes():  # ASan holds on to freed memory.
        assert (resident_pages[-1] - resident_pages[4]) * os.sysconf("SC_PAGESIZE") < 2 << 20


def test_a_root_that_is_not_the_hosts_is_explained_once(serve):
    daemon = serve(V2 | {"cgroup.events": "populated 1\n"})
    assert cgroups(daemon) == cgroups(daemon) == ["/", "/a"]
    assert ["--cgroupns=host" in line for line in complaints(daemon)] == [True]


@pytest.mark.guest("amd64-6.12")
def test_a_cgroup_namespace_is_seen_through(cgroup, start_daemon, tmp_path):
    enter = "".join(f"echo 0 >{directory}/cgroup.procs\n" for directory in cgroup.directories)
    wrapper = tmp_path / "in-namespace"
    wrapper.write_text(f'#!/bin/sh -e\n{enter}exec unshare --cgroup "{CPULENS}" "$@"\n')
    wrapper.chmod(0o755)
    daemon = start_daemon(*ONLY_CGROUP, f"--target.cgroup={cgroup.path}", program=wrapper)
    assert daemon.metrics().value(USAGE, cgroup=cgroup.path) > 0
    assert not complaints(daemon)


def usage_seconds(cgroup):
    for directory in cgroup.directories:
        if (directory / "cpuacct.usage").exists():
            return int((directory / "cpuacct.usage").read_text()) / 1e9
    return cgroup.cpu_stat()["usage_usec"] / 1e6


@pytest.mark.guest("amd64-6.1")
def test_throttling_and_usage_agree_with_the_kernel(cgroup, watch):
    def read():
        stat = cgroup.cpu_stat()
        return {
            "usage_seconds_total": usage_seconds(cgroup),
            "periods_total": stat["nr_periods"],
            "throttled_periods_total": stat["nr_throttled"],
            "throttled_seconds_total": cgroup.throttled_seconds(),
            "limit_cores": 0.1,
        }

    daemon = watch(*ONLY_CGROUP)
    cgroup.set_quota(0.1)
    cgroup.spawn(WORKLOADS / "spin")
    wait_for(lambda: cgroup.throttled_seconds() > 0.3, "throttling")
    before, ours, after = read(), cpu_values(daemon.metrics(), cgroup.path), read()
    for name in before:
        assert 0 < before[name] <= ours[name] <= after[name], name


@pytest.mark.guest("amd64", "arm64")
def test_pressure_agrees_with_the_kernel(cgroup, watch):
    file = cgroup.directories[-1] / "cpu.pressure"
    if not file.exists():
        pytest.skip("this host has no PSI for cgroups")

    def read():
        return int(file.read_text().split("\n")[0].split("total=")[1]) / 1e6

    daemon = watch(*ONLY_CGROUP)
    for _ in range(2):
        os.sched_setaffinity(cgroup.spawn(WORKLOADS / "spin").pid, {min(os.sched_getaffinity(0))})
    wait_for(lambda: read() > 0.2, "two spinners to contend")
    before, metrics, after = read(), daemon.metrics(), read()
    assert before <= metrics.value(PRESSURE, resource="cpu", kind="some") <= after
    assert len(metrics.select(PRESSURE, cgroup=cgroup.path)) == 6


@pytest.mark.parametrize("family", [USAGE, THROTTLED, THROTTLED_PERIODS])
@pytest.mark.long
def test_a_counter_leads_to_the_profile_of_its_subtree(cgroup, watch, family):
    limited = cgroup.child(r'ceph\x2dosd:"0".slice')
    limited.set_quota(0.5)
    daemon = watch(*ONLY_CGROUP, "--collector.profiler", "--profile.frequency=99")
    limited.child("worker").spawn(WORKLOADS / "spin")
    (series,) = wait_for(
        lambda: daemon.metrics().exemplars(family, cgroup=limited.path), "an exemplar"
    )
    assert daemon.folded(id=series.exemplar.labels["profile_id"]).under("burn_the_quota")
    assert daemon.folded(cgroup=series.labels["cgroup"]).under("burn_the_quota")
