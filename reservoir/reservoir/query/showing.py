"""SQL that shows stored columns as users know them: newest names, real types, and Avro's defaults."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from reservoir.lake.columns import KEY_FIELDS, SYSTEM_NAMES, Column, Columns, Type, distinct
from reservoir.lake.types import PLACEHOLDER
from reservoir.query.sql import listed, name, text

SYSTEM_TYPES = dict(
    zip(
        SYSTEM_NAMES,
        [
            *["BIGINT"] * 3,
            "TIMESTAMPTZ",
            "BLOB",
            'STRUCT("key" VARCHAR, "value" BLOB)[]',
            "BIGINT",
            "BOOLEAN",
        ],
        strict=False,
    )
)
_STORED = {
    "null": "BOOLEAN",
    "boolean": "BOOLEAN",
    "double": "DOUBLE",
    "string": "VARCHAR",
    "binary": "BLOB",
    "date": "DATE",
    "timestamp": "TIMESTAMPTZ",
    "local_timestamp": "TIMESTAMPTZ",
}
_SHOWN = {
    "null": "NULL",
    "local_timestamp": "{}::TIMESTAMP",
    "timestamp_ns": "make_timestamp_ns({})::TIMESTAMPTZ_NS",
    "local_timestamp_ns": "make_timestamp_ns({})",
    "time": "(TIME '00:00' + to_microseconds({}))",
    "time_ns": "make_timestamp_ns({})::TIME_NS",
    "duration": "to_microseconds({})",
}


@dataclass(frozen=True)
class Shown:
    name: str
    expression: str
    source: Column | None  # the one column whose stored values these are, if so


def stored_sql_type(kind: Type) -> str:
    if kind.key and kind.item:
        return f"MAP({stored_sql_type(kind.key)}, {stored_sql_type(kind.item)})"
    if kind.item:
        return f"{stored_sql_type(kind.item)}[]"
    if kind.kind == "struct":
        return (
            f"STRUCT({listed(f'{name(field.name)} {stored_sql_type(field.type)}' for field in kind.fields)})"
        )
    return (
        f"DECIMAL({kind.precision}, {kind.scale})"
        if kind.kind == "decimal"
        else _STORED.get(kind.kind, "BIGINT")
    )


def show(columns: Columns, fits_double: Callable[[Column], bool]) -> list[Shown]:
    """A table's own columns. `fits_double` says whether doubles hold all of a long column's values exactly."""
    if columns and columns[0].sql:
        return [_of_job(column) for column in columns]
    return list(_level(columns, "", 0, set(SYSTEM_NAMES), fits_double))


def as_given(column: Column) -> str:
    """A column of a job, in the type that its step gave."""
    stored = name(column.name)
    if column.type.kind == "local_timestamp":  # a cast would look up the zone for each row
        stored = (
            f"CASE WHEN isinf({stored}) THEN {stored}::TIMESTAMP ELSE make_timestamp(epoch_us({stored})) END"
        )
    return f"CAST({stored} AS {column.sql})"


def _of_job(column: Column) -> Shown:
    called = column.name if column.label.lower() in SYSTEM_NAMES else column.label
    return Shown(called, as_given(column), column)


def own_rows(shown: list[Shown], rows: str) -> str:
    """A job's table shows just the columns that its step gave, without the system's."""
    given = [
        f"{name(each.name)} AS {name(each.source.label)}" for each in shown if each.source and each.source.sql
    ]
    return f"SELECT {listed(given)} FROM ({rows})" if given else rows


def _level(
    columns: Columns, parent: str, depth: int, taken: set[str], fits_double: Callable[[Column], bool]
) -> Iterator[Shown]:
    groups: dict[str, list[Column]] = {}
    for column in columns:
        if (column.label, column.type.kind) != (PLACEHOLDER, "null") or len(columns) == 1:
            groups.setdefault(column.label, []).append(column)
    schemas = {schema for column in columns for schema in column.schema_ids if schema >= 0}
    for label, group in groups.items():
        absent = schemas.difference(*(column.schema_ids for column in group))
        title = label.replace("\0", "_") or "_"
        title += "__field" if not parent and title.lower() in SYSTEM_NAMES else ""
        for number, members in enumerate(_clusters(group, fits_double)):
            called = distinct(f"{title}__{members[0].type.title}" if number else title, taken)
            taken.add(called.lower())
            sources = [(_or_default(parent, column, absent), column.type) for column in members]
            sources += [
                (f"({_or_default(parent, union, absent)}).{name(branch.name)}", branch.type)
                for union, branch in _branches(group, members[0].type)
            ]
            parts = [_value(stored, kind, depth) for stored, kind in sources]
            plain = len(parts) == 1 and not (absent and members[0].default is not None)
            expression = parts[0] if len(parts) == 1 else f"coalesce({listed(parts)})"
            yield Shown(called, expression, members[0] if plain else None)


def _clusters(group: list[Column], fits_double: Callable[[Column], bool]) -> list[list[Column]]:
    """Siblings that are shown as one column, widest first. Longs that this would round are shown alone too."""
    if len(group) == 1:
        return [group]
    clusters, rounded = [], []
    for column in group:
        if not any(_widens(column.type, other.type) for other in group):
            clusters.append([column, *(other for other in group if _widens(other.type, column.type))])
        elif column.type.innermost.kind == "long" and not fits_double(column):
            rounded.append([column])
    return sorted(clusters, key=lambda members: _age(members, group)) + rounded


def _age(members: list[Column], group: list[Column]) -> int:
    """The plain name stays with the field's first real type, also once that has widened."""
    typed = (column for column in members if column.type.kind != "null")
    return min(map(group.index, typed), default=0)


