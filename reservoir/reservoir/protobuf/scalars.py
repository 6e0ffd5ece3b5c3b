"""Columns of numbers, text, bytes and enums."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.descriptor import FieldDescriptor as Field

from reservoir.avro.buffers import bitmap
from reservoir.avro.read_kernels import check_utf8
from reservoir.plain_json.tape import fixed_width, validity
from reservoir.protobuf.found import Batch, Column, Found

_NUMBERS = {
    **dict.fromkeys([Field.TYPE_INT32, Field.TYPE_SINT32, Field.TYPE_SFIXED32], pa.int32()),
    **dict.fromkeys([Field.TYPE_INT64, Field.TYPE_SINT64, Field.TYPE_SFIXED64], pa.int64()),
    **dict.fromkeys([Field.TYPE_UINT32, Field.TYPE_FIXED32], pa.uint32()),
    **dict.fromkeys([Field.TYPE_UINT64, Field.TYPE_FIXED64], pa.uint64()),
    Field.TYPE_FLOAT: pa.float32(),
    Field.TYPE_DOUBLE: pa.float64(),
}


def scalar_column(field: Field, path: str) -> Column:
    if kind := _NUMBERS.get(field.type):
        return Column(kind, partial(_numbers, kind, field.type in (Field.TYPE_SINT32, Field.TYPE_SINT64)))
    if field.enum_type:
        named = {value.number: value.name for value in reversed(field.enum_type.values)}
        symbols = pa.array(named.keys(), pa.int32()), pa.array(named.values(), pa.string())
        return Column(pa.string(), partial(_enums, *symbols))
    if field.type == Field.TYPE_BOOL:
        return Column(pa.bool_(), _booleans)
    kind = pa.string() if field.type == Field.TYPE_STRING else pa.binary()
    return Column(kind, partial(read_bytes, kind, path))


def _numbers(kind: pa.DataType, is_zigzag: bool, _: Batch, found: Found) -> pa.Array:
    bits = found.values.astype(f"u{kind.byte_width}")
    return fixed_width(kind, (bits >> 1) ^ -(bits & 1) if is_zigzag else bits, found.present)


def _booleans(_: Batch, found: Found) -> pa.Array:
    return fixed_width(pa.bool_(), bitmap(found.values != 0), found.present)


def _enums(numbers: pa.Array, names: pa.Array, batch: Batch, found: Found) -> pa.Array:
    """A number without a name stays, as text."""
    written = _numbers(pa.int32(), False, batch, found)
    named = names.take(pc.index_in(written, numbers))
    return named if named.null_count == written.null_count else pc.coalesce(named, written.cast(pa.string()))


def read_bytes(kind: pa.DataType, path: str, batch: Batch, found: Found) -> pa.Array:
    offsets, text = batch.bytes_of(found)
    if kind == pa.string() and text.max(initial=0) >= 0x80:
        faults = np.zeros(len(found.values), np.int64)
        check_utf8(faults, 0, text, offsets)
        batch.fail(found.roots[faults != 0], path, "the text is not valid UTF-8")
    buffers = [validity(found.present), pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(kind, len(found.present), buffers)
