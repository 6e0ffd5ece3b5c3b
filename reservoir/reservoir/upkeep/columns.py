"""A table's columns as queries show them, and the schema changes that made them so."""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from reservoir.lake.columns import SYSTEM_NAMES, Column, Columns
from reservoir.lake.snapshot import Snapshot
from reservoir.query.reading import Reading
from reservoir.query.scans import no_rows
from reservoir.query.showing import select_list, show


@dataclass(frozen=True)
class ShownColumn:
    name: str
    type: str
    former_names: list[str]


def shown_columns(head: Snapshot) -> list[ShownColumn]:
    """Without the system columns, which every table has."""
    columns = head.facts.columns
    former = {label: _former_names(group) for label, group in _groups(columns).items()}
    with duckdb.connect() as database:
        shown = select_list(Reading.of_files(head.name, head).shown)
        empty = database.sql(f"SELECT {shown} FROM ({no_rows(columns)})")
        return [
            ShownColumn(name, str(kind), former.get(name, []))
            for name, kind in zip(empty.columns, empty.types, strict=True)
            if name not in SYSTEM_NAMES
        ]


def schema_changes(columns: Columns, parent: str = "") -> Iterator[str]:
    """A sentence for each rename and each change of type, at any depth."""
    for label, group in _groups(columns).items():
        if former := _former_names(group):
            yield f"`{parent}{label}` was renamed from {', '.join(f'`{name}`' for name in former)}."
        typed = [column for column in group if column.type.innermost.kind != "null"]
        if len(typed) > 1:
            yield _type_change(parent, label, typed)
        for column in group:
            yield from schema_changes(column.type.innermost.fields, f"{parent}{label}.")


def _groups(columns: Columns) -> dict[str, list[Column]]:
    groups: dict[str, list[Column]] = {}
    for column in columns:
        groups.setdefault(column.label, []).append(column)
    return groups


def _former_names(group: list[Column]) -> list[str]:
    """An alias that no schema ever wrote is not a former name."""
    written = (name for column in group for name, ids in column.written.items() if ids)
    return [name for name in dict.fromkeys(written) if name != group[0].label]


def _type_change(parent: str, label: str, siblings: list[Column]) -> str:
    story = f"`{parent}{label}` came as {', then as '.join(map(_origin, siblings))}."
    shown = show(tuple(siblings), lambda column: True)
    if len(shown) == 1:
        return f"{story} Queries show the wider type; where that could round a long, `{label}__long` has it."
    places = " and ".join(f"`{parent}{column.name}`" for column in shown)
    return f"{story} These types are incompatible, so each keeps a column, and no value is lost: {places}."


def _origin(column: Column) -> str:
    ids = sorted(schema_id for schema_id in column.schema_ids if schema_id >= 0)
    return column.type.title + (f" (schema {', '.join(map(str, ids))})" if ids else "")
