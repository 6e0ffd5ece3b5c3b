"""What each kind of answer must say. Every function gives what was found, and what is right."""

import io
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.sweep.model import Check, Given
from reservoir_console.output import GRID_ROWS

Pair = tuple[object, object]


def from_json(text: str | bytes) -> pa.Table:
    return pa.Table.from_pylist(msgspec.json.decode(text))


def from_csv(text: str) -> pa.Table:
    return csv.read_csv(io.BytesIO(text.encode()), csv.ReadOptions(block_size=2**26))


def from_cursor(cursor: Any) -> pa.Table:
    return pa.table(list(zip(*cursor.fetchall(), strict=True)), [column[0] for column in cursor.description])


def all_rows(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows)


def first_row(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows[:1].select(["id", "note"]))


def granted_rows(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows.filter(pc.equal(pc.bit_wise_and(given.rows["id"], 1), 0)))


def grid(given: Given, text: str) -> Pair:
    """Of a query that ends in `note`, in order of `id`."""
    lines, notes = text.splitlines()[2:], given.rows["note"][:GRID_ROWS].to_pylist()
    return [note in line for line, note in zip(lines, notes, strict=True)].count(False), 0


def holds(table: str, without: Sequence[str] = (), rows: int | None = None) -> Check:
    """That this table now has the input's rows, or just the first `rows`."""

    def check(given: Given, _answer: Any) -> Pair:
        found = given.project.sql(f"FROM {table.format_map(vars(given))}", committed=True)
        return _same(found, given.rows[:rows].drop_columns(without))

    return check


def in_topic(given: Given, _answer: Any) -> Pair:
    return all_rows(given, given.project.sql(f"FROM {given.table}"))


def in_database(given: Given, _answer: Any) -> Pair:
    with closing(sqlite3.connect(given.path)) as database:
        found = from_cursor(database.execute(f"SELECT * FROM {given.table}"))
    for field in given.rows.schema:
        if pa.types.is_timestamp(field.type):  # SQLite gets them as text, in UTC and without an offset
            times = found[field.name].cast(pa.timestamp(field.type.unit))
            found = found.drop_columns(field.name).append_column(field.name, times)
    return all_rows(given, found)


def counts_rows(given: Given, report: Any) -> Pair:
    return (report["rows"], report.get("ok", True)), (len(given.rows), True)


def counts_members(given: Given, members: Any) -> Pair:
    """Of a crowd, among whatever else is listed."""
    unit = given.table.removesuffix("0")
    listed = str(members)
    return [number for number in range(given.size) if f"'{unit}{number}'" not in listed], []


def _same(found: pa.Table, expected: pa.Table) -> Pair:
    """The number of rows, and the columns that are missing or differ in any value."""
    found, present = found.sort_by("id"), set(found.column_names)
    wrong = [
        label
        for label, values in zip(expected.column_names, expected.columns, strict=True)
        if label not in present or not found[label].cast(values.type).equals(values)
    ]
    return (len(found), wrong), (len(expected), [])
