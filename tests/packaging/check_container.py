"""The Containerfile, run by podman as the DaemonSet says."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from capabilities import held, needed_here, thread_statuses
from harness.paths import ROOT, WORKLOADS
from harness.waiting import wait_for
from main_job import FLAGS, assert_main_job, launcher, run

HOME = ROOT / "build/packaging"
BASE, IMAGE = "localhost/cpulens-base", "localhost/cpulens"
# podman's own defaults can be above what the machine allows.
LIMITS = "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"


@pytest.fixture
def podman(cgroup):
    """The start of a command. Images are kept between runs, so that layers are reused."""
    programs = HOME / "podman/bin"
    if not programs.exists():
        if not shutil.which("micromamba"):
            pytest.skip("podman is installed with micromamba, which is missing")
        run("micromamba", "create", "-y", "-p", programs.parent, "-c", "conda-forge", "podman")
    command = (
        *(
            "env",
            f"PATH={programs}:{os.environ['PATH']}",
            "PODMAN_IGNORE_CGROUPSV1_WARNING=1",
            "podman",
        ),
        *(f"--root={HOME}/images", f"--runroot={HOME}/run", f"--tmpdir={HOME}/tmp"),
        *("--storage-driver=overlay", "--cgroup-manager=cgroupfs", "--events-backend=none"),
        *(f"--runtime={programs}/runc", f"--conmon={programs}/conmon"),
    )
    yield command
    run(*command, "rm", "--all", "--force", "--time=0")
    if os.path.ismount(HOME / "images/overlay"):
        run("umount", HOME / "images/overlay")
    # The runtime makes the containers' cgroups in every hierarchy.
    for top in {*cgroup.directories, *Path("/sys/fs/cgroup").glob(f"*{cgroup.path}")}:
        run("find", top, "-type", "d", "-delete")


@pytest.fixture
def image(podman, tree, cgroup, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    local = f"--signature-policy={policy}"
    if not run(*podman, "images", "--quiet", f"--filter=reference={BASE}"):
        run("tar", "-C", tree, "-cf", tmp_path / "base.tar", ".")
        run(*podman, "import", local, tmp_path / "base.tar", BASE)
        (tmp_path / "base.tar").unlink()
    place = f"--cgroup-parent={cgroup.path}/build", "--network=host", *LIMITS
    source = f"--build-arg=BASE={BASE}", "--file=packaging/Containerfile", "."
    run(*podman, "build", local, "--pull=never", *place, f"--tag={IMAGE}", *source, cwd=ROOT)
    return IMAGE


def as_in_the_daemonset(image, history):
    """Arguments of `podman run`. The history goes elsewhere, and the harness picks the address."""
    documents = yaml.safe_load_all((ROOT / "packaging/kubernetes/daemonset.yaml").read_text())
    pod = next(each for each in documents if each["kind"] == "DaemonSet")["spec"]["template"][
        "spec"
    ]
    (container,) = pod["containers"]
    security = container["securityContext"]
    paths = {each["name"]: each["hostPath"]["path"] for each in pod["volumes"]}
    paths["history"] = history
    for name in "pods", "containers":
        paths[name] = history.with_name(name)
        paths[name].mkdir(exist_ok=True)
    return [
        f"--pid={'host' if pod['hostPID'] else 'private'}",
        f"--user={security['runAsUser']}",
        f"--read-only={security['readOnlyRootFilesystem']}",
        *(f"--cap-drop={name}" for name in security["capabilities"]["drop"]),
        *(f"--cap-add={name}" for name in security["capabilities"]["add"]),
        *(
            f"--volume={paths[each['name']]}:{each['mountPath']}:"
            + ("ro" if each.get("readOnly") else "rw")
            for each in container["volumeMounts"]
        ),
        f"--memory={container['resources']['limits']['memory'].removesuffix('i')}",
        # As in a pod, which has no tmpfs on /tmp, and a cgroup namespace of its own.
        *("--read-only-tmpfs=false", "--cgroupns=private"),
        image,
        *(flag for flag in container["args"] if not flag.startswith("--web.listen-address")),
    ]


def test_whole_stacks_from_a_second_container(podman, image, cgroup, start_daemon, tmp_path):
    def container(verb, name, *arguments):
        place = f"--cgroup-parent={cgroup.path}/{name}", "--cgroups=no-conmon", *LIMITS
        return *podman, verb, f"--name={name}", *place, *arguments

    run(*container("create", "workload", "--network=none", "--user=4242", BASE, "/spin"))
    run(*podman, "cp", WORKLOADS / "spin", "workload:/spin")
    run(*podman, "start", "workload")

    history = tmp_path / "history"
    history.mkdir()
    command = container("run", "daemon", "--network=host", *as_in_the_daemonset(image, history))
    target = f"--target.cgroup={cgroup.path}/workload"
    store = "--storage.path=/var/lib/cpulens"
    daemon = start_daemon(target, store, *FLAGS, program=launcher(tmp_path, *command))

    assert_main_job(daemon)
    workload_id = run(*podman, "inspect", "--format={{.Id}}", "workload").strip()
    assert daemon.folded(container_id=workload_id).under("_start", "main", "burn_the_quota")
    wait_for(lambda: list(history.glob("*.db")), "a block of history")
    pid = int(run(*podman, "inspect", "--format={{.State.Pid}}", "daemon"))
    for status in thread_statuses(pid):
        assert held(status) == needed_here()
    print(daemon.log, run(*podman, "images", image))
    assert "CAP_" not in daemon.log and "namespace" not in daemon.log
