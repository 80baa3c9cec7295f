"""The verifier accepts the probes, and they work, whichever clang has built them."""

import subprocess

import pytest

from harness.paths import ROOT, WORKLOADS
from harness.sampling import await_stack

pytestmark = pytest.mark.unsanitized("these builds have no sanitizers")

PYTHON_LOOP = "def spin():\n    while True: pass\nspin()"


@pytest.mark.guest("amd64-6.1")
@pytest.mark.parametrize("compiler", ["clang-19", "clang-newest"])
def test_each_probe_takes_whole_stacks(compiler, cgroup, watch, machine):
    if compiler == "clang-newest" and not (ROOT / "build/conda").exists():
        pytest.skip("conda-forge's clang is installed with micromamba, which is missing")
    flags = "--profile.frequency=49", "--collector.pmu.events=cpu-clock"
    daemon = watch(*flags, program=ROOT / "build" / compiler / "cpulens")
    for collector in ("offcpu", "pmu", "profiler"):
        assert daemon.metrics().value("cpulens_collector_success", collector=collector), daemon.log

    allocating = cgroup.spawn(WORKLOADS / "allocs", "split", stdout=subprocess.DEVNULL)
    await_stack(daemon, "start_thread", "rounds")
    assert daemon.folded(type="alloc", pid=allocating.pid, seconds=1).under(
        "start_thread", "eighty"
    )
    if machine == "host":
        cgroup.kill()
        cgroup.set_quota(0.5)
        cgroup.spawn("/usr/bin/python3", "-c", PYTHON_LOOP)
        for kind in ("cpu", "cpu-clock", "offcpu"):
            await_stack(daemon, "_start", "<module>", "spin", type=kind)
