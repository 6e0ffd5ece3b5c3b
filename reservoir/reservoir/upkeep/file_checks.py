"""Checking a table's files against its log."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from reservoir.errors import ReservoirError
from reservoir.lake.rows import POSITION
from reservoir.lake.snapshot import Snapshot

_MILLISECOND = 999  # the log cuts times to milliseconds, and readers allow for that
Complain = Callable[[str], None]


def checked_positions(head: Snapshot, complain: Complain) -> Iterator[pa.Table]:
    """Read every value of every file, a row group at a time, and yield the rows' positions."""
    told = {
        name: _numbers(values) if name.startswith(("min.", "max.")) else values
        for name, values in zip(head.files.column_names, head.files.columns, strict=True)
        # Of a wide table's columns, only a few have statistics.
        if values.null_count < len(values) or not name.startswith(("min.", "max.", "null_count."))
    }
    logged = pa.table({name: values for name, values in told.items() if values is not None})
    for batch in logged.to_batches(1000):
        for file in batch.to_pylist():
            try:
                with head.folder.errors("read it"):
                    yield from _read(head, file, complain)
            except ReservoirError as error:
                missing = isinstance(error.__cause__, FileNotFoundError)
                complain(
                    f"{file['path']} is missing" if missing else f"{file['path']} cannot be read. {error}"
                )


def _read(head: Snapshot, file: Mapping[str, Any], complain: Complain) -> Iterator[pa.Table]:
    path = file["path"]
    with head.folder.filesystem.open_input_file(path) as source:
        if source.size() != file["size_bytes"]:
            complain(f"{path} has {source.size():,} bytes, but the log says {file['size_bytes']:,}")
        if not path.startswith(f"_period={file['partition._period']}/"):
            complain(f"{path} lies outside period {file['partition._period']}, where the log puts it")
        parquet = pq.ParquetFile(source, page_checksum_verification=True)
        nulls = {name: 0 for name in parquet.schema_arrow.names if file.get(f"null_count.{name}") is not None}
        count, wrong = 0, set[str]()
        for group in range(parquet.num_row_groups):
            rows = head.numbered(parquet.read_row_group(group), count)
            count += len(rows)
            columns = zip(rows.column_names, rows.columns, strict=True)
            wrong.update(name for name, values in columns if _out_of_range(values, name, file))
            nulls = {name: total + rows[name].null_count for name, total in nulls.items()}
            placed = rows.select(POSITION) if head.facts.is_view else rows.select(POSITION).drop_null()
            if len(placed) < len(rows):
                complain(f"{path} has rows without a position")
            yield placed
    if file["num_records"] not in (None, count):
        complain(f"{path} has {count:,} rows, but the log says {file['num_records']:,}")
    wrong.update(name for name, total in nulls.items() if total != file[f"null_count.{name}"])
    if wrong:
        complain(
            f"{path} disagrees with the log's statistics of {', '.join(sorted(wrong))}, which can hide rows"
        )


def _out_of_range(values: pa.ChunkedArray, name: str, file: Mapping[str, Any]) -> bool:
    low, high = file.get(f"min.{name}"), file.get(f"max.{name}")
    if (low is None and high is None) or values.null_count == len(values):
        return False
    least, greatest = (bound.as_py() for bound in pc.min_max(_numbers(values)).values())
    slack = _MILLISECOND if pa.types.is_timestamp(values.type) else 0
    return (low is not None and least < low - slack) or (high is not None and greatest > high + slack)


def _numbers(values: pa.ChunkedArray) -> "pa.ChunkedArray | None":
    """None for the types that we neither measure nor prune by."""
    if pa.types.is_date32(values.type):
        return values.cast(pa.int32())
    ranged = pa.types.is_timestamp(values.type) or pa.types.is_integer(values.type)
    return values.cast(pa.int64()) if ranged else None
