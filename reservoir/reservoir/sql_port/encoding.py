"""Arrow batches as DataRow messages, a column at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from reservoir.arrays import present
from reservoir.query.formats import as_text
from reservoir.query.sql import text
from reservoir.query.statements import NOTHING_FETCHED
from reservoir.sql_port.types import Sent

_BYTES = pa.large_binary()
_NUMBERS = {"bool": "u1", "int2": ">i2", "int4": ">i4", "int8": ">i8", "float4": ">f4", "float8": ">f8"}
_DAYS_TO_2000 = 10_957
_YEAR_1, _YEAR_10000 = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6
_GROUPS = 10  # of four digits, on each side of a decimal's point


@dataclass(frozen=True)
class Rows:
    """Messages that lie one after another."""

    data: memoryview
    bounds: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def split(self, count: int) -> tuple["Rows", "Rows"]:
        count = min(count, len(self))
        return Rows(self.data, self.bounds[: count + 1]), Rows(self.data, self.bounds[count:])

    def messages(self) -> memoryview:
        return self.data[self.bounds[0] : self.bounds[-1]]


NO_ROWS = Rows(memoryview(b""), np.zeros(1, np.int64))


def encode(batch: pa.RecordBatch, types: Sequence[Sent], binary: Sequence[bool]) -> Rows:
    """The batch must hold a row."""
    head = np.empty(len(batch), [("tag", "S1"), ("size", ">i4"), ("count", ">i2")])
    pieces, size = [], np.full(len(batch), 6 + 4 * len(types), np.int64)
    for column, sent, in_binary in zip(batch.columns, types, binary, strict=True):
        values = (_arrays if sent.is_array else _plain)(column, sent, in_binary)
        sizes = _sizes(values)
        size += np.maximum(sizes, 0)
        pieces += [_packed(sizes.astype(">i4")), values]
    head["tag"], head["size"], head["count"] = b"D", size, len(types)
    rows = _joined(_packed(head), *pieces)
    return Rows(memoryview(rows.buffers()[2]).cast("B"), _bounds(rows))


def _plain(column: pa.Array, sent: Sent, binary: bool) -> pa.Array:
    if pa.types.is_null(column.type) or not len(column):
        return pa.nulls(len(column), _BYTES)
    if sent.source.id == "varchar" or (binary and sent.source.id == "blob"):
        return column.cast(_BYTES)
    if binary and sent.kind.name in _NUMBERS:
        return _like(column, _packed(_numbers(column).astype(_NUMBERS[sent.kind.name])))
    if binary and (encoder := _BINARY.get(sent.kind.name)):
        return _like(column, encoder(column, sent))
    return _text(column, sent).cast(_BYTES)


def _text(column: pa.Array, sent: Sent) -> pa.Array:
    match sent.kind.name:
        case "int2" | "int4" | "int8":
            return column.cast(pa.large_string())
        case "bool":
            return pc.if_else(column, "t", "f")
        case "float4" | "float8":
            texts = column.cast(pa.large_string())
            if pc.all(pc.is_finite(column)).as_py():
                return texts
            return pc.replace_substring(pc.replace_substring(texts, "inf", "Infinity"), "nan", "NaN")
        case "timestamptz" if sent.zone != "UTC":
            return _in_zone(column, sent)
        case "date" | "timestamp" | "timestamptz":
            return _moments_as_text(column, sent)
        case "time":
            return _computed(_in_microseconds(column, pa.time64("us")), "v::VARCHAR")
        case "interval":
            return _computed(column, "replace(v::VARCHAR, 'month', 'mon')")
        case "numeric" if sent.digits:  # DuckDB writes no 0 before the point if there is no room for a 1
            precision, scale = sent.digits
            return _computed(
                column, f"v::DECIMAL({min(precision + (precision == scale), 38)}, {scale})::VARCHAR"
            )
        case "bytea":
            return _computed(column, r"'\x' || lower(hex(v))")
    value = f"CAST(v AS {sent.source})"
    return _computed(column, as_text(value, sent.source) if sent.kind.name == "json" else f"{value}::VARCHAR")


def _in_zone(column: pa.Array, sent: Sent) -> pa.Array:
    """An instant whose offset is not whole minutes, as before standard time, stays in UTC."""
    local = f"timezone({text(sent.zone)}, v)"
    offset = f"((epoch_us({local}) - epoch_us(v)) // 1000000)"
    texts = _computed(
        _in_microseconds(column, pa.timestamp("us", "UTC")),
        f"CASE WHEN v BETWEEN '1600-01-01' AND '9999-01-01' THEN CASE WHEN {offset} % 60 = 0 THEN {local}::VARCHAR "
        f"|| regexp_replace(printf('%s%02d:%02d', if({offset} < 0, '-', '+'), abs({offset}) // 3600, "
        f"abs({offset}) // 60 % 60), ':00$', '') END END",
    )
    return pc.coalesce(texts.cast(_BYTES), _moments_as_text(column, sent).cast(_BYTES))


def _moments_as_text(column: pa.Array, sent: Sent) -> pa.Array:
    zone = "+00" if sent.kind.name == "timestamptz" else ""
    if sent.kind.name != "date":
        column = _in_microseconds(column, pa.timestamp("us"))
        ticks = _numbers(column.view(pa.int64()))
        if ticks.min() >= _YEAR_1 and ticks.max() < _YEAR_10000:  # Arrow is quicker, and right for these
            texts = pc.ascii_rtrim(pc.ascii_rtrim(column.cast(pa.large_string()), "0"), ".")
            return _like(column, _joined(texts.cast(_BYTES), _constant(zone.encode())))
    return _computed(
        column,
        f"CASE WHEN isinf(v) THEN v::VARCHAR WHEN v >= '0001-01-01' THEN v::VARCHAR || '{zone}' "
        f"ELSE replace(v::VARCHAR, ' (BC)', '') || '{zone} BC' END",
    )


def _in_microseconds(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Nanoseconds are cut off. The largest and smallest values, which are DuckDB's infinities, stay."""
    if column.type.unit == "us":
        return column.view(kind)
    ticks = _numbers(column.view(pa.int64()))
    scaled = ticks // 1000 if column.type.unit == "ns" else ticks * {"s": 10**6, "ms": 1000}[column.type.unit]
    return pa.array(np.where(np.abs(ticks) == 2**63 - 1, ticks, scaled), mask=~present(column)).view(kind)


