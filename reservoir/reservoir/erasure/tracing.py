"""Finds the rows to purge in every version of their table, and the values that only they have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.erasure.table_files import Files, Mask, parts
from reservoir.erasure.traces import MOST_SEARCHED, Traces, among, leaves, texts
from reservoir.lake.columns import KEY_FIELDS, Columns, find
from reservoir.lake.rows import POSITION
from reservoir.query.derived import is_change_capture
from reservoir.query.sql import listed, name
from reservoir.query.time_travel import without_at
from reservoir.query.trees import nodes, parsed
from reservoir.upkeep.deleting import DOOMED, Survey
from reservoir.upkeep.removal import ranges_of

MOST_VALUES = 100_000  # of one column
SHORTEST_TEXT = 4
Values = dict[str, set[str]]  # by a field's name in lower case


def trace(found: Survey, where: str) -> tuple[Traces, int]:
    """Also returns how many of the rows are only in earlier versions. It reads all of every version."""
    database, reading = found.relations.database, found.reading
    files = Files.of(found.relations.project.lake.table(reading.name)) if reading.head else None
    every = f"SELECT {listed(POSITION)} FROM {DOOMED}"
    if files and files.old:
        old = pa.table({"path": list(files.old), "size_bytes": list(files.old.values())})
        rows = f"({found.relations.rows(reading, old)}) AS {name(reading.name)}"
        select = without_at(database, f"SELECT {listed(POSITION)} FROM {rows} WHERE (\n{where}\n)")
        database.execute(f'CREATE TABLE "once doomed" AS ({select}) EXCEPT {every}')
        every += ' UNION ALL FROM "once doomed"'
    traces = Traces(set(database.sql(ranges_of(database, every)).fetchall()))
    [(earlier,)] = database.sql(
        f"SELECT count(*) - (SELECT count(*) FROM {DOOMED}) FROM ({every})"
    ).fetchall()
    table = _Versions(files, reading.tail, reading.columns)
    _trace_keys(table, traces)
    _trace_values(table, traces, _named(database, where), reading.name)
    return traces, earlier


@dataclass(frozen=True)
class _Versions:
    files: Files | None
    tail: tuple[pa.RecordBatch, ...]
    columns: Columns

    def rows(self, traces: Traces, *, doomed: bool, columns: list[str] | None = None) -> Iterator[pa.Table]:
        positions = traces.positions()
        for rows in self._parts(traces, doomed, columns):
            if len(chosen := rows.filter(positions.hold(rows) == doomed)):
                yield chosen

    def _parts(self, traces: Traces, doomed: bool, columns: list[str] | None) -> Iterator[pa.Table]:
        yield from (pa.table(batch) for batch in self.tail)
        if files := self.files:
            hold = traces.positions().hold
            for path in (*files.live, *files.old):
                if not doomed or any(hold(rows).any() for rows in parts(files.head, path, [*POSITION])):
                    yield from parts(files.head, path, columns)


def _trace_keys(table: _Versions, traces: Traces) -> None:
    """A key's deletion markers go with its last row: no condition on values finds them, but they hold the key."""
    if table.files and not table.files.head.facts.topic:
        return
    captures = is_change_capture(table.columns)
    wanted = [*POSITION, "_key", "_deleted", *["op"] * captures]
    found = (rows["_key"].drop_null().unique() for rows in table.rows(traces, doomed=True, columns=wanted))
    keys = pa.chunked_array(list(found), pa.binary()).unique()
    markers = []
    for rows in table.rows(traces, doomed=False, columns=wanted) if len(keys) else ():
        ours = rows.filter(among(rows["_key"], keys))
        marks = _is_marker(ours, captures)
        traces.shared_keys.update(ours["_key"].filter(~marks).unique().to_pylist())
        markers += ours.filter(marks).select([*POSITION, "_key"]).to_pylist()
    traces.record_keys = set(keys.to_pylist()) - traces.shared_keys
    for epoch, partition, offset, key in (marker.values() for marker in markers):
        if key in traces.record_keys:
            traces.ranges.add((epoch, partition, offset, offset + 1))


def _is_marker(rows: pa.Table, captures: bool) -> Mask:
    marks = np.asarray(rows["_deleted"].fill_null(False), bool)
    return marks | among(rows["op"], texts({"d"})) if captures and "op" in rows.column_names else marks


