"""Any number of positions, put in order within bounded memory."""

import glob
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.errors import ReservoirError
from reservoir.lake.periods import Numbers
from reservoir.project import Project

Flags = npt.NDArray[np.bool_]
ROW, DELETED, REJECT = range(3)
WINDOW = 2_000_000
_MEMORY = "256MB"
_SCHEMA = pa.schema(dict.fromkeys(["epoch", "part", "place", "kind"], pa.int64()))


@dataclass(frozen=True)
class Window:
    """Ascending offsets of one partition. No offset is split between two windows."""

    epoch: int
    partition: int
    offsets: Numbers
    kinds: Numbers  # for each offset, what lies there. At one offset, they ascend too


def windows(
    project: Project, rows: Iterable[pa.Table], rejects: Iterable[pa.Table], deleted: Iterable[pa.Table] = ()
) -> Iterator[Window]:
    """Sort tables of epochs, partitions and offsets. All are read before the first window is yielded."""
    with tempfile.TemporaryDirectory(dir=project.state.folder("spill")) as spill:
        unsorted = f"{spill}/positions.parquet"
        with pq.ParquetWriter(unsorted, _SCHEMA, use_dictionary=False, compression="zstd") as writer:
            for kind, tables in [(ROW, rows), (REJECT, rejects), (DELETED, deleted)]:
                for table in tables:
                    writer.write_table(pa.table([*table.columns, pa.repeat(kind, len(table))], _SCHEMA))
        try:
            config = {"memory_limit": _MEMORY, "temp_directory": spill, "threads": "2"}
            with duckdb.connect(config=dict(config)) as database:
                database.execute("SET enable_progress_bar = false")
                ordered = database.read_parquet(glob.escape(unsorted), hive_partitioning=False).order("ALL")
                yield from _cut(ordered.to_arrow_reader(WINDOW))
        except duckdb.Error as error:
            raise ReservoirError(f"Could not sort the table's positions in {spill}: {error}") from None


def _cut(batches: Iterable[pa.RecordBatch]) -> Iterator[Window]:
    held = np.empty((4, 0), np.int64)
    for batch in batches:
        if held.size:
            # This batch may repeat the last position, so that one waits for it.
            ties = int((held[:3] == held[:3, -1:]).all(axis=0).sum())
            yield from _by_partition(held[:, :-ties])
            held = held[:, -ties:]
        held = np.hstack([held, np.stack([column.to_numpy() for column in batch.columns])])
    yield from _by_partition(held)


def _by_partition(block: Numbers) -> Iterator[Window]:
    starts = np.flatnonzero(np.diff(block[:2]).any(axis=0)) + 1
    for epochs, partitions, offsets, kinds in np.hsplit(block, starts) if block.size else []:
        yield Window(int(epochs[0]), int(partitions[0]), offsets, kinds)
