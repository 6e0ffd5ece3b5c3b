"""Reads a column of values that have no parts, into the buffers of an Arrow array."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reservoir.avro import read_kernels as kernels
from reservoir.avro import single_values
from reservoir.avro.buffers import Vector, allocate, bitmap, joined, offsets_from
from reservoir.avro.cursors import Cursors, narrow, require_room
from reservoir.avro.schema import Node
from reservoir.avro.skip_program import WIDTHS, new_stack, skip_program

_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


class Parts(NamedTuple):
    """An Arrow array, but for its type and its nulls."""

    buffers: Sequence[Vector] = ()
    children: Sequence[pa.Array] | None = None
    valid: "Vector | None" = None  # None where the type has no null of its own


Reader = Callable[[Cursors], Parts]


def scalar_reader(node: Node) -> Reader:
    if node.kind == "recursive":
        from reservoir.avro.recursive import json_reader  # imports fastavro, which few schemas need

        return partial(_recursive, skip_program(node), json_reader(node.inner))
    if node.kind == "enum":
        return partial(_enum, *joined([symbol.encode() for symbol in node.symbols]))
    if node.kind in ("int", "long"):
        return partial(_integer, node.type)
    if pa.types.is_decimal(node.type):
        highest, width = 10**node.precision - 1, node.type.byte_width
        limits = [list(each.to_bytes(width, "little", signed=True)) for each in (highest, -highest)]
        return partial(_decimal, node, np.array(limits, np.int64))
    if node.logical in ("decimal", "big-decimal"):
        return partial(_decimal_text, node)
    readers: dict[str, Reader] = {
        "null": lambda _: Parts(),
        "boolean": _boolean,
        "bytes": lambda cursors: Parts(_bytes(cursors)),
        "string": _string,
        "uuid": _uuid,
        "duration": _duration,
    }
    size = WIDTHS.get(node.kind, node.size)
    return readers.get(node.logical or node.kind, lambda cursors: Parts([_fixed(cursors, size)]))


def _integer(kind: pa.DataType, cursors: Cursors) -> Parts:
    limit = 2 ** (kind.bit_width - 1)
    low, high = (0, _DAY[kind.unit] - 1) if pa.types.is_time(kind) else (-limit, limit - 1)
    values = cursors.longs(low, high, kernels.RANGE)
    return Parts([values if kind.bit_width == 64 else values.astype(np.int32)])


def _fixed(cursors: Cursors, size: int) -> Vector:
    total = len(cursors.pos) * size
    # Fresh zeros take no memory until written, so nulls and bad messages cost nothing in a wide column.
    out = (allocate if size <= 8 else np.zeros)(total + kernels.SLACK, np.uint8)
    kernels.read_fixed(*cursors, size, out)
    return out[:total]


def _boolean(cursors: Cursors) -> Parts:
    values = _fixed(cursors, 1)
    cursors.pos[values > 1] = cursors.fault + kernels.RANGE
    return Parts([bitmap(values)])


def gathered(data: Vector, starts: Vector, offsets: Vector) -> tuple[Vector, Vector]:
    out = allocate(int(offsets[-1]) + kernels.SLACK, np.uint8)
    kernels.gather(data, starts, offsets, out)
    return offsets, out[: offsets[-1]]


def _bytes(cursors: Cursors) -> tuple[Vector, Vector]:
    starts, offsets = allocate(len(cursors.pos), np.int64), allocate(len(cursors.pos) + 1, np.int32)
    require_room(kernels.read_spans(*cursors, starts, offsets))
    return gathered(cursors.data, starts, offsets)


def _string(cursors: Cursors) -> Parts:
    offsets, text = _bytes(cursors)
    if text.max(initial=0) >= 0x80:
        kernels.check_utf8(cursors.pos, cursors.fault, text, offsets)
    return Parts([offsets, text])


def _enum(symbols: Vector, bounds: Vector, cursors: Cursors) -> Parts:
    index = cursors.longs(0, len(bounds) - 2, kernels.SYMBOL)
    starts = bounds[index]
    return Parts(gathered(symbols, starts, narrow(offsets_from(bounds[index + cursors.reading()] - starts))))


def _uuid(cursors: Cursors) -> Parts:
    digits = _HEX[_fixed(cursors, 16)].view(np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    return Parts([narrow(np.arange(len(text) + 1) * 36), text.ravel()])


def _duration(cursors: Cursors) -> Parts:
    columns = _fixed(cursors, 12).view(np.uint32).reshape(-1, 3).T.copy()
    return Parts(
        children=[
            pa.Array.from_buffers(pa.uint32(), len(each), [None, pa.py_buffer(each)]) for each in columns
        ]
    )


def _unscaled(node: Node, cursors: Cursors) -> tuple[Vector, Vector]:
    if node.kind == "bytes":
        return _bytes(cursors)
    return narrow(np.arange(len(cursors.pos) + 1) * node.size), _fixed(cursors, node.size)


def _decimal(node: Node, limits: Vector, cursors: Cursors) -> Parts:
    offsets, raw = _unscaled(node, cursors)
    out = allocate(len(cursors.pos) * node.type.byte_width, np.uint8)
    kernels.widen_decimals(cursors.pos, cursors.fault, raw, offsets, limits, out)
    return Parts([out])


def _decimal_text(node: Node, cursors: Cursors) -> Parts:
    offsets, raw = _unscaled(node, cursors)
    return _texts(cursors, raw, offsets[:-1], offsets[1:], partial(single_values.decimal_text, node))


def _recursive(program: Vector, to_json: Callable[[bytes], str], cursors: Cursors) -> Parts:
    # The kernel finds where each value ends, and keeps absurd counts and lengths away from fastavro.
    starts = cursors.pos.copy()
    kernels.skip_values(*cursors, program, new_stack())
    return _texts(cursors, cursors.data, starts, cursors.pos, to_json)


def _texts(
    cursors: Cursors, raw: Vector, starts: Vector, stops: Vector, convert: Callable[[bytes], str]
) -> Parts:
    """Converts value by value, for the types that Arrow cannot hold."""
    texts = [b""] * len(starts)
    for row in np.flatnonzero(cursors.reading()):
        try:
            texts[row] = convert(raw[starts[row] : stops[row]].tobytes()).encode()
        except ValueError:
            cursors.pos[row] = cursors.fault + kernels.MALFORMED
        except RecursionError:
            cursors.pos[row] = cursors.fault + kernels.DEPTH
    text, offsets = joined(texts)
    return Parts([narrow(offsets), text])
