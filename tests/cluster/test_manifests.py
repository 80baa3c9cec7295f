"""The manifests, as Kustomize builds them and as Prometheus applies their relabelling."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from harness import conda
from harness.paths import CPULENS, ROOT
from harness.prometheus import Prometheus
from harness.waiting import wait_for

pytestmark = pytest.mark.unsanitized("other tests run the same code of the daemon")

SETTINGS = {
    "192.0.2.0/24": "10.8.0.0/16",
    "namespace=monitoring": "namespace=observe",
    "release=kube-prometheus-stack": "release=kps",
    "newName: registry.example.org": "newName: images.example.com",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each object by its kind, after a user has made the settings."""
    folder = shutil.copytree(ROOT / "packaging/kubernetes", tmp_path_factory.mktemp("k") / "copy")
    text = (folder / "kustomization.yaml").read_text()
    for default, own in SETTINGS.items():
        assert text.count(default) == 1
        text = text.replace(default, own)
    (folder / "kustomization.yaml").write_text(text)
    kustomize = conda.install("kustomize=5", dependencies=False) / "bin/kustomize"
    documents = yaml.safe_load_all(subprocess.check_output([kustomize, "build", folder]))
    return {document["kind"]: document for document in documents}


def test_each_setting_reaches_its_places(built):
    assert built.keys() == {"Namespace", "DaemonSet", "NetworkPolicy", "PodMonitor"}
    (container,) = built["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].startswith("images.example.com/cpulens:")
    assert built["PodMonitor"]["metadata"]["labels"]["release"] == "kps"
    prometheus, browsers = built["NetworkPolicy"]["spec"]["ingress"][0]["from"]
    assert list(prometheus["namespaceSelector"]["matchLabels"].values()) == ["observe"]
    assert browsers == {"ipBlock": {"cidr": "10.8.0.0/16"}}

    variables = {each["name"]: each.get("value", "10.1.2.3") for each in container["env"]}
    flags = [re.sub(r"\$\((\w+)\)", lambda m: variables[m[1]], flag) for flag in container["args"]]
    assert f"--web.external-url=http://10.1.2.3:{container['ports'][0]['hostPort']}" in flags
    assert "--web.trusted-network=10.8.0.0/16" in flags
    subprocess.run([CPULENS, "--config.check", *flags], check=True)


def test_only_the_history_is_mounted_for_writing(built):
    pod = built["DaemonSet"]["spec"]["template"]["spec"]
    paths = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"]}
    mounts = {paths[m["name"]]: m for m in pod["containers"][0]["volumeMounts"]}
    assert [path for path in mounts if not mounts[path].get("readOnly")] == ["/var/lib/cpulens"]
    for path in "/var/log/pods", "/var/log/containers":
        assert mounts[path]["mountPath"] == f"/host{path}"
    assert len(mounts) == 4


def test_the_podmonitor_keeps_our_names_and_links_to_the_node(built, node, watch, tmp_path):
    def discovered(name, value):
        return {"target_label": name, "replacement": value}

    daemon = watch(node.flag)
    container = node.pod("shop", "cart-0").container("app")
    (endpoint,) = built["PodMonitor"]["spec"]["podMetricsEndpoints"]
    own = json.dumps(endpoint["relabelings"])
    own = json.loads(own.replace("Label", "_label"))
    # The operator's own rules come first.
    first = [discovered(name, "cpulens") for name in ("namespace", "pod", "container")]
    first += [discovered("__meta_kubernetes_pod_host_ip", "fd00::7")]
    with Prometheus(tmp_path, daemon.port, job={"relabel_configs": first + own}) as prometheus:
        query = f'cpulens_cgroup_info{{cgroup="{container.path}"}}'
        (info,) = wait_for(lambda: prometheus.query(query), "a scrape")
    names = [info.labels[name] for name in ("namespace", "pod", "container", "instance")]
    assert names == ["shop", "cart-0", "app", "[fd00::7]:19747"]
