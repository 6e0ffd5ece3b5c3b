"""What each kind of answer must say. Every function gives what was found, and what is right."""

import io
import sqlite3
from contextlib import closing
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.sweep.model import Check, Given
from reservoir_console.output import GRID_ROWS

Pair = tuple[object, object]
_ENDS = pa.schema({"id": pa.int64(), "note": pa.string()})  # the first column and the last


def from_json(text: str | bytes) -> pa.Table:
    return pa.Table.from_pylist(msgspec.json.decode(text), _ENDS)


def from_csv(text: str) -> pa.Table:
    return csv.read_csv(io.BytesIO(text.encode()), csv.ReadOptions(block_size=2**26))


def from_cursor(cursor: Any) -> pa.Table:
    ids, notes = zip(*((row[0], row[-1]) for row in cursor), strict=True)
    return pa.table([ids, notes], _ENDS)


def all_rows(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows)


def first_row(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows[:1])


def granted_rows(given: Given, found: pa.Table) -> Pair:
    return _same(found, given.rows.filter(pc.equal(pc.bit_wise_and(given.rows["id"], 1), 0)))


def grid(given: Given, text: str) -> Pair:
    """Of a query that ends in `note`, in order of `id`."""
    lines, notes = text.splitlines()[2:], given.rows["note"][:GRID_ROWS].to_pylist()
    return [note in line for line, note in zip(lines, notes, strict=True)].count(False), 0


def holds(table: str) -> Check:
    """That this table now has the input's rows."""

    def check(given: Given, _answer: Any) -> Pair:
        sql = f"SELECT id, note FROM {table.format_map(vars(given))}"
        return all_rows(given, given.project.sql(sql, committed=True))

    return check


def in_topic(given: Given, _answer: Any) -> Pair:
    return all_rows(given, given.project.sql(f"SELECT id, note FROM {given.table}"))


def in_database(given: Given, _answer: Any) -> Pair:
    with closing(sqlite3.connect(given.path)) as database:
        return all_rows(given, from_cursor(database.execute(f"SELECT id, note FROM {given.table}")))


def counts_rows(given: Given, report: Any) -> Pair:
    return (report["rows"], report.get("ok", True)), (len(given.rows), True)


def counts_members(given: Given, members: Any) -> Pair:
    """Of a crowd, among whatever else is listed."""
    unit = given.table.removesuffix("0")
    listed = str(members)
    return [number for number in range(given.size) if f"'{unit}{number}'" not in listed], []


def _same(found: pa.Table, expected: pa.Table) -> Pair:
    ends = [rows.select(_ENDS.names).cast(_ENDS).sort_by("id") for rows in (found, expected)]
    return (len(found), ends[0].equals(ends[1])), (len(expected), True)
