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
from reservoir_imp.catalogue.sketching import LONG_BATCH, Sketch, add_rows

METHOD = f"2 {duckdb.__version__}"  # sketches hold DuckDB's hashes, which may change with it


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
    try:
        with connect(project, OWNER) as database:
            database.execute("SET preserve_insertion_order = false; SET parquet_metadata_cache = true")
            update = _Update(project, database, head, most_cells, stop)
            return (old and update.onto(old)) or update.afresh()
    except duckdb.Error as error:
        raise explained(error, [head.name]) from None


class _Update:
    def __init__(
        self,
        project: Project,
        database: duckdb.DuckDBPyConnection,
        head: Snapshot,
        most_cells: float,
        stop: threading.Event | None,
    ) -> None:
        self._project, self._database, self._head, self._stop = project, database, head, stop
        self._reading = reading = Reading.of_files(head.name, head)
        stored, shown = [each.name for each in reading.columns], {s.name: s.expression for s in reading.shown}
        empty = _empty_sketches(shown_rows(database, reading))
        self._new = Sketches(METHOD, head.table_id, head.version, row_count(head), stored, shown, empty)
        self._most_rows = most_cells / max(len(empty), 1)

    def onto(self, old: Sketches) -> Sketches | None:
        """None unless the table has only gained rows since."""
        more = self._new.rows - old.rows
        if more > self._most_rows or not _still_fits(old, self._new, self._reading):
            return None
        known = {sketch.part: sketch for sketch in old.parts}
        parts = [known.get(sketch.part) or Sketch(sketch.part) for sketch in self._new.parts]
        with suppress(duckdb.Error, FileNotFoundError):  # upkeep has removed a file that it compacted
            files = _added_since(self._head, old.version)
            if files is not None and self._read(files, parts, more) == more:
                return msgspec.structs.replace(self._new, parts=parts)
        return None

    def afresh(self) -> Sketches | None:
        new, name = self._new, self._head.name
        if new.rows > self._most_rows:
            return None
        if new.parts and (count := self._read(self._head.files, new.parts, new.rows)) != new.rows:
            raise ReservoirError(
                f"The files of table {name} hold {count:,} rows, but its log says {new.rows:,}. "
                f"Run `reservoir table verify {name}`."
            )
        return new

    def _read(self, files: pa.Table, sketches: list[Sketch], expected: int) -> int:
        if not len(files):
            return 0
        stored = file_rows(self._project, self._database, self._head, files)
        return add_rows(sketches, shown_rows(self._database, self._reading, stored), expected, self._stop)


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
        rows = add_rows(sketches, result.relation, LONG_BATCH, None)
    columns = tuple(column_profile(sketch, rows) for sketch in sketches)
    return Profile(table=name, version=None, rows=rows, columns=columns)
