"""Plans the writing of a column of values that have no parts."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.avro import write_kernels as kernels
from reservoir.avro.buffers import Vector, bitmap, flags_of, joined, read_only, spans_of, values_of
from reservoir.avro.schema import Node
from reservoir.avro.single_values import decimal_bytes, encode_json

_LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
_UUID = "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"


@dataclass
class Misfit(Exception):
    """A value that the schema cannot hold. Each enclosing level adds its name and translates the row."""

    row: int
    cause: str
    path: list[str] = field(default_factory=list)


def refuse(bad: Vector, cause: str, values: "pa.Array | None" = None) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise Misfit(row, cause if values is None else f"{values[row].as_py()!r:.80} {cause}")


class Plan:
    """The size of each row so far, and the steps that will write those bytes."""

    def __init__(self, rows: int) -> None:
        self.sizes = np.zeros(rows, np.int64)
        self.steps: list[Callable[[Vector, Vector], None]] = []

    def longs(self, values: Vector, live: Vector) -> None:
        values = read_only(values.astype(np.int64, copy=False), np.int64)
        kernels.size_longs(values, live, self.sizes)
        self.steps.append(partial(kernels.write_longs, values, live))

    def single_bytes(self, values: Vector, live: Vector) -> None:
        self.sizes += live
        self.steps.append(partial(kernels.write_bytes, values.view(np.uint8), live))

    def spans(self, data: Vector, starts: Vector, sizes: Vector, live: Vector) -> None:
        self.sizes += sizes if live.all() else sizes * live
        self.steps.append(partial(kernels.write_spans, read_only(data), starts, sizes, live))

    def fixed(self, data: Vector, size: int, live: Vector) -> None:
        self.spans(data, np.arange(0, len(live) * size, size), np.full(len(live), size), live)

    def variable(self, data: Vector, offsets: Vector, live: Vector, prefixed: bool) -> None:
        sizes = np.diff(offsets)
        if prefixed:
            self.longs(sizes, live)
        self.spans(data, offsets[:-1], sizes, live)

    def write(self, out: Vector, pos: Vector) -> None:
        for step in self.steps:
            step(out, pos)


def plan_scalar(node: Node, array: pa.Array, live: Vector, plan: Plan) -> None:
    """No live value may be null."""
    if node.logical == "uuid" and array.type == pa.binary(16):
        plan.fixed(values_of(array), 16, live)
        return
    array = _cast(array, node.type, live)
    if node.kind == "recursive":
        encoded = _each(array, live, lambda text: encode_json(node, json.loads(text), labelled=True))
        plan.variable(*encoded, live, prefixed=False)
    elif pa.types.is_decimal(node.type):
        _decimal(node, array, live, plan)
    elif node.logical in ("decimal", "big-decimal"):
        plan.variable(*_each(array, live, partial(decimal_bytes, node)), live, prefixed=node.kind == "bytes")
    elif node.logical == "uuid":
        plan.fixed(_uuid_bytes(array, live), 16, live)
    elif node.kind == "enum":
        plan.longs(_symbol_indices(node, array, live), live)
    elif node.kind in ("int", "long"):
        plan.longs(_integers(array, live), live)
    elif node.kind in ("string", "bytes"):
        plan.variable(*spans_of(array), live, prefixed=True)
    elif node.kind == "boolean":
        plan.single_bytes(flags_of(array.buffers()[1], array), live)
    else:
        plan.fixed(values_of(array), node.type.byte_width, live)


def _cast(array: pa.Array, target: pa.DataType, live: Vector) -> pa.Array:
    large = _LARGE.get(target, target)  # a cast to a plain string could overflow its offsets
    if array.type in (target, large):
        return array
    if _loses_silently(array.type, target):
        refuse(live, f"a value of type {array.type} cannot be written as {target} without loss")
    if array.null_count != len(live) - np.count_nonzero(live):
        # What lies under a null parent is arbitrary, and must not fail the cast.
        rows = [pa.py_buffer(bitmap(live)), pa.py_buffer(np.arange(len(live)))]
        array = array.take(pa.Array.from_buffers(pa.int64(), len(live), rows))
    try:
        return array.cast(large)
    except pa.ArrowException as error:
        raise Misfit(_first_failure(array, large), f"it cannot be written as {target} ({error})") from None


def _loses_silently(source: pa.DataType, target: pa.DataType) -> bool:
    """Arrow's safe casts allow these."""
    is_inexact = pa.types.is_float64(source) or pa.types.is_decimal(source)
    return bool(
        pa.types.is_boolean(target)
        or (is_inexact and pa.types.is_floating(target))
        or (pa.types.is_floating(source) and pa.types.is_decimal(target))
        or (pa.types.is_timestamp(source) and (pa.types.is_date(target) or pa.types.is_time(target)))
    )


