"""The time by which a row is partitioned."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.columns import KEY_FIELDS, Column, Columns, find
from reservoir.lake.periods import Numbers
from reservoir.lake.rows import Rows, arrange
from reservoir.lake.types import INSTANT

FIRST_INSTANT, LAST_INSTANT = -62_135_596_800_000_000, 253_402_300_799_999_999  # years 1 to 9999
# A plain number counts milliseconds, as in Kafka itself.
_MICROSECONDS = {"timestamp": 1, "local_timestamp": 1, "date": 86_400_000_000, "long": 1000, "double": 1000}
_TIME_KINDS = {*_MICROSECONDS, "timestamp_ns", "local_timestamp_ns", "string", "null"}


def event_time_columns(columns: Columns, path: str) -> list[list[Column]]:
    """The ways down to the columns of a field, such as `at` or `source.at`, that can hold a time."""
    if found := find(columns, path):
        return [[column] for column in found if column.type.kind in _TIME_KINDS]
    head, _, rest = path.partition(".")
    parents = find(columns, head) if rest else []
    return [[parent, *way] for parent in parents for way in event_time_columns(parent.type.fields, rest)]


def check_event_time(columns: Columns, path: str | None, table: str, sample: Sequence[Rows]) -> None:
    """Refuse a field that is missing, or whose values in `sample` are not times."""
    labels = [column.label for column in columns if column.label != KEY_FIELDS]
    if path is None or not labels:
        return
    if ways := event_time_columns(columns, path):
        found = [(_values(arrange(rows, columns), way), way[-1].type.kind) for rows in sample for way in ways]
        given = [(values, kind) for values, kind in found if values.null_count < len(values)]
        if not given or any(_microseconds(values, kind).null_count < len(values) for values, kind in given):
            return
    problem = "holds no dates or times" if ways or path in labels else "is not a column"
    hint = suggestion(path, labels) or f" The columns are {', '.join(labels[:40])}."
    raise ReservoirError(
        f"The event time of table {table} is set to `{path}`, which {problem}.{'' if path in labels else hint} "
        f"Correct `event_time` under [tables.{table}], or `--event-time`. Nothing was written."
    )


def _values(batch: pa.RecordBatch, way: list[Column]) -> pa.Array:
    values = batch[way[0].name]
    return pc.struct_field(values, [column.name for column in way[1:]]) if way[1:] else values


def event_times(batch: pa.RecordBatch, columns: Columns, event_time: str | None) -> Numbers:
    """Microseconds from 1970. A row with no event time goes by its `_timestamp`."""
    ways = event_time_columns(columns, event_time) if event_time else []
    times = [_microseconds(_values(batch, way), way[-1].type.kind) for way in ways]
    if not times or times[0].null_count:
        times = [pc.coalesce(*times, batch["_timestamp"].view(pa.int64())).fill_null(0)]
    instants: Numbers = np.clip(times[0].to_numpy(), FIRST_INSTANT, LAST_INSTANT)
    return instants


def _microseconds(values: pa.Array, kind: str) -> pa.Array:
    if kind == "null":
        return pa.nulls(len(values), pa.int64())
    if kind == "string":
        return _parsed(values)
    if kind.endswith("_ns"):
        return pc.divide(values, 1000)
    if values.type == INSTANT:
        return values.view(pa.int64())
    counts = (values.view(pa.int32()) if kind == "date" else values).cast(pa.float64(), safe=False)
    scaled = pc.multiply(counts, float(_MICROSECONDS[kind]))
    return pc.if_else(pc.less(pc.abs(scaled), 2.0**62), scaled, None).cast(pa.int64(), safe=False)


def _parsed(text: pa.Array) -> pa.Array:
    """ISO 8601 text as microseconds, to the minute; null for any other text."""
    pattern = (
        r"^(?P<day>\d{4}-\d\d-\d\d)(?:[Tt ](?P<time>\d\d:\d\d)[:\d.,]* ?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
    )
    day, time, zone = pc.extract_regex(text, pattern).flatten()
    time, zone = pc.if_else(pc.equal(time, ""), "00:00", time), pc.if_else(pc.equal(zone, ""), "+", zone)
    whole = pc.binary_join_element_wise(
        day, time, pc.ascii_rpad(pc.replace_substring(zone, ":", ""), 5, "0"), " "
    )
    return pc.strptime(whole, "%Y-%m-%d %H:%M %z", "us", error_is_null=True).view(pa.int64())
