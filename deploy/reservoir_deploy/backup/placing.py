"""Putting a backup's files in their places. What they replace is set aside, and never deleted."""

import filecmp
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from reservoir.durable import replace_file, sync_folder
from reservoir.errors import ReservoirError
from reservoir_deploy.backup import inventory
from reservoir_deploy.sandbox.runtimes import account

_AUDIT = Path("data", "audit")
_WHOLE = [Path("data", name) for name in inventory.WHOLE]


class Placing:
    """`staged` holds the backup's files as they lie in a project, and `root` is the project's folder."""

    def __init__(self, staged: Path, root: Path) -> None:
        self._staged, self._root = staged, root
        self._changes = [path for path in self._units(Path()) if not _is_same(staged / path, root / path)]
        for path in self._changes:
            home = (root / "data" if path.parts[0] == "data" else root).resolve()
            if not (root / path).parent.resolve().is_relative_to(home):
                raise ReservoirError(
                    f"{root / path} would be written through a link that leads out of the project. "
                    "Nothing was changed. Remove the link, or restore into another folder."
                )
        self.replaced = [
            path for path in self._changes if path.parent != _AUDIT and _holds_anything(root / path)
        ]

    def place(self, aside: Path) -> None:
        _hand_over_sandboxes(self._staged / "data" / "sandboxes")
        _renew_origin(self._staged / "data" / "marketplace" / "entries.db")
        for path in self._changes:
            source, target = self._staged / path, self._root / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.parent == _AUDIT and target.exists():
                _join_lines(source, target)
                continue
            if path in self.replaced:
                (aside / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(target, aside / path)
            elif target.is_dir():
                target.rmdir()
            if os.path.lexists(source):
                shutil.move(source, target)
            sync_folder(target.parent)

    def _units(self, folder: Path) -> Iterator[Path]:
        """What is put in place by itself: files, links, and the folders that hold nothing or go whole."""
        yield from _WHOLE if folder == Path() else ()
        for entry in sorted((self._staged / folder).iterdir()):
            if (path := folder / entry.name) in _WHOLE:
                continue
            if entry.is_symlink() or not entry.is_dir():
                yield path
            elif any(entry.iterdir()):
                yield from self._units(path)
            elif not (self._root / path).is_dir():
                yield path


def _is_same(ours: Path, theirs: Path) -> bool:
    if ours.is_symlink():
        return theirs.is_symlink() and ours.readlink() == theirs.readlink()
    if not ours.exists():
        return not _holds_anything(theirs)
    return ours.is_file() and theirs.is_file() and filecmp.cmp(ours, theirs, shallow=False)


def _holds_anything(path: Path) -> bool:
    return path.is_symlink() or (any(path.iterdir()) if path.is_dir() else path.exists())


def _join_lines(saved: Path, log: Path) -> None:
    """A restore takes nothing out of the audit log."""
    lines = dict.fromkeys([b"", *saved.read_bytes().split(b"\n"), *log.read_bytes().split(b"\n")])
    replace_file(log, b"\n".join(lines))


def _hand_over_sandboxes(folder: Path) -> None:
    """When the stack runs as root, sandboxes do not."""
    for top in (*folder.glob("*/home"), *folder.glob("*/shared.git")):
        for inner, folders, files in os.walk(top):
            for name in (".", *folders, *files):
                os.chown(Path(inner, name), *account(), follow_symlinks=False)


def _renew_origin(entries: Path) -> None:
    """An index on a search server has followed later changes, and must not take ours for those."""
    if entries.exists():
        with closing(sqlite3.connect(entries)) as database, database:
            database.execute("UPDATE origin SET name = hex(randomblob(16))")
