"""Splits columns into the parts that are profiled, and says how SQL gives each as plain numbers."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec

from reservoir.query.sql import name as quoted
from reservoir.query.sql import text

LONGEST = 100  # characters of a text that are shown
Family = Literal["number", "boolean", "time", "decimal", "text", "bytes", "list", "struct"]
_WHOLE = ("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger")
_TIMES = ("date", "time", "time_ns", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns")
# The family of each type, and SQL for its values, their hashes and their measures. One that is no 8-byte
# number has a hash, so that no more of it than its beginning leaves DuckDB.
_READINGS: dict[str, tuple[Family, tuple[str, ...]]] = {
    **dict.fromkeys(_WHOLE, ("number", ("{0}::BIGINT",))),
    **dict.fromkeys(["float", "double"], ("number", ("{0}::DOUBLE",))),
    **dict.fromkeys([*_TIMES, "timestamp with time zone", "timestamptz_ns"], ("time", ("{0}",))),
    **dict.fromkeys(["decimal", "ubigint", "hugeint"], ("decimal", ("{0}", "hash({0})", "{0}::DOUBLE"))),
    "interval": ("number", ("epoch({0})",)),
    "boolean": ("boolean", ("{0}::BIGINT",)),
    "blob": ("bytes", (f"hex({{0}}[:{LONGEST // 2}])", "hash({0})", "octet_length({0})")),
    "list": ("list", ("len({0})",)),
    "array": ("list", ("len({0})",)),
    "map": ("list", ("cardinality({0})::BIGINT",)),
    "struct": ("struct", ("nullif({0} IS NULL, true)",)),
}
_TEXT = (f"left({{0}}::VARCHAR, {LONGEST})", "hash({0}::VARCHAR)", "length({0}::VARCHAR)")


class Part(msgspec.Struct, frozen=True):
    name: str
    column: str
    type: str
    family: Family
    select: tuple[str, ...]  # each gives lists, if the part lies in one
    in_list: bool


def parts_of(column: str, kind: Any) -> Iterator[Part]:
    """The column itself, then all that is inside it."""

    def walk(name: str, kind: Any, value: str, around: Callable[[str], str], depth: int) -> Iterator[Part]:
        family, readings = _READINGS.get(kind.id, ("text", _TEXT))
        select = tuple(around(reading.format(value)) for reading in readings)
        yield Part(name, column, "STRUCT" if family == "struct" else str(kind), family, select, depth > 0)
        if family == "struct":
            for number, (field, child) in enumerate(kind.children, 1):
                inner = f"struct_extract({value}, {text(field) if field else number})"
                yield from walk(f"{name}.{field or number}", child, inner, around, depth)
        elif family == "list":
            sides = {"{key}": "map_keys", "{value}": "map_values"} if kind.id == "map" else {"[]": ""}
            for (suffix, function), (_, child) in zip(sides.items(), kind.children, strict=False):
                item = quoted(f"item {depth}")
                inside = _for_each(around, f"{function}({value})", item)
                yield from walk(name + suffix, child, item, inside, depth + 1)

    return walk(column, kind, quoted(column), str, 0)


def _for_each(around: Callable[[str], str], items: str, item: str) -> Callable[[str], str]:
    return lambda reading: around(f"list_transform({items}, lambda {item}: {reading})")
