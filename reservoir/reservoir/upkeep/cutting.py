"""Phase one of a deletion or a rewind: files that hold certain positions are written again without them."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from reservoir.errors import ReservoirError
from reservoir.lake.deletions import Ranges
from reservoir.lake.files import stage_parts
from reservoir.lake.rows import POSITION
from reservoir.lake.snapshot import Snapshot

File = Mapping[str, Any]  # a row of `Snapshot.files`
_AT_ONCE = 3  # each holds a row group twice
_LOGGED = ["path", "partition._period", "num_records"]
_BOUNDS = [f"{end}.{column}" for column in POSITION for end in ("min", "max")]


@dataclass(frozen=True)
class Cut:
    add: list[AddAction]
    remove: list[str]
    rows: int  # that go


class Cutter:
    """It remembers each file's outcome, so after a lost race only the files that are new cost anything."""

    def __init__(self, ranges_for: Callable[[File], Ranges], periods: Collection[str] | None = None) -> None:
        """`ranges_for` gives at least the ranges that a file may hold. Only files of `periods` can hold any."""
        self._ranges_for, self._periods = ranges_for, periods
        self._done: dict[str, Cut] = {}

    def cut(self, head: Snapshot) -> Cut:
        """What to commit to this version, so that it holds none of the positions."""
        logged = [column for column in (*_LOGGED, *_BOUNDS) if column in head.files.column_names]
        files = [
            file
            for file in head.files.select(logged).to_pylist()
            if self._periods is None or file["partition._period"] in self._periods
        ]
        new = [file for file in files if file["path"] not in self._done]
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            for file, cut in zip(new, threads.map(lambda file: self._cut(head, file), new), strict=True):
                self._done[file["path"]] = cut
        cuts = [self._done[file["path"]] for file in files]
        return Cut(
            [file for cut in cuts for file in cut.add],
            [path for cut in cuts for path in cut.remove],
            sum(cut.rows for cut in cuts),
        )

    def _cut(self, head: Snapshot, file: File) -> Cut:
        path, count = file["path"], file["num_records"]
        ranges = self._ranges_for(file)
        held = sum(int(ranges.hold(rows).sum()) for rows in _positions(head, path)) if ranges else 0
        if held in (0, count):
            return Cut([], [path] if held else [], held)
        kept = filter(len, (_without(rows, ranges) for rows in head.row_groups(path, count)))
        rest = stage_parts(head.folder, head.facts, file["partition._period"], chain([next(kept)], kept))
        if json.loads(rest.stats)["numRecords"] != count - held:
            raise ReservoirError(
                f"{path} changed while it was read. Run `reservoir table verify {head.name}`."
            )
        return Cut([rest], [path], held)


def ranges_near(database: duckdb.DuckDBPyConnection, ranges: str) -> Callable[[File], Ranges]:
    """For a `Cutter`, from SQL for any number of ranges: only those within a file's bounds are fetched."""
    tests = ["_epoch >=", "_epoch <=", "_partition >=", "_partition <=", "stop >", "start <="]

    def near(file: File) -> Ranges:
        known = ((test, file.get(bound)) for test, bound in zip(tests, _BOUNDS, strict=True))
        within = " AND ".join(f"{test} {value}" for test, value in known if value is not None)
        with database.cursor() as cursor:
            return Ranges(cursor.sql(f"FROM ({ranges}) WHERE {within or 'true'}").to_arrow_table())

    return near


def _without(rows: pa.Table, ranges: Ranges) -> pa.Table:
    held = ranges.hold(rows)
    return rows.filter(~held) if held.any() else rows


def _positions(head: Snapshot, path: str) -> Iterator[pa.Table]:
    count = 0
    with head.folder.errors(f"read {path}"), head.folder.filesystem.open_input_file(path) as source:
        parquet = pq.ParquetFile(source, page_checksum_verification=True)
        stored = [column for column in POSITION if column in parquet.schema_arrow.names]
        for group in range(parquet.num_row_groups):
            yield head.numbered(rows := parquet.read_row_group(group, stored, use_threads=False), count)
            count += len(rows)
