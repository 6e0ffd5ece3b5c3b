"""Which file each document is, and which version of it the entries should hold.

It lies in the entries' database, so the two change together. A deleted file's row stays, so that the file
gets its id back if it returns.
"""

import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from reservoir.project import Project
from reservoir_imp.entries import Entries, open_entries
from reservoir_imp.model import Status

State = Status | Literal["waiting", "gone"]
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    id TEXT PRIMARY KEY, path BLOB, department TEXT, stamp TEXT, birth TEXT, digest BLOB, version INTEGER, state TEXT
);
CREATE INDEX IF NOT EXISTS files_by_path ON files (path);
CREATE INDEX IF NOT EXISTS files_by_birth ON files (birth);
CREATE INDEX IF NOT EXISTS files_by_digest ON files (digest, state);
CREATE INDEX IF NOT EXISTS files_by_state ON files (state, version);
CREATE TABLE IF NOT EXISTS mounts (path BLOB PRIMARY KEY, mark TEXT);
"""


class File(NamedTuple):
    id: str
    place: bytes
    department: str
    stamp: str
    birth: str | None
    digest: bytes | None
    version: int  # when it last changed, in nanoseconds
    state: State

    @property
    def path(self) -> str:
        return os.fsdecode(self.place)

    @property
    def size(self) -> int:
        return int(self.stamp.split(":")[1])


class Ledger:
    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self._run = entries.database.execute

    def get(self, id: str) -> File | None:
        return next(self._where("id = ?", id), None)

    def at(self, path: str) -> File | None:
        """The file that is there, or else the last one that was."""
        return next(self._where("path = ? ORDER BY state = 'gone', version DESC", os.fsencode(path)), None)

    def born(self, birth: str | None) -> list[File]:
        return list(self._where("birth = ?", birth))

    def alike(self, digest: bytes | None, gone: bool, limit: int) -> list[File]:
        state = "state = 'gone'" if gone else "state IN ('ok', 'waiting', 'scanned', 'encrypted', 'corrupt')"
        return list(self._where(f"digest = ? AND {state} LIMIT ?", digest, limit))

    def below(self, top: str) -> dict[str, tuple[str, str]]:
        """The department and stamp of each file at or under a path."""
        place = os.fsencode(top.rstrip("/"))
        rows = self._run(
            "SELECT path, department, stamp FROM files "
            "WHERE (path = ? OR path > ? AND path < ?) AND state != 'gone'",
            (place, place + b"/", place + b"0"),
        )
        return {os.fsdecode(path): (department, stamp) for path, department, stamp in rows}

    def in_state(self, state: State, limit: int = -1, outside: Collection[str] = ()) -> list[File]:
        """Newest first, leaving out those under the folders `outside`."""
        condition, values = _in_state(state, outside)
        return list(self._where(f"{condition} ORDER BY version DESC LIMIT ?", *values, limit))

    def count(self, state: State, outside: Collection[str]) -> int:
        condition, values = _in_state(state, outside)
        return int(self._run(f"SELECT count(*) FROM files WHERE {condition}", values).fetchone()[0])

    def present(self) -> list[File]:
        return list(self._where("state != 'gone'"))

    def counts(self) -> dict[str, Counter[str]]:
        """How many files each department has in each state."""
        counts: dict[str, Counter[str]] = {}
        rows = self._run("SELECT department, state, count(*) FROM files WHERE state != 'gone' GROUP BY 1, 2")
        for department, state, count in rows:
            counts.setdefault(department, Counter())[state] = count
        return counts

    def new_id(self, name: str) -> str:
        """It follows from the name, so that comments find their files again should this database be lost."""
        ids = (hashlib.sha256(os.fsencode(f"{name}/{n}")).hexdigest()[:12] for n in itertools.count())
        return next(id for id in ids if not self.get(id))

    def put(self, file: File) -> None:
        self._run("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", file)

    def mounts(self) -> dict[str, str]:
        return {os.fsdecode(path): mark for path, mark in self._run("SELECT path, mark FROM mounts")}

    def note_mount(self, path: str, mark: str) -> None:
        self._run("REPLACE INTO mounts VALUES (?, ?)", (os.fsencode(path), mark))

    def _where(self, condition: str, *values: object) -> Iterator[File]:
        return map(File._make, self._run(f"SELECT * FROM files WHERE {condition}", values).fetchall())


def _in_state(state: State, outside: Collection[str]) -> tuple[str, list[object]]:
    bounds = [os.fsencode(folder + end) for folder in outside for end in "/0"]
    return "state = ?" + " AND path NOT BETWEEN ? AND ?" * len(outside), [state, *bounds]


@contextmanager
def open_ledger(project: Project) -> Iterator[Ledger]:
    with open_entries(project) as entries:
        entries.database.executescript(_SCHEMA)
        yield Ledger(entries)
