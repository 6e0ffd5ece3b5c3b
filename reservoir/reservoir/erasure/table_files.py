"""Every data file of a table, whichever version it belongs to."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.erasure.log_editing import logged_paths
from reservoir.lake.rows import POSITION
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Table

Mask = npt.NDArray[np.bool_]
Test = Callable[[pa.Table], Mask]  # which of a file's rows are to go
PLACES = pa.schema([*((column, pa.int64()) for column in POSITION), ("_period", pa.string())])


@dataclass(frozen=True)
class Files:
    head: Snapshot
    live: list[str]
    old: dict[str, int]  # those of earlier versions only, with their sizes
    orphans: list[Any]  # a pyarrow FileInfo for each that no version holds

    @staticmethod
    def of(table: Table) -> "Files":
        """The folder is listed first, so a file that is committed meanwhile counts as live."""
        entries = table.folder.list(recursive=True)
        head = table.open()
        assert head
        live, logged = live_paths(head), logged_paths(head)
        held = set(live)
        others = [
            entry
            for entry in entries
            if entry.is_file and entry.path.startswith("_period=") and entry.path not in held
        ]
        old = {entry.path: entry.size for entry in others if entry.path in logged}
        return Files(head, live, old, [entry for entry in others if entry.path not in logged])


def live_paths(head: Snapshot) -> list[str]:
    return head.paths if len(head.files) else []


def parts(head: Snapshot, path: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A file's row groups, with the columns that the file itself has."""
    count = 0
    with head.folder.errors(f"read {path}"), head.folder.filesystem.open_input_file(path) as source:
        parquet = pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)
        wanted = columns and [column for column in columns if column in parquet.schema_arrow.names]
        for group in range(parquet.num_row_groups):
            if len(rows := parquet.read_row_group(group, wanted, use_threads=False)):
                yield head.numbered(rows, count)
                count += len(rows)


def places(head: Snapshot, paths: Iterable[str], test: Test, columns: list[str] | None = None) -> pa.Table:
    """The positions and periods of the rows that pass the test. It needs only `columns`, if they are given."""
    found = [PLACES.empty_table()]
    for path in paths:
        period = path.partition("/")[0].removeprefix("_period=")
        for rows in parts(head, path, columns):
            if len(chosen := rows.select(POSITION).filter(test(rows))):
                found.append(chosen.append_column("_period", pa.repeat(period, len(chosen))).cast(PLACES))
    return pa.concat_tables(found)
