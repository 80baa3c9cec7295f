"""Cgroups and files as the kubelet, its runtimes and Docker lay them out."""

import json
import secrets
import shutil
import uuid

from harness.trees import write_tree

# A container's cgroup, by its runtime and cgroup driver.
SCOPES = {
    ("containerd", "cgroupfs"): "{}",
    ("containerd", "systemd"): "cri-containerd-{}.scope",
    ("crio", "cgroupfs"): "crio-{}",
    ("crio", "systemd"): "crio-{}.scope",
}


def descend(cgroup, *names):
    for name in names:
        path = f"{cgroup.path}/{name}"
        cgroup = next((c for c in cgroup.children if c.path == path), None) or cgroup.child(name)
    return cgroup


class Node:
    """`root` stands for the node's root file system, and `cgroup` for its root cgroup."""

    def __init__(self, root, cgroup):
        self.root, self.cgroup = root, cgroup
        self.flag = f"--path.rootfs={root}"
        write_tree(root, {"var/log/pods/": "", "var/log/containers/": ""})

    def pod(self, namespace, name, **options):
        return Pod(self, namespace, name, **options)

    def docker_container(self, name):
        id = secrets.token_hex(32)
        config = {"State": {"Running": True}, "ID": id, "Config": {"Env": []}, "Name": f"/{name}"}
        path = f"var/lib/docker/containers/{id}/config.v2.json"
        write_tree(self.root, {path: json.dumps(config)})
        return descend(self.cgroup, "system.slice", f"docker-{id}.scope")


class Pod:
    def __init__(self, node, namespace, name, runtime="containerd", driver="systemd", static=False):
        self.node, self.namespace, self.name = node, namespace, name
        self.scope = SCOPES[runtime, driver]
        self.uid = secrets.token_hex(16) if static else str(uuid.uuid4())
        self.logs = node.root / "var/log/pods" / f"{namespace}_{name}_{self.uid}"
        self.logs.mkdir()
        self.links = []
        parts = ["kubepods", "burstable", f"pod{self.uid}"]
        if driver == "systemd":
            parts = [part.replace("-", "_") for part in parts]
            parts = ["-".join(parts[: n + 1]) + ".slice" for n in range(len(parts))]
        self.cgroup = descend(node.cgroup, *parts)
        self.sandbox = self.cgroup.child(self.scope.format(secrets.token_hex(32)))

    def container(self, name, *command):
        """The kubelet makes the link only once the container has started."""
        id = secrets.token_hex(32)
        cgroup = self.cgroup.child(self.scope.format(id))
        if command:
            cgroup.spawn(*command)
        write_tree(self.logs, {f"{name}/0.log": ""})
        stem = f"{self.name}_{self.namespace}_{name}-{id}"[: 255 - len(".log")]
        self.links.append(self.node.root / "var/log/containers" / f"{stem}.log")
        self.links[-1].symlink_to(f"/var/log/pods/{self.logs.name}/{name}/0.log")
        return cgroup

    def delete(self):
        self.cgroup.remove()
        for link in self.links:
            link.unlink()
        shutil.rmtree(self.logs)
