"""Finds the columns that a model names in a table, and says which of its rows are deletions."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from duckdb.sqltypes import VARCHAR, DuckDBPyType

from reservoir.errors import suggestion
from reservoir.lake.columns import Columns, find
from reservoir.lake.event_time import LAST_INSTANT
from reservoir.query.derived import is_change_capture
from reservoir.query.sql import listed, name, text
from reservoir.words import ModelError, Word
from reservoir_datavault.hash_sql import NESTED, Field, Value, children
from reservoir_datavault.model import Source

# The suffix of a column that holds a field's values of another type. See "Schema change" in docs/tables.md.
_SIBLING = (
    r"__(boolean|long|double|string|binary|date|(local_)?timestamp(_ns)?|decimal_\d+|union|struct|array_\w+)"
)
# Milliseconds. Debezium writes finer units as plain numbers too, and those would lie beyond the year 9999.
_COUNTED = (
    f"TRY(make_timestamptz(CASE WHEN abs({{0}}) <= {LAST_INSTANT // 1000} THEN CAST({{0}} * 1000 AS BIGINT) "
    f"WHEN abs({{0}}) <= {LAST_INSTANT} THEN CAST({{0}} AS BIGINT) ELSE CAST({{0}} AS BIGINT) // 1000 END))"
)
_AS_UTC = "CASE WHEN isinf({0}) THEN CAST({0} AS TIMESTAMPTZ) ELSE make_timestamptz(epoch_us({0})) END"
_INSTANTS = {
    "timestamp with time zone": "{0}",
    **dict.fromkeys(["timestamp", "date", "timestamp_ns", "timestamptz_ns"], _AS_UTC),
    "varchar": "TRY_CAST({0} AS TIMESTAMPTZ)",
    **dict.fromkeys(["bigint", "double"], _COUNTED),
}
_ARRIVAL = "coalesce(_timestamp, to_timestamp(0))"


@dataclass(frozen=True, eq=False)
class SourceTable:
    name: str
    types: Mapping[str, DuckDBPyType]  # of the columns that queries show
    columns: Columns  # as stored, which know their former names
    event_time: str | None
    has_keys: bool  # whether a topic writes it

    @cached_property
    def change_capture(self) -> bool:
        return is_change_capture(self.columns)

    def field(self, path: Word) -> Field:
        """In change capture, a field of `after` comes before one of the envelope."""
        if found := self._find(path):
            return found
        inside = children(self.types["after"]) if self.change_capture else {}
        known = [*inside, *(column for column in self.types if not column.startswith("_"))]
        hint = suggestion(path, _paths({**self.types, **inside})) or f" It has {', '.join(known[:40])}."
        raise ModelError(path, f"Table {self.name} has no column `{path}`.{hint}")

    def identifying(self, path: Word) -> Field:
        """A field that says which row is meant. A change-capture delete has it in `before`."""
        found = self.field(path)
        if not (self.change_capture and self._walk(f"after.{path.removeprefix('after.')}")):
            return found
        earlier = {value.type.id: value for value in self._walk(f"before.{path.removeprefix('after.')}")}
        return [
            Value(f"(CASE WHEN op = 'd' THEN {before.sql} ELSE {value.sql} END)", value.type)
            if (before := earlier.get(value.type.id))
            else value
            for value in found
        ]

    def key(self, path: Word) -> Field:
        found = self.identifying(path)
        for value in found:
            if value.type.id in ("double", *NESTED):
                remedy = (
                    "Store it as text or a whole number"
                    if value.type.id == "double"
                    else "Name a field in it"
                )
                raise ModelError(
                    path,
                    f"`{path}` of table {self.name} is a {value.type}, which cannot be in a key. {remedy}.",
                )
        return found

    def time(self, path: Word) -> list[str]:
        """SQL for a field as a time, for each of its types that can be one."""
        found = self.field(path)
        times = [_INSTANTS[value.type.id].format(value.sql) for value in found if value.type.id in _INSTANTS]
        if not times and not all(map(_never_set, found)):
            raise ModelError(
                path, f"`{path}` of table {self.name} holds no dates or times. Name a column that does."
            )
        return times

    def effective(self, path: Word | None) -> str:
        """A row with no such time goes by its `_timestamp`, or in change capture by the database's clock."""
        if path is None and self.event_time and self._find(self.event_time):
            path = Word(self.event_time)
        times = self.time(path) if path else []
        if self.change_capture and self._walk("source.ts_ms"):
            times += self.time(Word("source.ts_ms"))
        return f"coalesce({listed([*times, _ARRIVAL])})"

    def load_date(self, source: Source) -> str:
        return f"coalesce({listed([*(self.time(source.load_date) if source.load_date else []), _ARRIVAL])})"

    def record_source(self, source: Source) -> str:
        if source.record_source is None:
            return text(self.name)
        return f"coalesce(CAST({shown(self.field(source.record_source)).sql} AS VARCHAR), {text(self.name)})"

    def deletes(self, source: Source) -> str:
        """Whether a row is a deletion."""
        flag = self.field(source.deleted) if source.deleted else self._find("__deleted")
        signs = ["_deleted"] * self.has_keys + ["op IN ('d', 't')"] * self.change_capture
        signs += [f"TRY_CAST({value.sql} AS BOOLEAN)" for value in flag]
        return f"coalesce({' OR '.join(signs)}, false)" if signs else "false"

    def _find(self, path: str) -> Field:
        return (self.change_capture and self._walk(f"after.{path}")) or self._walk(path)

    def _walk(self, path: str) -> Field:
        return list(_values("", self.types, self.columns, path))


