"""How each Arrow type is stored in Delta without loss, which has fewer types."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError
from reservoir.fields import aliases_of, default_of, is_branch
from reservoir.lake.columns import NO_SCHEMA, Column, Columns, Type

INSTANT = pa.timestamp("us", "UTC")
PLACEHOLDER = "_empty"  # Parquet has no struct without fields
STORED_AS = {
    "null": pa.bool_(),
    "boolean": pa.bool_(),
    "long": pa.int64(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": INSTANT,
    "local_timestamp": INSTANT,  # Delta's own zone-less type would shut out older readers
    **dict.fromkeys(["timestamp_ns", "local_timestamp_ns"], pa.int64()),
    **dict.fromkeys(["time", "time_ns", "duration", "duration_ns"], pa.int64()),
}
_KINDS = {
    "null": ["null"],
    "boolean": ["boolean"],
    "long": ["integer"],
    "double": ["floating"],
    "string": ["string", "large_string", "string_view", "decimal"],
    "binary": ["binary", "large_binary", "binary_view", "fixed_size_binary"],
    "date": ["date"],
    "time": ["time"],
    "duration": ["duration", "interval"],
    "timestamp": ["timestamp"],
}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_FOREVER = 2**63 - 1


def describe(fields: Iterable[pa.Field], schema_id: int = NO_SCHEMA) -> Columns:
    """A writer's fields, ready to be merged into a table's columns."""
    described = []
    for field in fields:
        kind = _type(field.type, field.name, schema_id)
        written = {**dict.fromkeys(aliases_of(field), ()), field.name: (schema_id,)}
        default = None if schema_id == NO_SCHEMA else default_of(field)
        plain = None if default is None else _plain(to_stored(default, kind)[0], kind)
        described.append(Column(field.name, field.name, kind, written, plain))
    if len({column.label for column in described}) < len(described):
        names = ", ".join(column.label for column in described)
        raise ReservoirError(f"Two of these columns have the same name: {names}. Rename one at the source.")
    return tuple(described)


def _type(arrow: pa.DataType, name: str, schema_id: int) -> Type:
    if isinstance(arrow, pa.UuidType):
        return Type("string")
    if isinstance(arrow, pa.BaseExtensionType):
        return _type(arrow.storage_type, name, schema_id)
    if pa.types.is_dictionary(arrow):
        return _type(arrow.value_type, name, schema_id)
    if pa.types.is_struct(arrow):
        fields = describe(list(arrow) or [pa.field(PLACEHOLDER, pa.null())], schema_id)
        return Type("struct", fields=fields, union=any(map(is_branch, arrow)))
    if pa.types.is_map(arrow):
        key, item = (_type(part, name, schema_id) for part in (arrow.key_type, arrow.item_type))
        return Type("map", key=key, item=item)
    if isinstance(arrow, _LISTS):
        return Type("array", item=_type(arrow.value_type, name, schema_id))
    if pa.types.is_uint64(arrow):
        return Type("decimal")
    if pa.types.is_decimal(arrow) and 0 <= arrow.scale <= 38 and arrow.precision <= 38:
        return Type("decimal", scale=arrow.scale)
    if plain := _plain_type(arrow):
        return plain
    raise ReservoirError(
        f"Column `{name}` has the type {arrow}, which a table cannot hold. Convert it first."
    )


@lru_cache(256)
def _plain_type(arrow: pa.DataType) -> Type | None:
    for kind, families in _KINDS.items():
        if any(getattr(pa.types, f"is_{family}")(arrow) for family in families):
            local = "local_" if kind == "timestamp" and arrow.tz is None else ""
            return Type(local + kind + ("_ns" if getattr(arrow, "unit", None) == "ns" else ""))
    return None


def stored_type(kind: Type) -> pa.DataType:
    if kind.key and kind.item:
        return pa.map_(stored_type(kind.key), stored_type(kind.item))
    if kind.item:
        return pa.list_(stored_type(kind.item))
    if kind.kind == "struct":
        return pa.struct([(column.name, stored_type(column.type)) for column in kind.fields])
    return pa.decimal128(kind.precision, kind.scale) if kind.kind == "decimal" else STORED_AS[kind.kind]


def to_stored(values: pa.Array, kind: Type) -> pa.Array:
    """Convert a writer's values. Raises ArrowInvalid rather than change one."""
    if isinstance(values.type, pa.UuidType):
        return _uuid_text(values.storage)
    if isinstance(values, pa.ExtensionArray):
        return to_stored(values.storage, kind)
    if isinstance(values, pa.DictionaryArray):
        return to_stored(values.dictionary_decode(), kind)
    if kind.kind == "struct":
        children = values.flatten() or [pa.nulls(len(values))]
        stored = [to_stored(child, field.type) for child, field in zip(children, kind.fields, strict=True)]
        return with_fields(values, stored, kind)
    if kind.key and kind.item:
        keys, items = entries(values)
        return with_items(values, to_stored(items, kind.item), to_stored(keys, kind.key))
    if kind.item:
        values = values if isinstance(values, pa.ListArray) else values.cast(pa.list_(values.type.value_type))
        return with_items(values, to_stored(entries(values)[1], kind.item))
    if pa.types.is_interval(values.type):
        return _interval_microseconds(values)
    if kind.kind in ("time", "duration"):
        values = values.cast(pa.time64("us") if kind.kind == "time" else pa.duration("us"))
    if kind.kind in ("timestamp", "local_timestamp"):
        return _microseconds(values)
    target = stored_type(kind)
    return values if values.type == target else values.cast(target)


