"""Builds, once for each message type, a tree of columns that know their Arrow type and how to read themselves."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field

from reservoir.avro.buffers import Vector, allocate, offsets_from
from reservoir.avro.cursors import narrow
from reservoir.avro.maps import map_array
from reservoir.errors import ReservoirError
from reservoir.fields import with_aliases, with_default
from reservoir.plain_json.tape import validity
from reservoir.protobuf import kernels
from reservoir.protobuf.found import Batch, Column, Found, everywhere
from reservoir.protobuf.kernels import FIELD, SINGLE, SIZE, SLOT, STYLE, VALUE
from reservoir.protobuf.scalars import scalar_column
from reservoir.protobuf.well_known import AS_JSON, as_json, as_one_value

MAX_DEPTH = 16  # of messages; each may take two levels of columns, as a list of structs does
MAX_FIELDS = 30_000
_DIRECT_NUMBERS = 4096
_WIRES = {
    **dict.fromkeys([Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64], kernels.FIXED64),
    **dict.fromkeys([Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32], kernels.FIXED32),
    **dict.fromkeys([Field.TYPE_STRING, Field.TYPE_BYTES, Field.TYPE_MESSAGE], kernels.SIZED),
    Field.TYPE_GROUP: kernels.GROUP,
}
_REASONS = {
    kernels.MALFORMED: "the message ends too early, or a tag, number or length in it is malformed",
    kernels.WRONG_WIRE: "the value is not encoded as the field's type; is this the writer's schema?",
}

Parents = tuple[str, ...]  # the message types that a field lies in


def is_map_entry(message: Descriptor | None) -> bool:
    return bool(message and message.GetOptions().map_entry)


class Builder:
    """For one message type. `given` holds the table's `columns`."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given, self._fields = given, 0

    def struct(self, message: Descriptor, path: str = "", parents: Parents = ()) -> Column:
        self._fields += len(message.fields)
        if self._fields > MAX_FIELDS:
            raise ReservoirError(
                f"Message {(*parents, message.full_name)[0]} has over {MAX_FIELDS:,} fields, nested ones included. "
                f'Keep some as text: add `"{path.partition(".")[0]}" = "json"` to the table\'s `columns`.'
            )
        paths = [
            path if is_map_entry(message) else f"{path}.{each.name}".lstrip(".") for each in message.fields
        ]
        inside = (*parents, message.full_name)
        columns = [self._field(each, at, inside) for each, at in zip(message.fields, paths, strict=True)]
        reader = _Struct(message, columns, [*paths, path])
        return Column(reader.type, reader.read)

    def _field(self, field: Field, path: str, parents: Parents) -> Column:
        if field.message_type and is_map_entry(field.message_type):
            entry = self.struct(field.message_type, path, parents)
            return Column(pa.map_(*(each.type for each in entry.type)), partial(_maps, entry))
        value = self._value(field, path, parents)
        return Column(pa.list_(value.type), partial(_lists, value)) if field.is_repeated else value

    def _value(self, field: Field, path: str, parents: Parents) -> Column:
        if not (message := field.message_type):
            return scalar_column(field, path)
        given = self._given.get(path)
        if given == "json" or message.full_name in (*AS_JSON, *parents) or len(parents) >= MAX_DEPTH:
            return as_json(message, path)
        return as_one_value(field, self.struct(message, path, parents), path, given)


