"""Protobuf messages in Confluent's framing to Arrow rows, a column at a time."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from google.protobuf.descriptor import Descriptor, FileDescriptor

from reservoir.avro.buffers import Vector, offsets_from, spans_of
from reservoir.avro.cursors import narrow
from reservoir.protobuf.columns import Builder, is_map_entry
from reservoir.protobuf.compiling import messages_of
from reservoir.protobuf.found import Batch, Column, Found, everywhere
from reservoir.protobuf.kernels import follow_indexes
from reservoir.protobuf.scalars import read_bytes
from reservoir.registry.readers import Grouped

MESSAGE_TYPE, UNKNOWN_FIELDS = "_message_type", "_unknown_fields"
_NO_MESSAGE = "the message indexes after the schema id name none of the schema's messages"


class ProtobufDecoder:
    """Decodes messages of any type that one schema declares."""

    is_single = False

    def __init__(self, file: FileDescriptor, columns: Mapping[str, str], tells_types: bool) -> None:
        """With `tells_types`, rows name their message type, unless it is the schema's only outermost one."""
        self._messages, self._given, self._tells_types = messages_of(file), columns, tells_types
        counts = [len(file.message_types_by_name), *(len(each.nested_types) for each in self._messages)]
        self._children = offsets_from(np.array(counts)) + 1
        self._sole = _sole_outermost(self._messages)
        self._columns: dict[str, Column] = {}

    def decode(self, messages: pa.Array, skip: int) -> Grouped:
        """One group for each message type. A corrupt message costs that message alone."""
        data, offsets = spans_of(messages)
        starts, ends, nodes = offsets[:-1] + skip, offsets[1:], np.empty(len(messages), np.int64)
        follow_indexes(data, starts, ends, self._children, nodes)
        decoded = Grouped([], {})
        for node in np.flatnonzero(np.bincount(nodes)).tolist():
            chosen = np.flatnonzero(nodes == node)
            if not node or is_map_entry(message := self._messages[node - 1]):
                decoded.errors.update(dict.fromkeys(chosen.tolist(), _NO_MESSAGE))
                continue
            rows, errors = self._read(message, data, starts[chosen], ends[chosen])
            if errors:  # reading again leaves no half-read value, and no column that only such a value needs
                decoded.errors.update(zip(chosen[list(errors)].tolist(), errors.values(), strict=True))
                chosen = np.delete(chosen, list(errors))
                rows, _ = self._read(message, data, starts[chosen], ends[chosen])
            if len(chosen):
                decoded.groups.append((chosen, rows))
        return decoded

    def announced(self) -> pa.Schema:
        """Empty if only the records can tell which message type they have."""
        return pa.schema(self._column(self._sole).type if self._sole else [])

    def _column(self, message: Descriptor) -> Column:
        if message.full_name not in self._columns:
            self._columns[message.full_name] = Builder(self._given).struct(message)
        return self._columns[message.full_name]

    def _read(
        self, message: Descriptor, data: Vector, starts: Vector, ends: Vector
    ) -> tuple[pa.RecordBatch, dict[int, str]]:
        batch, each = Batch(data), np.arange(len(starts))
        found = Found(starts, ends - starts, everywhere(len(each)), each, each)
        rows = pa.RecordBatch.from_struct_array(self._column(message).read(batch, found))
        if self._tells_types and message is not self._sole:
            rows = _with_column(rows, MESSAGE_TYPE, pa.repeat(message.full_name, len(each)))
        if batch.unknown:
            rows = _with_column(rows, UNKNOWN_FIELDS, _unknown_fields(batch, len(each)))
        return rows, batch.errors


def _sole_outermost(messages: list[Descriptor]) -> Descriptor | None:
    """The one top-level message that is no part of another, if there is just one."""
    parts = {
        field.message_type.full_name
        for message in messages
        for field in message.fields
        if field.message_type and not field.full_name.startswith(f"{field.message_type.full_name}.")
    }
    outermost = [each for each in messages if not each.containing_type and each.full_name not in parts]
    return outermost[0] if len(outermost) == 1 else None


def _with_column(rows: pa.RecordBatch, name: str, column: pa.Array) -> pa.RecordBatch:
    while name in rows.schema.names:
        name += "_"
    return pa.record_batch([*rows.columns, column], schema=rows.schema.append(pa.field(name, column.type)))


def _unknown_fields(batch: Batch, count: int) -> pa.Array:
    """For each record, null or a list of the fields that its schema lacks: where each lay, and its bytes."""
    parts = []
    for path, found in batch.unknown:
        raw = read_bytes(pa.binary(), path, batch, found)
        parts.append(pa.StructArray.from_arrays([pa.repeat(path, len(raw)), raw], ["parent", "bytes"]))
    roots = np.concatenate([found.roots for _, found in batch.unknown])
    counts = np.bincount(roots, minlength=count)
    items = pa.concat_arrays(parts).take(np.argsort(roots, kind="stable"))
    return pa.ListArray.from_arrays(narrow(offsets_from(counts)), items, mask=pa.array(counts == 0))
