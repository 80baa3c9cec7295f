import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("main_job")

from capabilities import PARANOID  # noqa: E402
from harness.paths import ROOT  # noqa: E402
from main_job import make, run  # noqa: E402


@pytest.fixture
def public():
    """A directory that every user can enter, as tmp_path is not."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        yield Path(directory)


@pytest.fixture(scope="session")
def deb():
    make("deb", cwd=ROOT)
    (package,) = (ROOT / "build/deb").glob("cpulens_*.deb")
    return package


@pytest.fixture(scope="session")
def tree():
    """A minimal Debian 12 with systemd. It is kept between runs, and never changed."""
    path, partial = ROOT / "build/packaging/tree", ROOT / "build/packaging/tree.new"
    if not path.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        bootstrap = "debootstrap", "--variant=minbase", "--include=systemd", "bookworm", partial
        run("unshare", "--mount", *bootstrap)
        run("chroot", partial, "apt-get", "clean")
        run("chroot", partial, "apt-get", "update")
        partial.rename(path)
    return path


@pytest.fixture(scope="session")
def system(tree, deb, tmp_path_factory):
    """A copy of the tree, in which apt has installed the package and what it depends on."""
    path = tmp_path_factory.mktemp("system") / "root"
    run("cp", "-a", tree, path)
    shutil.copy(deb, path / "cpulens.deb")
    run("chroot", path, "apt-get", "install", "-y", "--no-install-recommends", "/cpulens.deb")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def set_paranoid(machine):
    """Sets the level in a guest. The host's must do as it is."""
    before = PARANOID.read_text()

    def set_level(level):
        if machine != "host":
            PARANOID.write_text(str(level))
        elif int(before) != level:
            pytest.skip(f"kernel.perf_event_paranoid is not {level} here")

    yield set_level
    if machine != "host":
        PARANOID.write_text(before)