def _microseconds(times: pa.Array) -> pa.Array:
    target = pa.timestamp("us", times.type.tz)
    try:
        return times.cast(target).view(INSTANT)
    except pa.ArrowInvalid:  # producers write the largest long for "never", in any unit
        counts = times.view(pa.int64())
        never, always = pc.equal(counts, _FOREVER), pc.less_equal(counts, -_FOREVER)
        finite = pc.if_else(pc.or_(never, always), None, times).cast(target).view(pa.int64())
        return pc.if_else(never, _FOREVER, pc.if_else(always, -_FOREVER, finite)).view(INSTANT)


def _interval_microseconds(intervals: pa.Array) -> pa.Array:
    """DuckDB hands a duration over as an interval, whose first 8 bytes are months and days."""
    words = np.frombuffer(intervals.buffers()[1] or b"", np.int64)[2 * intervals.offset :][
        : 2 * len(intervals)
    ]
    given = intervals.is_valid().to_numpy(zero_copy_only=False)
    if words[::2][given].any() or (words[1::2][given] % 1000).any():
        raise pa.ArrowInvalid("an interval of months, days or nanoseconds is no number of microseconds")
    return pa.array(words[1::2] // 1000, mask=~given)


def _uuid_text(raw: pa.Array) -> pa.Array:
    filled = raw.fill_null(bytes(16))
    digits = pa.py_buffer(filled.buffers()[1].to_pybytes().hex().encode())
    text = pa.Array.from_buffers(pa.binary(32), len(raw), [None, digits], offset=filled.offset)
    text = text.cast(pa.binary()).cast(pa.string())
    dashed = pc.replace_substring_regex(text, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
    return pc.if_else(raw.is_valid(), dashed, None)


def entries(nested: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The keys (for a map) and the items that a list or map array spans."""
    first, last = (nested.offsets[0].as_py(), nested.offsets[-1].as_py()) if len(nested) else (0, 0)
    values = nested.values.slice(first, last - first)
    return tuple(values.flatten()) if isinstance(nested, pa.MapArray) else (None, values)


def with_items(nested: pa.Array, items: pa.Array, keys: "pa.Array | None" = None) -> pa.Array:
    """The lists or maps of `nested`, holding replacements for its `entries`."""
    offsets = nested.offsets if len(nested) else pa.array([0], pa.int32())
    offsets = pc.subtract(offsets, offsets[0])
    mask = nested.is_null() if nested.null_count else None
    if keys is None:
        return pa.ListArray.from_arrays(offsets, items, mask=mask)
    return pa.MapArray.from_arrays(offsets, keys, items, mask=mask)


def with_fields(structs: pa.Array, children: list[pa.Array], kind: Type) -> pa.Array:
    mask = structs.is_null() if structs.null_count else None
    return pa.StructArray.from_arrays(children, [column.name for column in kind.fields], mask=mask)


def _plain(value: pa.Scalar, kind: Type) -> Any:
    """A stored value as JSON: a dict for a struct, lists for arrays and maps, and otherwise text."""
    if not value.is_valid:
        return None
    if kind.kind == "struct":
        return {field.name: _plain(value[field.name], field.type) for field in kind.fields}
    if kind.key and kind.item:
        return [[_plain(pair[0], kind.key), _plain(pair[1], kind.item)] for pair in value.values]
    if kind.item:
        return [_plain(item, kind.item) for item in value.values]
    if value.type == INSTANT and abs(value.value) == _FOREVER:
        return "infinity" if value.value > 0 else "-infinity"
    return value.as_py().hex() if kind.kind == "binary" else value.cast(pa.string()).as_py()


def written_schema(columns: Columns) -> pa.Schema:
    """The plain columns as a reader of untyped text should aim to give them. The newest sibling wins."""
    found = {}
    for column in columns:
        if column.type.kind == "local_timestamp":
            found[column.label] = pa.timestamp("us")
        elif column.type.kind in ("boolean", "long", "double", "decimal", "string", "date", "timestamp"):
            found[column.label] = stored_type(column.type)
    return pa.schema(found)
