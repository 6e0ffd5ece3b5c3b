"""What the compiler asks of a project: the columns of its tables, and the types of SQL expressions."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.lake.deletions import REMOVED, mending_mark
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.query.sql import listed, name, text
from reservoir.views import provider_of
from reservoir.words import ModelError, Word
from reservoir_datavault.sources import SourceTable


@dataclass(frozen=True)
class Origin:
    table: SourceTable
    positioned: bool  # `load` or a topic writes it, so each row has a position for good
    vault: bool


class Catalog:
    def __init__(self, project: Project, database: duckdb.DuckDBPyConnection) -> None:
        self._project, self._database = project, database
        self._relations = Relations(project, database, committed=False, prune=False)
        self._types: dict[str, str] = {}  # macros ask about the same formulas again and again

    def origin(self, table: Word) -> Origin:
        with _at(table):
            types = self._columns(f"SELECT * FROM {name(table)}")
            reading = self._relations.reading(table)
        facts = reading.head.facts if reading and reading.head else None
        topic = bool(facts.topic if facts else reading)
        found = SourceTable(table, types, reading.columns if reading else (), None, topic)
        vault = not reading and bool(provider_of(self._project, table))
        return Origin(found, topic or (facts is not None and facts.writer == "load"), vault)

    def writer(self, table: str) -> str | None:
        head = self._project.lake.table(table).snapshot()
        return head.facts.writer if head else None

    def deleted(self, table: str) -> int | None:
        """How many rows were deleted or purged from a flow's table, if any were."""
        return mending_mark(self._project.lake.table(table).snapshot(), REMOVED)

    def stored(self, table: Word) -> dict[str, str] | None:
        """The types of a table's own columns. None if there is no such table yet."""
        if not (self.writer(table) and self._relations.reading(table)):
            return None
        found = self.columns(f"SELECT * FROM {name(table)}", table)
        return {label: kind for label, kind in found.items() if label not in SYSTEM_NAMES}

    def values(self, table: str, column: str) -> set[object]:
        """The different values in a column of a table that `stored` has found."""
        return {
            value
            for (value,) in self._database.sql(
                f"SELECT DISTINCT {name(column)} FROM {name(table)}"
            ).fetchall()
        }

    def columns(self, select: str, at: Word) -> dict[str, str]:
        with _at(at):
            return {label: str(kind) for label, kind in self._columns(select).items()}

    def type_of(self, sql: str, types: Mapping[str, str], at: Word) -> str:
        """It is also run, on nulls, which shows whether its constants fit."""
        if (select := f"SELECT {sql} AS value FROM {_nulls(types)}") not in self._types:
            with _at(at, f"`{at}` cannot be worked out. "):
                relation = self._database.sql(select)
                relation.aggregate("count(value)").fetchall()
                self._types[select] = str(relation.types[0])
        return self._types[select]

    def is_aggregate(self, sql: str, types: Mapping[str, str]) -> bool:
        """Only an aggregate makes a row out of none."""
        return bool(
            self._database.execute(
                f"SELECT 1 FROM (SELECT {sql} FROM {_nulls(types)} WHERE false)"
            ).fetchall()
        )

    def parse(self, select: str) -> dict[str, Any]:
        [(parsed,)] = self._database.execute(f"SELECT json_serialize_sql({text(select)})").fetchall()
        return dict(json.loads(parsed))

    def _columns(self, select: str) -> dict[str, DuckDBPyType]:
        self._relations.override_built_ins(select)
        relation = self._relations.binding(lambda: self._database.sql(select))
        return dict(zip(relation.columns, relation.types, strict=True))


@contextmanager
def open_catalog(project: Project) -> Iterator[Catalog]:
    with connect(project, OWNER) as database:
        yield Catalog(project, database)


def _nulls(types: Mapping[str, str]) -> str:
    return (
        f"(SELECT {listed(f'CAST(NULL AS {kind}) AS {name(label)}' for label, kind in types.items()) or 1})"
    )


@contextmanager
def _at(word: Word, opening: str = "") -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except ReservoirError as error:
        raise ModelError(word, str(error)) from None
    except duckdb.Error as error:
        raise ModelError(word, opening + str(error).splitlines()[0].partition("Error: ")[2]) from None
