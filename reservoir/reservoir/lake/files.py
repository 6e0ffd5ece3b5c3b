"""Phase one of a commit: rows become uniquely named Parquet files, one for each period."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from reservoir.lake.facts import Facts
from reservoir.lake.periods import (
    FIRST_INSTANT,
    LAST_INSTANT,
    Numbers,
    event_time_columns,
    event_times,
    period_name,
    period_numbers,
    run_starts,
)
from reservoir.lake.rows import SYSTEM
from reservoir.lake.storage import Folder
from reservoir.lake.types import INSTANT

ROW_GROUP = 122_880  # DuckDB's own size, and the unit by which it shares a scan among cores
_MEASURED = (pa.int64(), INSTANT, pa.date32())
_MEASURED_COLUMNS = 32
_EPOCH = datetime(1970, 1, 1)


def stage(folder: Folder, facts: Facts, batches: list[pa.RecordBatch]) -> list[AddAction]:
    """Write arranged rows durably. No reader sees them until they are committed.

    `batches` is emptied, so that the rows are not held twice.
    """
    if not batches:
        return []
    numbers = [
        period_numbers(event_times(batch, facts.columns, facts.event_time), facts.period) for batch in batches
    ]
    measured = _measured(batches[0].schema, facts)
    periods = list(_by_period(batches, np.concatenate(numbers)))

    def write_next(_: int) -> AddAction:
        number, rows = periods.pop()
        return _write(folder, period_name(number, facts.period), rows, measured)

    # Closing a file waits: briefly for fsync, and half a second on HDFS.
    with folder.errors("write a file"), ThreadPoolExecutor(2 if folder.local else 64) as threads:
        files = list(threads.map(write_next, range(len(periods))))
        folder.sync(file.path for file in files)
    return files


def _by_period(batches: list[pa.RecordBatch], numbers: Numbers) -> Iterator[tuple[int, pa.Table]]:
    rows = pa.Table.from_batches(batches)
    batches.clear()
    starts = run_starts(numbers)
    if len(starts) > 8 + len(numbers) // 200:  # scattered: one sort is cheaper than many slices
        order = np.argsort(numbers, kind="stable")
        for index, field in enumerate(rows.schema):
            rows = rows.set_column(index, field, rows.column(index).take(order))
        numbers = numbers[order]
        starts = run_starts(numbers)
    runs: dict[int, list[pa.Table]] = {}
    for start, length in zip(starts.tolist(), np.diff(starts, append=len(numbers)).tolist(), strict=True):
        runs.setdefault(int(numbers[start]), []).append(rows.slice(start, length))
    for number, slices in runs.items():
        yield number, pa.concat_tables(slices)


def _measured(schema: pa.Schema, facts: Facts) -> list[str]:
    """The columns whose ranges go into the log, for readers to skip files by."""
    ways = event_time_columns(facts.columns, facts.event_time) if facts.event_time else []
    always = {*SYSTEM.names, *(way[0].name for way in ways)}
    ordered = [field.name for field in schema if field.type in _MEASURED]
    return [name for number, name in enumerate(ordered) if number < _MEASURED_COLUMNS or name in always]


def _write(folder: Folder, period: str, rows: pa.Table, measured: Sequence[str]) -> AddAction:
    path = f"_period={period}/{uuid.uuid4().hex}.parquet"
    footers: list[pq.FileMetaData] = []
    with folder.create(path) as sink:
        pq.write_table(
            rows,
            sink,
            row_group_size=ROW_GROUP,
            compression="zstd",
            compression_level=1,
            store_schema=False,
            metadata_collector=footers,
        )
        size = sink.tell()
    statistics = _statistics(footers[0], rows.schema, measured)
    return AddAction(path, size, {"_period": period}, int(time.time() * 1000), True, statistics)


def _statistics(footer: pq.FileMetaData, schema: pa.Schema, measured: Sequence[str]) -> str:
    lows: dict[str, object] = {}
    highs: dict[str, object] = {}
    nulls: dict[str, int] = {}
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    leaves = {footer.schema.column(leaf).path: leaf for leaf in range(footer.num_columns)}
    for name in measured:
        parts = [group.column(leaves[name]).statistics for group in groups]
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
