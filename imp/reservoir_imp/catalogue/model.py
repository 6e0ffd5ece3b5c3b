"""What the catalogue tells about a table or a view."""

from datetime import datetime
from typing import Literal

import msgspec


class Field(msgspec.Struct, frozen=True):
    name: str
    type: str
    description: str = ""


class Listed(msgspec.Struct, frozen=True, kw_only=True):
    """A name that SQL can read. A `topic` is one that no table stores yet."""

    name: str
    kind: Literal["table", "view", "topic"]
    writer: str  # such as `load`, `topic shop.orders`, `job nightly` or `views/late.sql`
    description: str = ""
    columns: tuple[Field, ...] = ()  # without the system's
    nested: tuple[Field, ...] = ()  # the fields inside them, such as `address.city`
    updated: datetime | None = None  # when stored rows last changed; of a view, those of any table behind it
    reads: tuple[str, ...] = ()  # the tables and views that a view names

    @property
    def types(self) -> dict[str, str]:
        return {field.name: field.type for field in self.columns}

    @property
    def topic(self) -> str | None:
        return self.writer.removeprefix("topic ") if self.writer.startswith("topic ") else None


class SchemaVersion(msgspec.Struct, frozen=True):
    version: int  # of the table, or of the registry's subject
    changes: tuple[str, ...]
    at: datetime | None = None  # a registry tells no time
    schema_id: int | None = None  # only a registry has one


class Found(msgspec.Struct, frozen=True, kw_only=True):
    """What reading one table or view gave."""

    listed: Listed | None = None  # None if it is not there yet
    problem: str | None = None  # why it cannot be read now. The rest is then from before
    table_id: str | None = None
    version: int = -1
    commit: str = ""  # the stamp of that version's file, in a local lake
    rows: int | None = None
    history: tuple[SchemaVersion, ...] = ()


def schema_changes(before: dict[str, str], after: dict[str, str]) -> tuple[str, ...]:
    """What became of the columns, which are given as types by name."""
    if not before:
        return (f"began with {len(after):,} column(s)",) if after else ()
    added = (f"added `{name}` ({kind})" for name, kind in after.items() if name not in before)
    removed = (f"removed `{name}`" for name in before if name not in after)
    retyped = (
        f"changed `{name}` from {before[name]} to {kind}"
        for name, kind in after.items()
        if before.get(name, kind) != kind
    )
    return (*added, *removed, *retyped)


Value = bool | int | float | str  # times and decimals are text


class Bin(msgspec.Struct, frozen=True):
    low: Value
    high: Value
    count: int


class Frequent(msgspec.Struct, frozen=True):
    value: Value
    count: int


class ColumnProfile(msgspec.Struct, frozen=True, kw_only=True):
    """Of a column, or of a part of one: a field `a.b`, the items `a[]`, or a map's `a{key}` and `a{value}`."""

    name: str
    column: str
    type: str
    count: int  # of values that are not null
    nulls: int
    distinct: int | None = None  # None for a struct, list or map
    exact: bool = True  # False if the distinct count, top counts, quantiles or histogram are estimates
    min: Value | None = None
    max: Value | None = None
    top: tuple[Frequent, ...] = ()
    not_finite: int = 0  # NaN and infinities, which the range and all below leave out
    measure: Literal["value", "length"] = "value"  # what all below are of
    mean: Value | None = None
    deviation: float | None = None
    quantiles: dict[str, Value] = {}  # such as `50%`
    histogram: tuple[Bin, ...] = ()


class Profile(msgspec.Struct, frozen=True, kw_only=True):
    """The one part of the catalogue that holds values of the data."""

    table: str
    version: int | None  # None for a view
    rows: int
    columns: tuple[ColumnProfile, ...]
    stale: bool = False  # the table has changed since
