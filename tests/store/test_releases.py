"""A history that a release wrote gives the replies that the release gave, but for new fields."""

import shutil

import pytest

from store import replies


def check_comparison(table, released):
    """Its changes, and so the choice and order of its rows, are in time. They were in shares."""
    (notes, rows), (released_notes, released_rows) = map(replies.shares, (table, released))
    common = rows.keys() & released_rows.keys()
    assert notes == released_notes and len(common) > 0.75 * len(released_rows)
    assert all(rows[name] == released_rows[name] for name in common)


@pytest.mark.parametrize("release", sorted(replies.RELEASES.iterdir()), ids=lambda path: path.name)
def test_the_same_replies(release, start_daemon, tmp_path):
    shutil.copytree(release / "history", tmp_path / "history")
    daemon = start_daemon("--collector.disable-defaults", f"--storage.path={tmp_path / 'history'}")
    expected = replies.load(release)

    assert len(expected) > 100
    for path, reply in expected.items():
        found, reply = map(replies.without_later_changes, (replies.comparable(daemon, path), reply))
        if "base_from=" in path and path.endswith("format=top"):
            check_comparison(found.pop("body"), reply.pop("body"))
        assert found == reply, path
