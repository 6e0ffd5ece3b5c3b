"""The source tables as one query or build sees them: all their rows, or those beyond a position."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from reservoir.catalog import view_files
from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.deletions import revision
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import table_settings
from reservoir.query import scans
from reservoir.query.positions import Position, added_files, advanced
from reservoir.query.reading import Reading
from reservoir.query.relations import Relations
from reservoir.query.showing import select_list
from reservoir.words import ModelError, Word
from reservoir_datavault.sources import SourceTable, meanings

T = TypeVar("T")
_REMEMBERED: dict[Hashable, Any] = {}
_MOST_REMEMBERED = 1024


def remembered(key: Hashable, compute: Callable[[], T]) -> T:
    """For what never changes. It serves the whole process."""
    try:
        value: T = _REMEMBERED[key]
    except KeyError:
        if len(_REMEMBERED) >= _MOST_REMEMBERED:
            _REMEMBERED.clear()
        value = _REMEMBERED[key] = compute()
    return value


def remembered_of(head: Snapshot, key: Hashable, compute: Callable[[], T]) -> T:
    """For a fact about one version of a table. It is forgotten once another version is asked about."""
    versions: dict[Hashable, dict[Hashable, T]] = remembered(head.folder.uri, dict)
    if (facts := versions.get(version := (head.table_id, head.version))) is None:
        versions.clear()
        facts = versions[version] = {}
    if key not in facts:
        facts[key] = compute()
    return facts[key]


@dataclass(frozen=True)
class News:
    """What a source has got since a position."""

    rows: str | None  # SQL; None if there is nothing
    count: int  # without the tail
    reached: Position  # once the stored ones are read


class Tables:
    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._all_rows: dict[str, str] = {}
        self._no_rows: dict[str, str] = {}
        self._sources: dict[str, SourceTable] = {}

    def reading(self, table: str) -> Reading:
        if reading := self._relations.reading(table):
            return reading
        project, word = self._relations.project, table if isinstance(table, Word) else Word(table)
        if table in view_files(project):
            raise ModelError(
                word, f"{table} is a view, whose rows have no positions. Name the table behind it."
            )
        hint = suggestion(table, project.lake.names()) or " `reservoir table list` shows the tables."
        raise ModelError(word, f"There is no table {table}.{hint}")

    def source(self, table: str) -> SourceTable:
        """The same object for as long as the table's columns and settings stay."""
        if table not in self._sources:
            self._sources[table] = self._source(table)
        return self._sources[table]

    def _source(self, table: str) -> SourceTable:
        reading = self.reading(table)
        facts = reading.head.facts if reading.head else None
        empty = self.no_rows(table)
        event_time = (facts or table_settings(self._relations.project.settings, table)).event_time

        known = (reading.columns, event_time, not facts or bool(facts.topic))

        def bound() -> SourceTable:
            relation = self._relations.database.sql(empty)
            return SourceTable(table, dict(zip(relation.columns, relation.types, strict=True)), *known)

        return remembered((table, empty, repr(known)), bound)

    def rows(self, table: str) -> str:
        if table not in self._all_rows:
            reading = self.reading(table)
            self._all_rows[table] = self._relations.rows(
                reading, reading.head.files if reading.head else None
            )
        return self._all_rows[table]

    def no_rows(self, table: str) -> str:
        if table not in self._no_rows:
            reading = self.reading(table)
            self._no_rows[table] = (
                f"SELECT {select_list(reading.shown)} FROM ({scans.no_rows(reading.columns)})"
            )
        return self._no_rows[table]

    def meaning(self, table: str, sql: str) -> str:
        """Text that changes if `sql` would find other values in the same rows, as after a change of schema."""
        reading = self.reading(table)
        return f"{reading.head and reading.head.table_id} {list(meanings(reading.columns, sql))}"

    def is_behind(self, positions: Mapping[str, Position]) -> bool:
        """Whether we see one of these tables as it was before that position."""
        heads = {table: reading.head for table in positions if (reading := self._relations.reading(table))}
        return any(head and head.version < positions[table].version for table, head in heads.items())

    def everything(self, table: str) -> News:
        if (news := self.since(table, Position(revision=revision(self.reading(table).head)))) is None:
            raise ReservoirError(
                f"The files of table {table} do not hold what its log says. Run `reservoir table verify {table}`."
            )
        return news

    def since(self, table: str, position: Position) -> News | None:
        """None if the rows up to `position` are no longer the same, as after a deletion or `load --replace`."""
        reading = self.reading(table)
        if (head := reading.head) is None or head.version < position.version:
            return None
        if revision(head) != position.revision:
            return None
        files, reached = remembered_of(head, position, lambda: self._advance(reading, head, position))
        if reached.rows != (pc.sum(head.files["num_records"]).as_py() or 0 if len(head.files) else 0):
            return None
        if not (count := reached.rows - position.rows) and not reading.tail:
            return News(None, 0, reached)
        rows = self._relations.rows(reading, files if count else None)
        return News(f"FROM ({rows}) WHERE {position.beyond}" if count else rows, count, reached)

    def _advance(self, reading: Reading, head: Snapshot, position: Position) -> tuple[pa.Table, Position]:
        """The files that may hold new rows, and the position after those."""
        files = added_files(self._relations.project.lake, head, position.version)
        if not len(files):
            return files, replace(position, version=head.version)
        rows = self._relations.rows(replace(reading, tail=()), files)
        reached = advanced(self._relations.database, position, rows, head.version)
        return files, replace(reached, revision=position.revision)
