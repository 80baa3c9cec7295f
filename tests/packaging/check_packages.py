"""The main job, from the package and from a clone, with no checkout in sight."""

import re
import shutil

from harness.paths import ROOT
from main_job import FLAGS, assert_main_job, launcher, make, run, spin_as_stranger


def test_lintian_finds_no_error(deb):
    (changes,) = deb.parent.glob("*.changes")
    print(run("lintian", "--allow-root", "--fail-on=error", "--display-info", changes))


def assert_hardened(program):
    elf = run("readelf", "--program-headers", "--dynamic", "--dyn-syms", "-W", program)
    for mark in ("GNU_RELRO", "BIND_NOW", "Flags:.* PIE", "__stack_chk_fail", "printf_chk"):
        assert re.search(mark, elf), mark


def test_the_package_in_a_clean_tree(system, cgroup, watch, public):
    spin_as_stranger(cgroup, public / "spin")
    # The mounts end with their namespace.
    enter = 'for d in proc sys dev; do mount --rbind /$d "$0/$d"; done; exec chroot "$0" "$@"'
    program = launcher(public, "unshare", "--mount", "sh", "-ec", enter, system, "cpulens")

    assert_main_job(watch(*FLAGS, "--storage.path=/tmp/history", program=program))
    assert list(system.glob("tmp/history/*.db"))
    assert_hardened(system / "usr/bin/cpulens")


def test_a_clone_by_its_url(cgroup, watch, public):
    """This tests the last commit, and not the files as they are."""
    clone, prefix = public / "clone", public / "prefix"
    run("git", "clone", "--depth=1", f"file://{ROOT}", clone)
    make("-j2", "install", f"PREFIX={prefix}", cwd=clone)
    shutil.rmtree(clone)

    spin_as_stranger(cgroup, public / "spin")
    daemon = watch(*FLAGS, program=prefix / "bin/cpulens", cwd="/")
    assert_main_job(daemon)
    assert "<html" in daemon.get("/ui").ok().text
    assert_hardened(prefix / "bin/cpulens")