def _branches(group: list[Column], kind: Type) -> Iterator[tuple[Column, Column]]:
    """Where a field that became a union still holds values of type `kind`: the union, and its branch.

    Records are left out, since nothing says which branch is the record that the field used to be.
    """
    for union in group if kind.innermost.kind != "struct" else []:
        for branch in union.type.fields if union.type.union else ():
            if branch.type.title == kind.title or _widens(branch.type, kind):
                yield union, branch


def _widens(narrow: Type, wide: Type) -> bool:
    if narrow.item and wide.item:
        return narrow.key == wide.key and _widens(narrow.item, wide.item)
    return (narrow.kind == "null" and wide.kind != "null") or (narrow.kind, wide.kind) == ("long", "double")


def _or_default(parent: str, column: Column, absent: set[int]) -> str:
    stored = parent + name(column.name)
    if not absent or column.default is None:
        return stored
    default = f"CAST({_literal(column.default, column.type)} AS {stored_sql_type(column.type)})"
    return f"(CASE WHEN _schema_id IN ({listed(map(str, sorted(absent)))}) THEN {default} ELSE {stored} END)"


def _literal(value: Any, kind: Type) -> str:
    if value is None:
        return "NULL"
    if kind.kind == "struct":
        given = {field.label for field in kind.fields if field.name in value}
        fields = []
        for field in kind.fields:
            inner = value.get(field.name) if field.label in given else field.default
            fields.append(f"{name(field.name)} := {_literal(inner, field.type)}")
        return f"struct_pack({listed(fields)})"
    if kind.key and kind.item:
        pairs = (f"{_literal(key, kind.key)}: {_literal(item, kind.item)}" for key, item in value)
        return f"MAP {{{listed(pairs)}}}"
    if kind.item:
        return f"[{listed(_literal(item, kind.item) for item in value)}]"
    return f"from_hex({text(value)})" if kind.kind == "binary" else text(value)


def _value(stored: str, kind: Type, depth: int) -> str:
    """The stored expression itself, wherever it needs no change: filters then reach the files."""
    if kind.kind == "struct":
        parent = f"({stored})."
        fields = list(_level(kind.fields, parent, depth, set(), lambda column: False))
        if [(field.name, field.expression) for field in fields] == [
            (column.name, parent + name(column.name)) for column in kind.fields
        ]:
            return stored
        packed = listed(f"{name(field.name)} := {field.expression}" for field in fields)
        return f"(CASE WHEN {stored} IS NOT NULL THEN struct_pack({packed}) END)"
    if not kind.item:
        return _SHOWN.get(kind.kind, "{}").format(stored)
    each = f"_item_{depth}"
    if not kind.key:
        item = _value(each, kind.item, depth + 1)
        return stored if item == each else f"list_transform({stored}, lambda {each}: {item})"
    key, item = _value(f"{each}.key", kind.key, depth + 1), _value(f"{each}.value", kind.item, depth + 1)
    if (key, item) == (f"{each}.key", f"{each}.value"):
        return stored
    pairs = (
        f"list_transform(map_entries({stored}), lambda {each}: struct_pack(key := {key}, value := {item}))"
    )
    return f"map_from_entries({pairs})"


def select_list(shown: list[Shown]) -> str:
    ordered = sorted(shown, key=lambda column: column.name == KEY_FIELDS)
    return listed([*(f"{column.expression} AS {name(column.name)}" for column in ordered), *SYSTEM_NAMES])
