"""The rows and columns that grants give of one table, and the SQL that yields just those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import duckdb
from duckdb.sqltypes import DuckDBPyType

from reservoir.jobs.sql_text import sql_type
from reservoir.query.sql import listed, name, text

MASK = "***"  # for text. Any other masked value is null


@dataclass(frozen=True)
class Permit:
    types: Mapping[str, str] | None = None  # the columns, as they were when granted; None: all, for ever
    condition: str | None = None
    masks: Collection[str] = ()
    unrestricted: bool = True

    def type_of(self, column: str, now: str) -> str | None:
        """The column's type without the nested fields that came after the grant. None if it is not given."""
        if self.types is None or self.types.get(column) == now:
            return now
        if column not in self.types:
            return None
        if "STRUCT(" not in now:
            return now
        kind = _narrowed(sql_type(now), sql_type(self.types[column]))
        return None if kind is None else str(kind)

    def is_plain(self, column: str, now: str) -> bool:
        return self.condition is None and column not in self.masks and self.type_of(column, now) == now


ALL = Permit()


@dataclass(frozen=True)
class Given:
    """A table as some permits show it. Each value comes from a permit that gives both its row and its column."""

    types: dict[str, str]
    values: dict[str, str]  # SQL for each column
    condition: str

    def select(self, source: str, columns: Sequence[str]) -> str:
        values = listed(f"{self.values[column]} AS {name(column)}" for column in columns) or "true"
        # Were the condition beside the select list, it could mean an alias there once its column is gone.
        return f"SELECT {values} FROM (FROM {source} WHERE {self.condition})"


def given(permits: Sequence[Permit], types: Mapping[str, str]) -> Given:
    shown, values = {}, {}
    for column, now in types.items():
        kinds = [(permit, kind) for permit in permits if (kind := permit.type_of(column, now))]
        if kinds:
            shown[column] = widest = max((kind for _, kind in kinds), key=len)
            values[column] = _value(column, now, widest, kinds, len(kinds) == len(permits))
    conditions = [permit.condition for permit in permits]
    return Given(shown, values, "true" if None in conditions else " OR ".join(map(str, conditions)))


def _value(column: str, now: str, shown: str, kinds: list[tuple[Permit, str]], by_all: bool) -> str:
    cases: list[tuple[str | None, str]] = []
    for permit, kind in sorted(kinds, key=lambda each: (column in each[0].masks, -len(each[1]))):
        if column in permit.masks:
            value = text(MASK) if shown == "VARCHAR" else f"CAST(NULL AS {shown})"
        else:
            value = name(column) if kind == now else f"CAST(CAST({name(column)} AS {kind}) AS {shown})"
        cases.append((permit.condition, value))
    if cases[0][0] is None or (by_all and len({value for _, value in cases}) == 1):
        return cases[0][1]
    return f"CASE {' '.join(f'WHEN {condition or True} THEN {value}' for condition, value in cases)} END"


def _narrowed(now: DuckDBPyType, then: DuckDBPyType) -> DuckDBPyType | None:
    if "STRUCT(" not in str(now):
        return now
    if now.id != then.id or now.id not in ("struct", "list", "map"):
        return None
    earlier = _children(then)
    kept = {
        label: kind
        for label, child in _children(now).items()
        if label in earlier and (kind := _narrowed(child, earlier[label])) is not None
    }
    if now.id == "struct":
        return duckdb.struct_type(kept) if kept else None
    if len(kept) < len(earlier):
        return None
    return duckdb.list_type(*kept.values()) if now.id == "list" else duckdb.map_type(*kept.values())


def _children(kind: DuckDBPyType) -> dict[str, DuckDBPyType]:
    return {label: child for label, child in kind.children if isinstance(child, DuckDBPyType)}
