"""Brings one table's sketches up to date, by reading only the files that its writer has added since."""

import threading
from contextlib import suppress
from pathlib import Path

import duckdb
import msgspec
import pyarrow as pa

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.schedules.changes import writes
from reservoir.lake.snapshot import Snapshot
from reservoir.project import Project
from reservoir.query.engine import connect, run_query
from reservoir.query.failures import explained
from reservoir.query.reading import Reading
from reservoir.query.scans import file_rows
from reservoir.query.sql import name as quoted
from reservoir.upkeep.delta_log import DeltaLog
from reservoir_imp.catalogue.fields import own_columns, shown_rows
from reservoir_imp.catalogue.figures import column_profile
from reservoir_imp.catalogue.from_lake import row_count
from reservoir_imp.catalogue.model import Profile
from reservoir_imp.catalogue.parts import parts_of
from reservoir_imp.catalogue.sketches import array_of
from reservoir_imp.catalogue.sketching import Sketch, add_rows

METHOD = f"1 {duckdb.__version__}"  # sketches hold DuckDB's hashes, which may change with it


class Sketches(msgspec.Struct):
    method: str
    table_id: str
    version: int
    rows: int
    stored: list[str]  # the columns of the files
    shown: dict[str, str]  # the SQL that gave each column from those
    parts: list[Sketch]

    def profile(self, table: str) -> Profile:
        columns = tuple(column_profile(sketch, self.rows) for sketch in self.parts)
        return Profile(table=table, version=self.version, rows=self.rows, columns=columns)


def read_sketches(path: Path) -> Sketches | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(path.read_bytes(), type=Sketches, dec_hook=array_of)
    return None


def advanced(
    project: Project, head: Snapshot, old: Sketches | None, most_cells: float, stop: threading.Event | None
) -> Sketches | None:
    """The sketches of this version, or None if that takes reading over `most_cells`. `old` is used up."""
    reading, rows = Reading.of_files(head.name, head), row_count(head)
    try:
        with connect(project, OWNER) as database:
            database.execute("SET preserve_insertion_order = false; SET parquet_metadata_cache = true")

            def read(files: pa.Table, sketches: list[Sketch]) -> int:
                if not len(files):
                    return 0
                return add_rows(
                    sketches, shown_rows(database, reading, file_rows(project, database, head, files)), stop
                )

            empty = _empty_sketches(shown_rows(database, reading))
            stored, shown = (
                [each.name for each in reading.columns],
                {s.name: s.expression for s in reading.shown},
            )
            new = Sketches(METHOD, head.table_id, head.version, rows, stored, shown, empty)
            if old and _still_fits(old, new, reading) and (rows - old.rows) * len(empty) <= most_cells:
                known = {sketch.part: sketch for sketch in old.parts}
                parts = [known.get(sketch.part) or Sketch(sketch.part) for sketch in empty]
                with suppress(duckdb.Error, FileNotFoundError):  # upkeep has removed a file that it compacted
                    if (files := _added_since(head, old.version)) is not None and old.rows + read(
                        files, parts
                    ) == rows:
                        return msgspec.structs.replace(new, parts=parts)
            if rows * len(empty) > most_cells:
                return None
            if (count := read(head.files, empty)) != rows and empty:
                raise ReservoirError(
                    f"The files of table {head.name} hold {count:,} rows, but its log says {rows:,}. "
                    f"Run `reservoir table verify {head.name}`."
                )
            return new
    except duckdb.Error as error:
        raise explained(error, [head.name]) from None


def _empty_sketches(relation: duckdb.DuckDBPyRelation) -> list[Sketch]:
    return [Sketch(part) for name, kind in own_columns(relation).items() for part in parts_of(name, kind)]


def _still_fits(old: Sketches, new: Sketches, reading: Reading) -> bool:
    """Whether the old rows look as they did, with null in each new column."""
    if (old.method, old.table_id) != (new.method, new.table_id) or old.version > new.version:
        return False
    added = [column for column in reading.shown if column.name not in old.shown]
    return (
        old.shown.items() <= new.shown.items()
        and {sketch.part for sketch in old.parts} <= {sketch.part for sketch in new.parts}
        and all(column.source and column.source.name not in old.stored for column in added)
    )


def _added_since(head: Snapshot, version: int) -> pa.Table | None:
    """The files of all rows written since, compacted or not. None if rows were removed, or the log is short."""
    if version < head.version and version + 1 not in DeltaLog(head.folder).commits:
        return None
    paths: list[str] = []
    for write in writes(head, version):
        if write.removed:
            return None
        paths += write.added
    if head.folder.local:
        return pa.table({"path": paths})
    with head.folder.errors("read the sizes of files"):  # which the cache of remote files needs
        sizes = [file.size for file in head.folder.filesystem.get_file_info(paths)]
    return None if None in sizes else pa.table({"path": paths, "size_bytes": sizes})


def view_profile(project: Project, name: str) -> Profile:
    """Computed afresh, over stored rows."""
    with run_query(project, f"FROM {quoted(name)}", OWNER, committed=True) as result:
        sketches = _empty_sketches(result.relation)
        rows = add_rows(sketches, result.relation, None)
    columns = tuple(column_profile(sketch, rows) for sketch in sketches)
    return Profile(table=name, version=None, rows=rows, columns=columns)
