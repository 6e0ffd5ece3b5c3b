"""A table's columns as values, and the one pure function that merges a writer's fields into them."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reservoir.errors import ReservoirError

SYSTEM_NAMES = (
    *("_epoch", "_partition", "_offset", "_timestamp", "_key", "_headers"),
    *("_schema_id", "_deleted", "_period"),
)
MOST_COLUMNS = 10_000
KEY_FIELDS = "_key_fields"
NO_SCHEMA = -1  # stands for the schema id of rows that no registry describes


class Type(Struct, frozen=True, omit_defaults=True):
    kind: str
    scale: int = 0  # of a decimal
    key: "Type | None" = None  # of a map
    item: "Type | None" = None  # of an array or a map
    fields: "tuple[Column, ...]" = ()  # of a struct
    union: bool = False  # a struct whose fields are a union's branches
    precision: int = 38  # of a decimal

    @property
    def title(self) -> str:
        """Two types share a column if, and only if, their titles are equal."""
        if self.union:
            return "union"
        if self.kind == "decimal":
            return f"decimal_{self.scale}"
        if not (self.key or self.item):
            return self.kind
        key = self.key.title if self.key and self.key.kind != "string" else None
        return "_".join(part for part in (self.kind, key, self.item and self.item.title) if part)

    @property
    def innermost(self) -> "Type":
        return self.item.innermost if self.item else self


class Column(Struct, frozen=True, omit_defaults=True):
    """One stored column. Columns that share a label hold one field's values of different types."""

    name: str  # in the files; it never changes
    label: str  # the field's newest name, which queries show
    type: Type
    written: dict[str, tuple[int, ...]]  # each name of the field, with the schemas that write it so
    default: Any = None  # for rows whose schema lacks the field; a struct's is keyed by stored names
    sql: str | None = None  # in a job's table, the type that queries show

    @property
    def schema_ids(self) -> set[int]:
        return {schema_id for ids in self.written.values() for schema_id in ids}

    def takes(self, field: "Column") -> bool:
        """Whether a writer's field, once merged, is stored here."""
        return field.written[field.label][0] in self.written.get(field.label, ()) and (
            field.type.title == self.type.title
        )


Columns = tuple[Column, ...]


def merge(columns: Columns, fields: Columns) -> Columns:
    """Make room for a writer's fields. No column is ever removed, retyped or stored under a new name."""
    merged = _merge_level(columns, fields, SYSTEM_NAMES)
    if sum(_leaves(column.type) for column in merged) > MOST_COLUMNS:
        widest = max(merged, key=lambda column: _leaves(column.type))
        raise ReservoirError(
            f"A table has at most {MOST_COLUMNS:,} columns, nested ones included, and `{widest.label}` alone would "
            f"have {_leaves(widest.type):,}. If ids serve as field names, write a map instead, or keep that "
            'field as text with `columns = {FIELD = "json"}` under the table\'s settings.'
        )
    return merged


def _leaves(kind: Type) -> int:
    fields = kind.innermost.fields
    return sum(_leaves(field.type) for field in fields) if fields else 1


def _merge_level(columns: Columns, fields: Columns, reserved: Collection[str]) -> Columns:
    merged = list(columns)
    taken = {*reserved, *(column.name.lower() for column in columns)}
    groups: dict[str, list[int]] = {}
    for index, column in enumerate(columns):
        groups.setdefault(column.label, []).append(index)
    unclaimed = set(groups) - {field.label for field in fields}
    settled = _settled(columns, fields)
    for field in fields:
        label = settled.get(field.label, field.label)
        label = label if label in groups else _renamed(merged, field, unclaimed)
        unclaimed.discard(label)
        group = groups.setdefault(label, [])
        outdated = label not in field.written and any(_is_older(field, merged[at]) for at in group)
        if not (outdated or field.label in settled):  # an old writer does not bring a former name back
            label = field.label
        for index in group:
            merged[index] = replace(merged[index], label=label)
        fitting = next((index for index in group if merged[index].type.title == field.type.title), None)
        if fitting is None:
            name = free_name(label, field.type, bool(group), taken, reserved)
            taken.add(name.lower())
            group.append(fitting := len(merged))
            merged.append(Column(name, label, _emptied(field.type), {}))
        merged[fitting] = _joined(merged[fitting], field)
    return tuple(merged)


def _is_older(field: Column, column: Column) -> bool:
    """For a field that does not list the column's name. Protobuf's share a number, which tells no age."""
    return field.label in column.written or min(field.schema_ids) < max(column.schema_ids, default=NO_SCHEMA)


def _settled(columns: Columns, fields: Columns) -> dict[str, str]:
    """The labels of fields whose schema was merged before. They stay, even if another field took their name."""
    schemas = {field.label: field.written[field.label][0] for field in fields}
    return {
        name: column.label
        for column in columns
        for name, ids in column.written.items()
        if schemas.get(name, NO_SCHEMA) != NO_SCHEMA and schemas[name] in ids
    }


def _renamed(columns: Sequence[Column], field: Column, unclaimed: Collection[str]) -> str:
    """The label under which the table knows a field by an alias, or the field's own if it is new."""
    for column in columns if unclaimed else ():
        if column.label in unclaimed and not column.written.keys().isdisjoint(field.written):
            return column.label
    return field.label


def _joined(column: Column, field: Column) -> Column:
    written = dict(column.written)
    for name, ids in field.written.items():
        written[name] = tuple(sorted({*written.get(name, ()), *ids}))
    kind = _merged_type(column.type, field.type)
    default = _stored_default(field.default, field.type, kind) if column.default is None else column.default
    return replace(column, type=kind, written=written, default=default)


def _stored_default(value: Any, written: Type, stored: Type) -> Any:
    """A writer's default, with the fields of its structs under the names of the columns that take them."""
    if value is None or not written.innermost.fields:
        return value
    if written.item and stored.item:
        if written.key:
            return [[key, _stored_default(item, written.item, stored.item)] for key, item in value]
        return [_stored_default(item, written.item, stored.item) for item in value]
    return {
        column.name: _stored_default(value[field.name], field.type, column.type)
        for field in written.fields
        for column in stored.fields
        if column.takes(field)
    }


def _merged_type(stored: Type, new: Type) -> Type:
    if not (stored.key or stored.item or new.fields):
        return stored
    return replace(
        stored,
        key=stored.key and new.key and _merged_type(stored.key, new.key),
        item=stored.item and new.item and _merged_type(stored.item, new.item),
        fields=_merge_level(stored.fields, new.fields, reserved=()),
    )


def _emptied(new: Type) -> Type:
    return replace(new, key=new.key and _emptied(new.key), item=new.item and _emptied(new.item), fields=())


def free_name(label: str, new: Type, sibling: bool, taken: Collection[str], reserved: Collection[str]) -> str:
    name = re.sub(r"[\x00-\x20,;{}()=.`\"\\]", "_", label) or "_"  # what Delta's readers cannot take
    if name.lower() in reserved:
        name += "__field"
    # A field seen only as null leaves the plain name to its real type.
    if new.innermost.kind == "null" or (sibling and name.lower() in taken):
        name += f"__{new.title}"
    return distinct(name, taken)


def distinct(name: str, taken: Collection[str]) -> str:
    """Number a name until it differs, by more than case, from the lower-cased names that are taken."""
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}__{number}"
    return candidate


def find(columns: Columns, name: str) -> list[Column]:
    """The columns of the field that has or once had this name."""
    current = [column for column in columns if column.label == name]
    return current or [column for column in columns if name in column.written]
