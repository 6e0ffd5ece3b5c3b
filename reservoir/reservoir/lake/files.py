"""Phase one of a commit: rows become uniquely named Parquet files, one for each period."""

import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from reservoir.lake.event_time import event_times
from reservoir.lake.facts import Facts
from reservoir.lake.periods import period_name, period_numbers, run_starts
from reservoir.lake.rows import file_schema
from reservoir.lake.statistics import file_statistics, measured_columns
from reservoir.lake.storage import Folder

ROW_GROUP = 122_880  # DuckDB's own size, and the unit by which it shares a scan among cores
SORTED_ROW_GROUP = 32_768  # a look-up in a sorted file decodes one


def stage(folder: Folder, facts: Facts, batches: list[pa.RecordBatch]) -> list[AddAction]:
    """Write arranged rows durably. No reader sees them until they are committed.

    `batches` is emptied, so that the rows are not held twice.
    """
    if not batches:
        return []
    rows, runs = _by_period(batches, facts)
    writer = _FileWriter(folder, facts)

    def write(number: int) -> AddAction:
        slices = [rows.slice(start, length) for start, length in runs[number]]
        return writer.write(period_name(number, facts.period), [pa.concat_tables(slices)])

    # Closing a file waits: briefly for fsync, and half a second on HDFS.
    with folder.errors("write a file"), ThreadPoolExecutor(2 if folder.local else 128) as threads:
        files = list(threads.map(write, runs))
        folder.sync(file.path for file in files)
    return files


def stage_parts(folder: Folder, facts: Facts, period: str, parts: Iterable[pa.Table]) -> AddAction:
    """Write one period's arranged rows durably as one file, holding only one part at a time."""
    with folder.errors("write a file"):
        file = _FileWriter(folder, facts).write(period, parts)
        folder.sync([file.path])
    return file


def _by_period(
    batches: list[pa.RecordBatch], facts: Facts
) -> tuple[pa.Table, dict[int, list[tuple[int, int]]]]:
    """All the rows, and for each period the start and length of its runs among them."""
    times = (event_times(batch, facts.columns, facts.event_time) for batch in batches)
    numbers = np.concatenate([period_numbers(instants, facts.period) for instants in times])
    rows = pa.Table.from_batches(batches)
    batches.clear()
    starts = run_starts(numbers)
    if len(starts) > 8 + len(numbers) // 200:  # scattered: one sort is cheaper than many slices
        order = np.argsort(numbers, kind="stable")
        schema, columns = rows.schema, rows.columns
        del rows  # so that only one column is held twice
        for index, column in enumerate(columns):
            columns[index] = column.take(order)
        rows, numbers = pa.Table.from_arrays(columns, schema=schema), numbers[order]
        starts = run_starts(numbers)
    runs: dict[int, list[tuple[int, int]]] = {}
    for start, length in zip(starts.tolist(), np.diff(starts, append=len(numbers)).tolist(), strict=True):
        runs.setdefault(int(numbers[start]), []).append((start, length))
    return rows, runs


class _FileWriter:
    def __init__(self, folder: Folder, facts: Facts) -> None:
        self._folder = folder
        self._row_group = SORTED_ROW_GROUP if facts.sorted_by else ROW_GROUP
        self._schema = file_schema(facts.columns)
        footers: list[pq.FileMetaData] = []
        pq.write_table(self._schema.empty_table(), pa.MockOutputStream(), metadata_collector=footers)
        leaves = {leaf.path: leaf.physical_type for leaf in pq.ParquetSchema(footers[0])}
        places = {path: number for number, path in enumerate(leaves)}
        self._measured = {name: places[name] for name in measured_columns(facts)}
        self._options = {
            # Differences are as small as a dictionary for whole numbers and times, and twice as quick.
            "column_encoding": {
                path: "DELTA_BINARY_PACKED" for path, kind in leaves.items() if kind == "INT64"
            },
            "use_dictionary": [
                path for path, kind in leaves.items() if kind != "INT64" and path not in facts.digests
            ],
            "dictionary_pagesize_limit": 2**18,  # unique text is found out early
            "compression": {path: "none" if path in facts.digests else "snappy" for path in leaves},
            # Rows in order of a hash have any text anywhere, so its ranges would skip nothing.
            "write_statistics": not facts.sorted_by
            or [path for path, kind in leaves.items() if kind != "BYTE_ARRAY" or path == facts.sorted_by],
            "write_batch_size": 16_384,
            "write_page_checksum": True,
            "store_schema": False,
        }

    def write(self, period: str, parts: Iterable[pa.Table]) -> AddAction:
        path = f"_period={period}/{uuid.uuid4().hex}.parquet"
        footers: list[pq.FileMetaData] = []
        with self._folder.create(path) as sink:
            with pq.ParquetWriter(sink, self._schema, metadata_collector=footers, **self._options) as writer:
                for rows in parts:
                    # The writer pays for each slice of each column.
                    sliced = rows.column(0).num_chunks > 4 + len(rows) // 2000
                    writer.write_table(rows.combine_chunks() if sliced else rows, self._row_group)
            size = sink.tell()
        statistics = file_statistics(footers[0], self._schema, self._measured)
        return AddAction(path, size, {"_period": period}, int(time.time() * 1000), True, statistics)
