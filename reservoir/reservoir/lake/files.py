"""Phase one of a commit: rows become uniquely named Parquet files, one for each period."""

import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from reservoir.lake.facts import Facts
from reservoir.lake.periods import (
    Numbers,
    event_times,
    period_name,
    period_numbers,
    run_starts,
)
from reservoir.lake.statistics import file_statistics, measured_columns
from reservoir.lake.storage import Folder

ROW_GROUP = 122_880  # DuckDB's own size, and the unit by which it shares a scan among cores


def stage(folder: Folder, facts: Facts, batches: list[pa.RecordBatch]) -> list[AddAction]:
    """Write arranged rows durably. No reader sees them until they are committed.

    `batches` is emptied, so that the rows are not held twice.
    """
    if not batches:
        return []
    numbers = [
        period_numbers(event_times(batch, facts.columns, facts.event_time), facts.period) for batch in batches
    ]
    measured = measured_columns(facts)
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
    statistics = file_statistics(footers[0], rows.schema, measured)
    return AddAction(path, size, {"_period": period}, int(time.time() * 1000), True, statistics)
