"""Where the catalogue keeps what it has read, so that it reads nothing twice."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import msgspec

from reservoir.project import Project
from reservoir_imp.catalogue.model import Found, Listed, SchemaVersion
from reservoir_imp.entries import Entries, open_entries

T = TypeVar("T")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS catalogue (shelf TEXT, name TEXT, stamp TEXT, value BLOB, PRIMARY KEY (shelf, name))
"""


class Topic(msgspec.Struct, frozen=True):
    """A topic, as the registry described it."""

    name: str
    announced: Listed | None = None  # the table that its newest schema would give
    description: str = ""
    docs: dict[str, str] = {}  # by the path of a field
    versions: tuple[SchemaVersion, ...] = ()


class JobFile(msgspec.Struct, frozen=True):
    job: str
    descriptions: dict[str, str] = {}  # by table
    reads: tuple[str, ...] = ()  # the tables and views that its steps name


class Shelf(Generic[T]):
    """Values by name. Each has a stamp, which tells what it was read from."""

    def __init__(self, entries: Entries, label: str, kind: type[T]) -> None:
        self._database, self._label = entries.database, label
        self._decode = msgspec.msgpack.Decoder(kind).decode

    def stamps(self) -> dict[str, str]:
        return dict(
            self._database.execute("SELECT name, stamp FROM catalogue WHERE shelf = ?", [self._label])
        )

    def outdated(self, stamps: dict[str, str]) -> list[str]:
        stored = self.stamps()
        return [name for name, stamp in stamps.items() if stored.get(name) != stamp]

    def all(self) -> dict[str, T]:
        """In order of name."""
        select = "SELECT name, value FROM catalogue WHERE shelf = ? ORDER BY name"
        return {name: self._decode(value) for name, value in self._database.execute(select, [self._label])}

    def get(self, name: str) -> T | None:
        select = "SELECT value FROM catalogue WHERE shelf = ? AND name = ?"
        row = self._database.execute(select, [self._label, name]).fetchone()
        return self._decode(row[0]) if row else None

    def put(self, name: str, value: T, stamp: str = "") -> None:
        row = [self._label, name, stamp, msgspec.msgpack.encode(value)]
        self._database.execute("REPLACE INTO catalogue VALUES (?, ?, ?, ?)", row)

    def remove(self, names: Iterable[str]) -> None:
        rows = [(self._label, name) for name in names]
        self._database.executemany("DELETE FROM catalogue WHERE shelf = ? AND name = ?", rows)


class Shelves:
    def __init__(self, entries: Entries) -> None:
        entries.database.execute(_SCHEMA)
        self.entries = entries
        self.tables = Shelf(entries, "table", Found)
        self.provided = Shelf(entries, "provided", Listed)
        self.views = Shelf(entries, "view", Found)
        self.topics = Shelf(entries, "topic", Topic)
        self.jobs = Shelf(entries, "job", JobFile)
        self.listed = Shelf(entries, "listed", Listed)  # what all of the above come to
        self.profiled = Shelf(entries, "profiled", str)  # only the stamps matter
        self.profiled_at = Shelf(entries, "profiled at", tuple[float, int])  # when, and with how many rows
        self.notes = Shelf(entries, "note", str)

    def update(self, shelf: Shelf[T], fresh: dict[str, T], stamps: dict[str, str]) -> None:
        """Store the fresh values, and drop all that have no stamp, in one transaction."""
        gone = shelf.stamps().keys() - stamps.keys()
        if fresh or gone:
            with self.entries.writing():
                shelf.remove(gone)
                for name, value in fresh.items():
                    shelf.put(name, value, stamps[name])


@contextmanager
def open_shelves(project: Project) -> Iterator[Shelves]:
    with open_entries(project) as entries:
        yield Shelves(entries)