def _trace_values(table: _Versions, traces: Traces, named: Values, title: str) -> None:
    stored = {column: label for column, label in _labels(table.columns) if label in named}
    key_fields = {column for key in find(table.columns, KEY_FIELDS) for column, _ in _labels(key.type.fields)}
    values: Values = defaultdict(set, {column: set(named[label]) for column, label in stored.items()})
    words = {value for each in values.values() for value in each if not value.isdigit()}
    spelt = (key.decode(errors="replace") for key in traces.record_keys)
    words |= (
        plain_keys := {key for key in spelt if key.isascii() and key.isprintable() and not key.isdigit()}
    )
    for rows in table.rows(traces, doomed=True):
        for column, found, _ in leaves(rows):
            is_text = pa.types.is_string(found.type)
            if len(values[column]) >= MOST_VALUES:
                traces.warnings.add(
                    f"Copies outside {title} were sought by {MOST_VALUES:,} values a column at most."
                )
            elif is_text or column in stored or column in key_fields:
                values[column].update(new := found.drop_null().unique().cast(pa.string()).to_pylist())
                words.update(new if is_text else ())
    shared, variety = _in_others(
        table.rows(traces, doomed=False), values | {"_key": plain_keys}, stored.keys()
    )
    anywhere = {value.lower() for each in shared.values() for value in each}
    # Of `country = 'IS' AND id = 7`, only the id tells people apart.
    telling = {column for column in stored if 2 * variety[column] >= max(variety.values(), default=0)}
    for column in telling | key_fields:
        own = values[column] - shared[column] - {""}
        traces.keys |= dict.fromkeys({column, stored.get(column, column)}, own) if own else {}
    traces.texts = {word for word in words if len(word) >= SHORTEST_TEXT and word.lower() not in anywhere}
    keys = plain_keys.union(*traces.keys.values())
    traces.identifiers = {word for word in traces.texts if word in keys or "@" in word}
    for column in telling:
        if any(value.lower() in anywhere and len(value) >= SHORTEST_TEXT for value in named[stored[column]]):
            traces.warnings.add(
                f"Other rows of {title} hold a value that the condition compares `{stored[column]}` with. "
                "They stay, and so do their copies."
            )
    if len(traces.texts) > MOST_SEARCHED:
        traces.warnings.add(f"Logs and rejects were searched for only {MOST_SEARCHED:,} of the rows' values.")


def _in_others(
    others: Iterable[pa.Table], values: Values, counted: Iterable[str]
) -> tuple[Values, Counter[str]]:
    """Those of the values that other rows have, by their column there, and roughly how varied some columns are."""
    shared: Values = defaultdict(set)
    variety, counted = Counter[str](), set(counted)
    every = texts({value for each in values.values() for value in each})
    lowered = pc.utf8_lower(every)
    for rows in others if len(every) else ():
        for column, found, _ in leaves(rows):
            if (is_text := pa.types.is_string(found.type)) or values.get(column):
                distinct = found.unique()
                held = among(pc.utf8_lower(distinct), lowered) if is_text else among(distinct, every)
                shared[column].update(distinct.filter(held).cast(pa.string()).to_pylist())
                variety[column] += len(distinct) * (column in counted)
    return shared, variety


def _labels(columns: Columns) -> Iterator[tuple[str, str]]:
    """The stored and the shown name of each text and whole number at any depth, in lower case."""
    for column in columns:
        if column.type.innermost.kind in ("string", "long"):
            yield column.name.lower(), column.label.lower()
        yield from _labels(column.type.innermost.fields)


def _named(database: duckdb.DuckDBPyConnection, where: str) -> Values:
    """The columns that a condition names, with the constants that it equates each to. Those may be in no row."""
    named: Values = defaultdict(set)
    tree = list(nodes(parsed(database, f"SELECT (\n{where}\n)")))
    negates = any(node.get("type") == "OPERATOR_NOT" for node in tree)
    for node in tree:
        if node.get("type") == "COLUMN_REF":
            named[node["column_names"][-1].lower()].update()
        elif node.get("type") in ("COMPARE_EQUAL", "COMPARE_IN") and not negates:
            sides = node.get("children") or [node["left"], node["right"]]
            constants = (side["literal"] for side in sides if side["class"] == "CONSTANT")
            for column in [
                side["column_names"][-1].lower() for side in sides if side["class"] == "COLUMN_REF"
            ][:1]:
                named[column].update(
                    each["text"] for each in constants if each["kind"] in ("STRING", "INTEGER")
                )
    return dict(named)