def _since_2000(ticks: NDArray[Any], per_day: int) -> pa.Array:
    limits = np.iinfo(ticks.dtype)
    shifted = np.where(ticks == limits.max, ticks, ticks - _DAYS_TO_2000 * per_day)
    return _packed(np.where(ticks == -limits.max, limits.min, shifted).astype(ticks.dtype.newbyteorder(">")))


def _timestamps(column: pa.Array, sent: Sent) -> pa.Array:
    return _since_2000(_numbers(_in_microseconds(column, pa.int64())), 86_400 * 10**6)


def _intervals(column: pa.Array, sent: Sent) -> pa.Array:
    parts = _computed(
        column,
        "{micros: (hour(v) * 60 + minute(v)) * 60000000 + microsecond(v), "
        "days: day(v), months: year(v) * 12 + month(v)}",
    )
    packed = np.empty(len(column), [("micros", ">i8"), ("days", ">i4"), ("months", ">i4")])
    for name in ("micros", "days", "months"):
        packed[name] = _numbers(parts.field(name))
    return _packed(packed)


def _decimals(column: pa.Array, sent: Sent) -> pa.Array:
    """Four numbers, then the digits in base 10,000 without the zeros at either end."""
    texts, width = _text(column, sent).fill_null("0"), 4 * _GROUPS
    padded = _computed(
        texts,
        f"lpad(split_part(ltrim(v, '-'), '.', 1), {width}, '0') || rpad(split_part(v, '.', 2), {width}, '0')",
    )
    digits = np.frombuffer(padded.buffers()[2], np.uint8, 2 * width * len(column)).reshape(len(column), -1, 4)
    groups = (digits - ord("0")) @ np.array([1000, 100, 10, 1], np.uint16)
    begun = np.logical_or.accumulate(groups > 0, axis=1)
    kept = begun & np.logical_or.accumulate(groups[:, ::-1] > 0, axis=1)[:, ::-1]
    count, weight = kept.sum(axis=1), np.where(begun[:, -1], begun.sum(axis=1) - _GROUPS - 1, 0)
    sign, scale = 0x4000 * _numbers(pc.starts_with(texts, "-")), sent.digits[1] if sent.digits else 0
    head = np.column_stack([count, weight, sign, np.full(len(column), scale)]).astype(">i2")
    return _joined(_packed(head), _cut(groups[kept].astype(">i2"), np.append(0, 2 * count.cumsum())))


