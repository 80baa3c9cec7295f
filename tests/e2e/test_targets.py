"""A target as people type it is understood, or refused with its right spelling."""

import pytest

from harness.command import cpulens, refusal
from harness.trees import write_tree

FLAGS = ["--target.cgroup", "--target.exclude-cgroup"]


@pytest.fixture
def root(tmp_path):
    return write_tree(tmp_path / "cgroupfs", dict.fromkeys(["a/", "b/", "odd,name*/"], ""))


@pytest.mark.parametrize("flag", FLAGS)
@pytest.mark.parametrize(
    "value,advice",
    [
        ("/a,/b", "write FLAG=/a FLAG=/b"),
        ("/a, /b", "write FLAG=/a FLAG=/b"),
        ("/a /b", "write FLAG=/a FLAG=/b"),
        ("/kubepods*", "such as /kubepods or /kubepods.slice"),
        ("/a/*", "such as /a,"),
        ("/sys/fs/cgroup/a", "write FLAG=/a"),
        ("/sys/fs/cgroup/", "write FLAG=/"),
        ("ROOT/a/later", "write FLAG=/a/later"),
        ("nginx.service", "systemctl show -P ControlGroup nginx.service"),
        ("/d" * 33, "33 levels, and the limit is 32"),
    ],
)
def test_a_slip_in_a_cgroup_is_refused(root, flag, value, advice):
    message = refusal(f"--path.cgroupfs={root}", f"{flag}={value.replace('ROOT', str(root))}")
    assert advice.replace("FLAG", flag) in message


def test_the_mount_point_of_a_v1_hierarchy_is_refused(root):
    write_tree(root, {"cpu.cfs_quota_us": "-1\n"})
    message = refusal(f"--path.cgroupfs={root}", "--target.cgroup=/sys/fs/cgroup/cpu,cpuacct/a")
    assert message.endswith("write --target.cgroup=/a")


@pytest.mark.parametrize(
    "value,path",
    [(" /a \r\n", "/a"), ("0::/a", "/a"), ("4:cpu,cpuacct:/a", "/a"), ("/odd,name*", "/odd,name*")],
)
def test_a_cgroup_is_understood(root, start_daemon, value, path):
    daemon = start_daemon(
        "--collector.disable-defaults",
        "--collector.cgroup",
        f"--path.cgroupfs={root}",
        f"--target.cgroup={value}",
    )
    assert [s.labels["cgroup"] for s in daemon.metrics().select("cpulens_cgroup_info")] == [path]
    assert "level=warn" not in daemon.log


@pytest.mark.parametrize("flag", ["--target.comm", "--target.exclude-comm"])
def test_a_slip_in_a_name_is_refused(flag):
    assert "is a list: repeat the flag" in refusal(f"{flag}=prometheus-node-exporter,nginx")
    assert "is a pattern" in refusal(f"{flag}=php*")


def test_what_matches_nothing_is_logged(root, tmp_path):
    procfs = write_tree(tmp_path / "proc", {"7/comm": "nginx\n", "8/comm": "Web Content of \n"})
    missing = [f"{flag}=/later" for flag in FLAGS] + ["--target.comm=x", "--target.exclude-comm=y"]
    found = ["--target.cgroup=/a", "--target.comm= nginx ", "--target.comm=Web Content of mine"]
    paths = [f"--path.cgroupfs={root}", f"--path.procfs={procfs}"]
    result = cpulens("--config.check", *paths, *found, *missing)
    assert result.returncode == 0
    lines = result.stderr.splitlines()
    assert len(lines) == len(missing)
    assert all(f"{flag} matches no" in line for flag, line in zip(missing, lines))
