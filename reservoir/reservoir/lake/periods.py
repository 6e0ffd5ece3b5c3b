"""Which period, an hour, a day or a month in UTC, each row belongs to."""

from typing import Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.columns import KEY_FIELDS, Column, Columns, find
from reservoir.lake.types import INSTANT
from reservoir.settings import Period

Numbers = npt.NDArray[np.int64]
_UNITS: dict[Period, Literal["h", "D", "M"]] = {"hour": "h", "day": "D", "month": "M"}
_HOUR = 3_600_000_000
FIRST_INSTANT, LAST_INSTANT = -62_135_596_800_000_000, 253_402_300_799_999_999  # years 1 to 9999
# A plain number counts milliseconds, as in Kafka itself.
_MICROSECONDS = {"timestamp": 1, "local_timestamp": 1, "date": 24 * _HOUR, "long": 1000, "double": 1000}
_TIME_KINDS = {*_MICROSECONDS, "timestamp_ns", "local_timestamp_ns", "string", "null"}


def event_time_columns(columns: Columns, path: str) -> list[list[Column]]:
    """The ways down to the columns of a field, such as `at` or `source.at`, that can hold a time."""
    if found := find(columns, path):
        return [[column] for column in found if column.type.kind in _TIME_KINDS]
    head, _, rest = path.partition(".")
    parents = find(columns, head) if rest else []
    return [[parent, *way] for parent in parents for way in event_time_columns(parent.type.fields, rest)]


def check_event_time(columns: Columns, path: str | None, table: str) -> None:
    labels = [column.label for column in columns if column.label != KEY_FIELDS]
    if path is None or not labels or event_time_columns(columns, path):
        return
    problem = "holds no dates or times" if path in labels else "is not a column"
    hint = "" if path in labels else suggestion(path, labels) or f" The columns are {', '.join(labels[:40])}."
    raise ReservoirError(
        f"The event time of table {table} is set to `{path}`, which {problem}.{hint} "
        f"Correct `event_time` under [tables.{table}], or `--event-time`. Nothing was written."
    )


def event_times(batch: pa.RecordBatch, columns: Columns, event_time: str | None) -> Numbers:
    """Microseconds from 1970. A row with no event time goes by its `_timestamp`."""
    times = []
    for way in event_time_columns(columns, event_time) if event_time else []:
        values = batch[way[0].name]
        for column in way[1:]:
            values = pc.struct_field(values, [column.name])
        times.append(_microseconds(values, way[-1].type.kind))
    if not times or times[0].null_count:
        times = [pc.coalesce(*times, batch["_timestamp"].view(pa.int64())).fill_null(0)]
    instants: Numbers = np.clip(times[0].to_numpy(), FIRST_INSTANT, LAST_INSTANT)
    return instants


def period_numbers(instants: Numbers, period: Period) -> Numbers:
    """Count periods from 1970."""
    if period != "month":
        return instants // (_HOUR if period == "hour" else 24 * _HOUR)
    days = instants // (24 * _HOUR)
    starts = run_starts(days)  # calendar arithmetic is slow, and neighbours mostly share their day
    months = days[starts].view("M8[D]").astype("M8[M]").view(np.int64)
    return np.repeat(months, np.diff(starts, append=len(days)))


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
    pattern = r"^(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<time>\d\d:\d\d)[:\d.,]* ?(?P<zone>[+-]\d\d:?\d\d)?)?"
    day, time, zone = pc.extract_regex(text, pattern).flatten()
    time, zone = pc.if_else(pc.equal(time, ""), "00:00", time), pc.if_else(pc.equal(zone, ""), "+0000", zone)
    whole = pc.binary_join_element_wise(day, time, pc.replace_substring(zone, ":", ""), " ")
    return pc.strptime(whole, "%Y-%m-%d %H:%M %z", "us", error_is_null=True).view(pa.int64())


def run_starts(numbers: Numbers) -> Numbers:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.concatenate(([len(numbers) > 0], numbers[1:] != numbers[:-1])))


def period_name(number: int, period: Period) -> str:
    """Such as `2013-01`, `2013-01-31` or `2013-01-31T23`."""
    return str(np.datetime64(number, _UNITS[period]))