class _Struct:
    def __init__(self, message: Descriptor, columns: list[Column], paths: list[str]) -> None:
        """`paths` ends with the message's own."""
        self._fields, self._columns, self._paths = list(message.fields), columns, paths
        self._is_entry = is_map_entry(message)
        oneofs = [oneof.name for oneof in message.oneofs if len(oneof.fields) > 1]
        self._oneofs = len(oneofs)
        self._plan = np.array([_planned(field, oneofs) for field in self._fields], np.int64).reshape(-1, 4)
        numbers = self._plan[:, kernels.NUMBER]
        self._by_number = np.full(min(numbers.max(initial=0) + 1, _DIRECT_NUMBERS), len(numbers))
        self._by_number[numbers[numbers < _DIRECT_NUMBERS]] = np.flatnonzero(numbers < _DIRECT_NUMBERS)
        self._defaults = [
            _default(field, column) for field, column in zip(self._fields, columns, strict=True)
        ]
        self.type = pa.struct(map(_described, self._fields, columns, self._defaults))

    def read(self, batch: Batch, found: Found) -> pa.Array:
        children = []
        for index, inner in enumerate(self._find(batch, found)):
            field, default = self._fields[index], self._defaults[index]
            if field.is_required:
                missing = found.roots[found.present & ~inner.present]
                batch.fail(missing, self._paths[index], "it is required, but absent")
            if self._is_entry or not field.has_presence:
                inner = inner._replace(present=everywhere(len(found.roots)))
            child = self._columns[index].read(batch, inner)
            children.append(child if default is None else child.fill_null(default[0]))
        return pa.Array.from_buffers(
            self.type, len(found.roots), [validity(found.present)], children=children
        )

    def _find(self, batch: Batch, found: Found) -> Iterator[Found]:
        values, sizes, entries = self._scan(batch, found)
        order = np.argsort(entries[:, FIELD].astype(np.uint16), kind="stable")
        bounds = offsets_from(np.bincount(entries[:, FIELD], minlength=len(self._fields) + 1))
        if len(unknown := entries[order[bounds[-2] :]]):
            roots = found.roots[unknown[:, SLOT]]
            kept = Found(unknown[:, VALUE].copy(), unknown[:, SIZE], everywhere(len(roots)), roots)
            batch.unknown.append((self._paths[-1], kept))
        for index, style in enumerate(self._plan[:, STYLE].tolist()):
            if style == SINGLE:
                yield Found(values[index], np.maximum(sizes[index] - 1, 0), sizes[index] != 0, found.roots)
                continue
            own = order[bounds[index] : bounds[index + 1]]
            if self._plan[index, kernels.ONEOF] >= 0:
                own = own[own >= values[index][entries[:, SLOT][own]]]
            slots, present = entries[:, SLOT][own], np.zeros(len(found.roots), bool)
            present[slots] = True
            yield Found(entries[:, VALUE][own], entries[:, SIZE][own], present, found.roots, slots)

    def _scan(self, batch: Batch, found: Found) -> tuple[Vector, Vector, Vector]:
        assert found.slots is not None
        count, fields, spans = len(found.roots), len(self._fields), (found.values, found.sizes, found.slots)
        room = min(int(found.sizes.sum()), 16 * len(found.slots))
        while True:
            values, sizes = _zeros(fields, count, np.int64), _zeros(fields, count, np.int32)
            singles = values, sizes, _zeros(self._oneofs, count, np.int32)
            entries, faults = allocate(4 * room, np.int64).reshape(-1, 4), np.empty_like(found.slots)
            needed = kernels.find_fields(
                batch.data, spans, self._plan, self._by_number, singles, entries, faults
            )
            if needed <= room:
                break
            room = needed
        for fault in set(faults[faults != 0].tolist()):
            batch.fail(
                found.roots[found.slots[faults == fault]], self._paths[fault >> 2], _REASONS[fault & 3]
            )
        return values, sizes, entries[:needed]


def _zeros(rows: int, columns: int, dtype: type) -> Vector:
    table = allocate(rows * columns, dtype).reshape(rows, columns)
    table.fill(0)
    return table


def _planned(field: Field, oneofs: list[str]) -> list[int]:
    wire = _WIRES.get(field.type, kernels.VARINT)
    style = kernels.LISTED if field.is_repeated or field.message_type else SINGLE
    if field.is_repeated and wire not in (kernels.SIZED, kernels.GROUP):
        style = kernels.PACKABLE
    oneof = field.containing_oneof
    return [field.number, wire, style, oneofs.index(oneof.name) if oneof and oneof.name in oneofs else -1]


def _default(field: Field, column: Column) -> "pa.Array | None":
    """What proto2's `default` declares, except in a oneof, where null tells that a field is not the one."""
    if not field.has_default_value or field.containing_oneof:
        return None
    enum, value = field.enum_type, field.default_value
    return pa.array([enum.values_by_number[value].name if enum else value], column.type)


def _described(field: Field, column: Column, default: "pa.Array | None") -> pa.Field:
    """Its number serves as an alias, so that a table follows it through a rename."""
    assert field.containing_type
    alias = f"{field.containing_type.full_name}#{field.number}/{_WIRES.get(field.type, kernels.VARINT)}"
    described = with_aliases(pa.field(field.name, column.type), [alias])
    return described if default is None else with_default(described, default)


def _items(item: Column, batch: Batch, found: Found) -> tuple[Vector, pa.Array]:
    assert found.slots is not None
    count = len(found.slots)
    each = Found(found.values, found.sizes, everywhere(count), found.roots[found.slots], np.arange(count))
    offsets = offsets_from(np.bincount(found.slots, minlength=len(found.roots)))
    return narrow(offsets), item.read(batch, each)


def _lists(item: Column, batch: Batch, found: Found) -> pa.Array:
    return pa.ListArray.from_arrays(*_items(item, batch, found))


def _maps(entry: Column, batch: Batch, found: Found) -> pa.Array:
    offsets, entries = _items(entry, batch, found)
    return map_array(offsets, entries.field(0), entries.field(1), found.present)