def shown(field: Field) -> Value:
    """A field as one column: text, if it has had several types."""
    kinds = {value.type.id: value for value in field}
    if len(field) == 1 or kinds.keys() == {"bigint", "double"}:  # the doubles include the longs
        return kinds.get("double", field[0])
    return Value(f"coalesce({listed(f'CAST({value.sql} AS VARCHAR)' for value in field)})", VARCHAR)


def meanings(columns: Columns, sql: str | None) -> Iterator[object]:
    """What decides the values of the columns that `sql` may read, or of all: their storage and their defaults.

    Fields that it does not name are left out, and so are columns that only ever held null. So most changes of
    schema change nothing here.
    """
    schemas = {schema for column in columns for schema in column.schema_ids}
    for column in columns:
        # A column is shown under its label, or under that with a suffix. `).` leads on to one of its fields.
        uses = re.findall(re.escape(name(column.label)[:-1]) + r'(?:__\w+)?"(\)\.)?', sql) if sql else [""]
        if uses and (column.type.kind != "null" or sql is None):
            yield column.name, column.label, column.type.title, column.default
            if column.default is not None:
                yield sorted(schemas.difference(*(one.schema_ids for one in find(columns, column.label))))
            yield list(meanings(column.type.innermost.fields, sql if all(uses) else None))


def _never_set(value: Value) -> bool:
    return value.type.id in ("null", "integer")


def _values(parent: str, types: Mapping[str, DuckDBPyType], columns: Columns, path: str) -> Iterator[Value]:
    """The values of a field, under its name or a former one. Exact longs come before their doubles."""
    if label := _label(types, columns, path):
        siblings = [
            one for one in types if one.startswith(label) and re.fullmatch(_SIBLING, one[len(label) :])
        ]
        for column in sorted([label, *siblings], key=lambda column: column != f"{label}__long"):
            sql, kind = parent + name(column), types[column]
            if column == f"{label}__union":
                yield from (Value(f"{sql}.{name(branch)}", of) for branch, of in children(kind).items())
            else:
                yield Value(sql, kind)
        return
    head, _, rest = path.partition(".")
    if rest and (label := _label(types, columns, head)) and types[label].id == "struct":
        inner = next((column.type.fields for column in find(columns, label) if column.type.fields), ())
        yield from _values(f"({parent}{name(label)}).", children(types[label]), inner, rest)


def _label(types: Mapping[str, DuckDBPyType], columns: Columns, wanted: str) -> str | None:
    if wanted in types:
        return str(wanted)
    candidates = [column.label for column in find(columns, wanted)]
    candidates += (label for label in types if label.lower() == wanted.lower())
    return next((str(label) for label in candidates if label in types), None)


def _paths(types: Mapping[str, DuckDBPyType]) -> Iterator[str]:
    for label, kind in types.items():
        yield label
        if kind.id == "struct":
            yield from (f"{label}.{path}" for path in _paths(children(kind)))
