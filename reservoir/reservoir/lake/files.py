"""Phase one of a commit: rows become uniquely named Parquet files, one for each period."""

import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from reservoir.lake.event_time import event_times
from reservoir.lake.facts import Facts
from reservoir.lake.periods import Numbers, period_name, period_numbers, run_starts
from reservoir.lake.rows import file_schema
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
    measured, encodings = measured_columns(facts), _encodings(batches[0].schema)
    periods = list(_by_period(batches, np.concatenate(numbers)))

    def write_next(_: int) -> AddAction:
        number, rows = periods.pop()
        return _write(folder, period_name(number, facts.period), rows.schema, [rows], measured, encodings)

    # Closing a file waits: briefly for fsync, and half a second on HDFS.
    with folder.errors("write a file"), ThreadPoolExecutor(2 if folder.local else 64) as threads:
        files = list(threads.map(write_next, range(len(periods))))
        folder.sync(file.path for file in files)
    return files


def stage_parts(folder: Folder, facts: Facts, period: str, parts: Iterable[pa.Table]) -> AddAction:
    """Write one period's arranged rows durably as one file, holding only one part at a time."""
    schema = file_schema(facts.columns)
    with folder.errors("write a file"):
        file = _write(folder, period, schema, parts, measured_columns(facts), _encodings(schema))
        folder.sync([file.path])
    return file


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


def _encodings(schema: pa.Schema) -> dict[str, object]:
    """Whole numbers and times are stored as differences: as small as with a dictionary, and twice as quick."""
    footers: list[pq.FileMetaData] = []
    pq.write_table(schema.empty_table(), pa.MockOutputStream(), metadata_collector=footers)
    leaves = list(footers[0].schema)
    return {
        "column_encoding": {
            leaf.path: "DELTA_BINARY_PACKED" for leaf in leaves if leaf.physical_type == "INT64"
        },
        "use_dictionary": [leaf.path for leaf in leaves if leaf.physical_type != "INT64"],
        "dictionary_pagesize_limit": 2**18,  # unique text is found out early
    }


def _write(
    folder: Folder,
    period: str,
    schema: pa.Schema,
    parts: Iterable[pa.Table],
    measured: Sequence[str],
    encodings: Mapping[str, object],
) -> AddAction:
    path = f"_period={period}/{uuid.uuid4().hex}.parquet"
    footers: list[pq.FileMetaData] = []
    with folder.create(path) as sink:
        with pq.ParquetWriter(
            sink,
            schema,
            write_batch_size=16_384,
            compression="snappy",
            store_schema=False,
            write_page_checksum=True,
            metadata_collector=footers,
            **encodings,
        ) as writer:
            for rows in parts:
                # The writer pays for each slice of each column.
                sliced = rows.column(0).num_chunks > 4 + len(rows) // 2000
                writer.write_table(rows.combine_chunks() if sliced else rows, ROW_GROUP)
        size = sink.tell()
    statistics = file_statistics(footers[0], schema, measured)
    return AddAction(path, size, {"_period": period}, int(time.time() * 1000), True, statistics)
