import pytest

from cluster.kubelet import Node


@pytest.fixture
def node(cgroup, tmp_path):
    return Node(tmp_path / "node", cgroup)
