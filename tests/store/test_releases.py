"""A history that a release wrote gives the replies that the release gave, but for new fields."""

import shutil

import pytest

from store import replies


@pytest.mark.parametrize("release", sorted(replies.RELEASES.iterdir()), ids=lambda path: path.name)
def test_the_same_replies(release, start_daemon, tmp_path):
    shutil.copytree(release / "history", tmp_path / "history")
    daemon = start_daemon("--collector.disable-defaults", f"--storage.path={tmp_path / 'history'}")
    expected = replies.load(release)

    assert len(expected) > 100
    for path, reply in expected.items():
        assert replies.comparable(daemon, path) == reply, path
