"""The marketplace's stored state. An index follows its numbered changes, and can be rebuilt from them."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from reservoir.project import Project
from reservoir.versions import require_known
from reservoir_imp.model import Entry, Kind

FORMAT = 2
LOCK_SECONDS = 60
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    change INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kind TEXT, entry BLOB
);
CREATE INDEX IF NOT EXISTS entries_by_kind ON entries (kind);
CREATE TABLE IF NOT EXISTS heirs (id TEXT PRIMARY KEY, heir TEXT);
CREATE INDEX IF NOT EXISTS heirs_by_heir ON heirs (heir);
CREATE TABLE IF NOT EXISTS origin AS SELECT hex(randomblob(16)) AS name;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_decode = msgspec.msgpack.Decoder(Entry).decode


class Change(NamedTuple):
    number: int
    id: str
    entry: Entry | None  # None if it was removed


class Position(NamedTuple):
    origin: str  # differs if the database was made anew, and so numbers its changes anew
    change: int

    def leads_to(self, later: "Position") -> bool:
        return self.origin == later.origin and self.change <= later.change


class Entries:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database  # others keep their own tables here, to change them in one transaction

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that the block writes lands together or not at all. Writers take turns."""
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The block sees one state, whatever others write meanwhile."""
        self.database.execute("BEGIN")
        with self.database:
            yield

    def put(self, entries: Iterable[Entry]) -> None:
        """Add or replace, inside `writing`. An entry that is stored already makes no change."""
        self.database.executemany(
            "REPLACE INTO entries (id, kind, entry) SELECT ?1, ?2, ?3 "
            "WHERE NOT EXISTS (SELECT 1 FROM entries WHERE id = ?1 AND entry = ?3)",
            ((entry.id, entry.kind, msgspec.msgpack.encode(entry)) for entry in entries),
        )

    def remove(self, ids: Iterable[str]) -> None:
        self.database.executemany(
            "REPLACE INTO entries (id) SELECT id FROM entries WHERE id = ? AND entry NOT NULL",
            ((id,) for id in ids),
        )

    def touch(self, id: str) -> None:
        """Make the index read this entry again."""
        self.database.execute(
            "REPLACE INTO entries (id, kind, entry) SELECT id, kind, entry FROM entries WHERE id = ?", (id,)
        )

    def bequeath(self, id: str, heir: str) -> None:
        """Show a removed entry's comments on another, until `reclaim`."""
        self.database.execute("UPDATE heirs SET heir = ? WHERE heir = ?", (heir, id))
        self.database.execute("REPLACE INTO heirs VALUES (?, ?)", (id, heir))
        self.touch(heir)

    def reclaim(self, id: str) -> None:
        for (heir,) in self.database.execute(
            "DELETE FROM heirs WHERE id = ? RETURNING heir", (id,)
        ).fetchall():
            self.touch(heir)

    def bequeathed_to(self, heirs: Sequence[str]) -> dict[str, str]:
        """Removed entries, each with its heir among these."""
        marks = ", ".join("?" * len(heirs))
        return dict(self.database.execute(f"SELECT id, heir FROM heirs WHERE heir IN ({marks})", heirs))

    def get(self, id: str) -> Entry | None:
        row = self.database.execute("SELECT entry FROM entries WHERE id = ?", (id,)).fetchone()
        return _decode(row[0]) if row and row[0] else None

    def ids(self, kind: Kind) -> list[str]:
        return [id for (id,) in self.database.execute("SELECT id FROM entries WHERE kind = ?", (kind,))]

    def position(self) -> Position:
        [row] = self.database.execute(
            "SELECT name, (SELECT coalesce(max(change), 0) FROM entries) FROM origin"
        )
        return Position(*row)

    def count_changes(self, after: int, limit: int) -> int:
        """Removals aside."""
        query = "SELECT count(*) FROM (SELECT 1 FROM entries WHERE change > ? AND kind NOT NULL LIMIT ?)"
        [(count,)] = self.database.execute(query, (after, limit))
        return int(count)

    def changes(self, after: int, limit: int) -> list[Change]:
        """Each id's latest change, oldest first."""
        rows = self.database.execute(
            "SELECT change, id, entry FROM entries WHERE change > ? ORDER BY change LIMIT ?", (after, limit)
        )
        return [Change(number, id, entry and _decode(entry)) for number, id, entry in rows]


@contextmanager
def open_database(path: Path, format: int, schema: str) -> Iterator[sqlite3.Connection]:
    """`schema` runs if the file is new or of an older format, and must set `user_version`."""
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)) as database:
        [(found,)] = database.execute("PRAGMA user_version")
        require_known(path, found, format)
        if found < format:
            database.executescript(schema)
        yield database


@contextmanager
def open_entries(project: Project) -> Iterator[Entries]:
    with open_database(project.state.folder("marketplace") / "entries.db", FORMAT, _SCHEMA) as database:
        yield Entries(database)
