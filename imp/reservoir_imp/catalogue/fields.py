"""The columns that a query shows."""

from collections.abc import Iterator
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType
from msgspec.structs import replace

from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.query.reading import Reading
from reservoir.query.scans import no_rows
from reservoir.query.showing import own_rows, select_list
from reservoir_imp.catalogue.model import Field, Listed


def shown_rows(
    database: duckdb.DuckDBPyConnection, reading: Reading, rows: str = ""
) -> duckdb.DuckDBPyRelation:
    """Stored `rows`, or none, as the table's name shows them."""
    shown = f"SELECT {select_list(reading.shown)} FROM ({rows or no_rows(reading.columns)})"
    return database.sql(own_rows(reading.shown, shown))


def own_columns(relation: duckdb.DuckDBPyRelation) -> dict[str, DuckDBPyType]:
    """Without the system's columns, where they all stand."""
    columns = dict(zip(relation.columns, relation.types, strict=True))
    system = SYSTEM_NAMES if columns.keys() >= set(SYSTEM_NAMES) else ()
    return {name: kind for name, kind in columns.items() if name not in system}


def with_fields(listed: Listed, relation: duckdb.DuckDBPyRelation) -> Listed:
    columns = own_columns(relation)
    return replace(
        listed,
        columns=tuple(Field(name, str(kind)) for name, kind in columns.items()),
        nested=tuple(field for name, kind in columns.items() for field in _inside(name, kind)),
    )


def _inside(path: str, kind: Any) -> Iterator[Field]:
    if kind.id == "struct":
        for name, child in kind.children:
            yield Field(f"{path}.{name}", "STRUCT" if child.id == "struct" else str(child))
            yield from _inside(f"{path}.{name}", child)
    elif kind.id in ("list", "map"):
        yield from _inside(path, kind.children[-1][1])
