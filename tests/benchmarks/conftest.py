import itertools

import pytest

from harness.cost import Metered


@pytest.fixture
def target(cgroup):
    """For the workloads."""
    return cgroup.child("target")


@pytest.fixture
def metered(cgroup, target, start_daemon, tmp_path):
    """Starts daemons that watch `target`, each with an empty history."""
    names = (f"daemon{n}" for n in itertools.count())

    def start(*flags):
        name = next(names)
        return Metered(start_daemon, cgroup.child(name), target, tmp_path / name, *flags)

    return start
