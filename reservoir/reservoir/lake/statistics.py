"""The ranges of values that the log records for each file, for readers to skip files by."""

import json
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

import pyarrow as pa

from reservoir.lake.event_time import FIRST_INSTANT, LAST_INSTANT, event_time_columns
from reservoir.lake.facts import Facts
from reservoir.lake.rows import SYSTEM, table_schema
from reservoir.lake.types import INSTANT

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_MEASURED = (pa.int64(), INSTANT, pa.date32())
_MEASURED_COLUMNS = 32
_EPOCH = datetime(1970, 1, 1)


def measured_columns(facts: Facts) -> list[str]:
    """These have a range in every file that has the column, since new columns only come last."""
    ways = event_time_columns(facts.columns, facts.event_time) if facts.event_time else []
    always = {*SYSTEM.names, *(way[0].name for way in ways)}
    ordered = [field.name for field in table_schema(facts.columns) if field.type in _MEASURED]
    return [name for number, name in enumerate(ordered) if number < _MEASURED_COLUMNS or name in always]


def file_statistics(footer: "pq.FileMetaData", schema: pa.Schema, measured: Mapping[str, int]) -> str:
    """`measured` has each column's place among the file's leaves."""
    lows: dict[str, object] = {}
    highs: dict[str, object] = {}
    nulls: dict[str, int] = {}
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    for name, leaf in measured.items():
        parts = [group.column(leaf).statistics for group in groups]
        nulls[name] = sum(part.null_count for part in parts)
        if ranged := [part for part in parts if part.has_min_max]:
            low, high = min(part.min_raw for part in ranged), max(part.max_raw for part in ranged)
            if bounds := _bounds(low, high, schema.field(name).type):
                lows[name], highs[name] = bounds
    return json.dumps(
        {"numRecords": footer.num_rows, "minValues": lows, "maxValues": highs, "nullCount": nulls}
    )


def _bounds(low: int, high: int, kind: pa.DataType) -> tuple[object, object] | None:
    """A range as the log spells it; None for times that it cannot spell."""
    if kind == pa.int64():
        return low, high
    scale = 1 if kind == INSTANT else 86_400_000_000
    if low * scale < FIRST_INSTANT or high * scale > LAST_INSTANT:
        return None
    first, last = (_EPOCH + timedelta(microseconds=end * scale) for end in (low, high))
    if kind == INSTANT:  # cut to milliseconds, as Delta's readers expect
        return first.isoformat(timespec="milliseconds") + "Z", last.isoformat(timespec="milliseconds") + "Z"
    return date.isoformat(first), date.isoformat(last)