_BINARY: dict[str, Callable[[pa.Array, Sent], pa.Array]] = {
    "date": lambda column, sent: _since_2000(_numbers(column.view(pa.int32())), 1),
    "time": lambda column, sent: _packed(_numbers(_in_microseconds(column, pa.int64())).astype(">i8")),
    "timestamp": _timestamps,
    "timestamptz": _timestamps,
    "interval": _intervals,
    "numeric": _decimals,
    "uuid": lambda column, sent: _computed(column, "unhex(replace(v::VARCHAR, '-', ''))").cast(_BYTES),
}


def _arrays(column: pa.Array, sent: Sent, binary: bool) -> pa.Array:
    items = _plain(column.flatten(), sent, binary)
    counts = _numbers(pc.list_value_length(column)).astype(np.int64)
    bounds = np.append(0, counts.cumsum())
    if not binary:
        inner = pc.binary_join(pa.LargeListArray.from_arrays(bounds, _quoted(items)), _constant(b","))
        return _like(column, _joined(_constant(b"{"), inner, _constant(b"}")))
    sized = _joined(_packed(_sizes(items).astype(">i4")), items)
    nulls = np.diff(np.append(0, (~present(items)).cumsum())[bounds])
    head = np.column_stack([counts > 0, nulls > 0, np.full(len(column), sent.kind.oid)]).astype(">i4")
    extent = _packed(np.column_stack([counts, np.ones_like(counts)]).astype(">i4"))
    inner = pc.binary_join(pa.LargeListArray.from_arrays(bounds, sized), _constant(b""))
    return _like(column, _joined(_packed(head), pc.if_else(pa.array(counts > 0), extent, None), inner))


def _quoted(items: pa.Array) -> pa.Array:
    escaped = pc.replace_substring(pc.replace_substring(items, "\\", "\\\\"), '"', '\\"')
    special = pc.match_substring_regex(items, r'(?i)^(null)?$|[{},"\\\s\v]')
    return pc.if_else(special, _joined(_constant(b'"'), escaped, _constant(b'"')), items).fill_null(b"NULL")


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=NOTHING_FETCHED | {"threads": 1, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
    return database


def _computed(column: pa.Array, expression: str) -> pa.Array:
    """SQL over the column `v`."""
    with _database().cursor() as cursor:
        rows = cursor.from_arrow(pa.table({"v": column})).project(expression).to_arrow_table()
    return rows.column(0).combine_chunks()


def _numbers(column: pa.Array) -> NDArray[Any]:
    """Null is zero."""
    filled = column.fill_null(pa.scalar(0).cast(column.type)) if column.null_count else column
    return np.asarray(filled.to_numpy(zero_copy_only=False))


def _sizes(values: pa.Array) -> NDArray[np.int64]:
    sizes = np.diff(_bounds(values))
    return np.where(present(values), sizes, -1) if values.null_count else sizes


def _bounds(values: pa.Array) -> NDArray[np.int64]:
    if not len(values):
        return NO_ROWS.bounds
    return np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)


def _packed(rows: NDArray[Any]) -> pa.Array:
    """The bytes of each row."""
    return _cut(rows, np.arange(len(rows) + 1) * (rows.nbytes // max(len(rows), 1)))


def _cut(data: NDArray[Any], bounds: NDArray[np.int64]) -> pa.Array:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data.reshape(-1).view(np.uint8))]
    return pa.Array.from_buffers(_BYTES, len(bounds) - 1, buffers)


def _like(column: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(column.is_valid(), values, None) if column.null_count else values


def _constant(value: bytes) -> pa.Scalar:
    return pa.scalar(value, _BYTES)


def _joined(*pieces: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*pieces, _constant(b""), null_handling="replace")