def _first_failure(array: pa.Array, target: pa.DataType) -> int:
    low, high = 0, len(array)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            array[low:middle].cast(target)
            low = middle
        except pa.ArrowException:
            high = middle
    return low


def _integers(array: pa.Array, live: Vector) -> Vector:
    values = values_of(array, f"i{array.type.byte_width}")
    if pa.types.is_time(array.type):
        day = np.timedelta64(1, "D") // np.timedelta64(1, array.type.unit)
        refuse(live & ((values < 0) | (values >= day)), "the time of day is not within 24 hours")
    return values


def _symbol_indices(node: Node, array: pa.Array, live: Vector) -> Vector:
    text, offsets = joined([symbol.encode() for symbol in node.symbols])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    symbols = pa.Array.from_buffers(pa.large_string(), len(node.symbols), buffers)
    indices = pc.index_in(array, symbols.cast(array.type))
    if indices.null_count:
        known = flags_of(indices.buffers()[0], indices)
        refuse(live & ~known, f"is not one of the symbols {', '.join(node.symbols):.200}", array)
    return values_of(indices, np.int32)


def _uuid_bytes(array: pa.Array, live: Vector) -> Vector:
    matches = pc.match_substring_regex(array, _UUID)
    refuse(live & ~flags_of(matches.buffers()[1], matches), "is not a UUID", array)
    text, offsets = spans_of(array)
    digits = np.lib.stride_tricks.sliding_window_view(text, 36)[offsets[:-1][live]]
    out = np.zeros((len(live), 16), np.uint8)
    out[live] = read_only(bytes.fromhex(digits.tobytes().replace(b"-", b"").decode())).reshape(-1, 16)
    return out.ravel()


def _decimal(node: Node, array: pa.Array, live: Vector, plan: Plan) -> None:
    little = values_of(array).reshape(len(live), -1)
    signs = (little[:, -1:].view(np.int8) >> 7).view(np.uint8)
    width = max(node.size, little.shape[1] + 1)
    big = np.hstack([np.repeat(signs, width - little.shape[1], axis=1), little[:, ::-1]])
    # A leading byte is needless if it only repeats the sign of the next one.
    needed = np.ones(big.shape, bool)
    needed[:, :-1] = (big[:, :-1] != signs) | (big[:, 1:] ^ signs >= 0x80)
    sizes = width - needed.argmax(axis=1)
    if node.size:
        refuse(live & (sizes > node.size), f"does not fit in {node.size} bytes", array)
        sizes[:] = node.size
    else:
        plan.longs(sizes, live)
    plan.spans(big.ravel(), np.arange(1, len(live) + 1) * width - sizes, sizes, live)


def _each(array: pa.Array, live: Vector, convert: Callable[[str], bytes]) -> tuple[Vector, Vector]:
    """Converts value by value, for the types that Arrow holds as text."""
    values = [b""] * len(live)
    for row in np.flatnonzero(live).tolist():
        try:
            values[row] = convert(array[row].as_py())
        except (ValueError, RecursionError) as error:
            raise Misfit(row, str(error)) from None
    return joined(values)
