import os
from importlib.metadata import entry_points

from reservoir import plugins


def test_packages_are_searched_once_until_another_is_installed(tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(plugins, "entry_points", lambda: searches.append(1) or entry_points())
    monkeypatch.setattr(plugins.sys, "path", [str(tmp_path)])
    assert [plugins.plugins(kind) for kind in ("roles", "steps", "roles")] == [{}] * 3
    assert len(searches) == 1

    (receipt := tmp_path / "more-1.dist-info").mkdir()
    (receipt / "METADATA").write_text("Name: more\nVersion: 1\n")
    (receipt / "entry_points.txt").write_text("[reservoir.steps]\nmore = more:KIND\n")
    os.utime(tmp_path, (0, 0))  # the clock that dates files may not have moved yet

    assert list(plugins.plugins("steps")) == ["more"]
