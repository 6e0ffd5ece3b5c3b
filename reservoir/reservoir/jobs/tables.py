"""Writes a job's tables: each replace, append or merge is one commit."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from reservoir.catalog import name_clash
from reservoir.jobs.formats import column_named
from reservoir.jobs.model import Job, Mode, Step
from reservoir.jobs.shapes import joined, retyped, types_in
from reservoir.jobs.stage import File, Stage
from reservoir.jobs.writing import Placing, Rows, Writer, registered
from reservoir.lake.facts import Facts
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded
from reservoir.naming import table_settings
from reservoir.project import Project
from reservoir.query import scans
from reservoir.query.reading import Reading
from reservoir.query.sql import listed, name
from reservoir.words import ModelError, Word

EPOCHS = "reservoir/job/epochs"  # how many writes the table has had, and so the next one's `_epoch`
PERIODIC = "reservoir/job/periodic"  # 1 if the last write was for a period
REPLACED = "reservoir/job/replaced"  # 1 if it was in replace mode
_RACES = 50


class Change(Struct, frozen=True):
    """Staged rows, and what they take the place of."""

    rows: Rows
    epoch: int
    mode: Mode
    key: tuple[str, ...] = ()
    period: tuple[int, int] | None = None  # microseconds
    afresh: bool = False  # whatever its mode, it takes the place of all rows


def wanted_facts(project: Project, job: Job, step: Step, table: str) -> Facts:
    settings = table_settings(project.settings, table)
    if settings.exclude:
        raise ModelError(
            Word(table),
            f"`exclude` does not apply to {table}, which a job writes. Leave the fields out of its step.",
        )
    event_time = str(step.event_time) if step.event_time else settings.event_time
    return Facts(job.writer, event_time, step.partition or settings.partition)


def own_table(project: Project, table: str, wanted: Facts) -> Snapshot | None:
    """The table as it is. Refuses one that another writes, and a name that is taken."""
    word = table if isinstance(table, Word) else Word(table)
    if (head := project.lake.table(table).snapshot()) is None:
        if clash := name_clash(project, table, None):
            raise ModelError(word, f"Cannot write table {table}, since {clash}. Choose another name.")
        return None
    if head.facts.writer != wanted.writer:
        raise ModelError(
            word,
            f"Table {table} is written by {head.facts.writer}, so {wanted.writer} cannot write it. "
            f"Choose another name, or delete {head.folder.uri}.",
        )
    head.facts.require(wanted, table)
    return head


def created(project: Project, table: str, wanted: Facts) -> Snapshot:
    """Queries do not see a table that this creates until rows have been committed to it."""
    return own_table(project, table, wanted) or project.lake.table(table).amend(wanted, lambda facts: facts)


def placing_in(
    head: Snapshot | None, wanted: Facts, mode: Mode, period: tuple[int, int] | None, now: datetime
) -> Placing:
    kept = head.facts.columns if head and not _replaces_all(head, mode, period) else ()
    start, end = period or (int(now.timestamp() * 1e6), None)
    return Placing(replace(wanted, columns=kept), (head and head.mark(EPOCHS)) or 0, start, end)


def _replaces_all(head: Snapshot, mode: Mode, period: tuple[int, int] | None) -> bool:
    return mode == "replace" and not (period and head.mark(PERIODIC))


@contextmanager
def table_stage(project: Project, head: Snapshot) -> Iterator[Stage]:
    """Writes straight into a table's folder."""
    if head.folder.local:
        yield Stage(head.folder, Path(head.folder.uri))
        return
    with tempfile.TemporaryDirectory(dir=project.state.folder("spill")) as copy:
        yield Stage(head.folder, Path(copy))


@dataclass(frozen=True)
class Landing:
    """Works out one change's commit to one version of a table."""

    project: Project
    database: duckdb.DuckDBPyConnection
    head: Snapshot
    change: Change
    new_rows: Callable[[], str]  # SQL for the change's stored rows
    marks: Mapping[str, int] = field(default_factory=dict)
    expect: Mapping[str, int | None] = field(default_factory=dict)

    def commit(self, note: str) -> Commit:
        """The change's files must lie in the table's folder by the time that this is committed."""
        head, change = self.head, self.change
        everything = change.afresh or _replaces_all(head, change.mode, change.period)
        columns = change.rows.columns if everything else joined(head.facts.columns, change.rows.columns)
        removed = head.paths if len(head.files) else []
        kept: list[File] = []
        if removed and not everything:
            removed, kept = self._without_old_rows(replace(head.facts, columns=columns))
        epochs = head.mark(EPOCHS)
        head.folder.sync(file.path for file in (*change.rows.files, *kept))
        return Commit(
            head.table_id,
            {**self.expect, EPOCHS: epochs},
            {
                **self.marks,
                EPOCHS: max(epochs or 0, change.epoch + 1),
                PERIODIC: int(bool(change.period)),
                REPLACED: int(change.mode == "replace"),
            },
            [file.action() for file in (*change.rows.files, *kept)],
            removed,
            note,
            columns=None if columns == head.facts.columns else columns,
        )

    def _without_old_rows(self, facts: Facts) -> tuple[list[str], list[File]]:
        """The files to remove, and new ones with those of their rows that stay."""
        head, outdated = self.head, self._outdated(facts)
        files = head.files if retyped(head.facts.columns, facts.columns) else self._holding(outdated)
        if not len(files):
            return [], []
        casts = listed(
            f"CAST({name(column)} AS {kind}) AS {name(column)}"
            for column, kind in scans.stored_types(facts.columns).items()
        )
        old = scans.file_rows(self.project, self.database, head, files)
        present = f"SELECT * FROM ({old}) UNION ALL BY NAME {scans.no_rows(facts.columns)}"
        staying = f"SELECT {casts}, _period FROM ({present}) old WHERE NOT ({outdated or 'false'})"
        with table_stage(self.project, head) as stage:
            return files["path"].to_pylist(), stage.copy(self.database, staying, facts, None)

    def _outdated(self, facts: Facts) -> str | None:
        """The condition on which a row `old` gives way."""
        change = self.change
        if change.mode == "merge" and change.rows.files:
            stored = {column.label: name(column.name) for column in facts.columns}
            keys = [
                stored[column_named(key, types_in(change.rows.columns), "The result")] for key in change.key
            ]
            same = " AND ".join(f"old.{key} IS NOT DISTINCT FROM new.{key}" for key in keys)
            return f"EXISTS (SELECT 1 FROM ({self.new_rows()}) new WHERE {same})"
        if change.mode != "merge" and change.period:
            start, end = change.period
            return f"coalesce(epoch_us(_timestamp) >= {start} AND decode(_key)::BIGINT <= {end}, false)"
        return None

    def _holding(self, outdated: str | None) -> pa.Table:
        files = self.head.files
        if self.change.mode != "merge" and (period := self.change.period):
            low, high = (files[f"{end}._timestamp"].cast(pa.int64()) for end in ("min", "max"))
            near = pc.and_(pc.less(low, period[1]), pc.greater(high, period[0] - 1000))
            files = files.filter(near.fill_null(True))
        if not outdated or not len(files):
            return files.slice(0, 0)
        old = scans.file_rows(self.project, self.database, self.head, files, named=True)
        present = f"SELECT * FROM ({old}) UNION ALL BY NAME {scans.no_rows(self.change.rows.columns)}"
        found = self.database.sql(f'SELECT DISTINCT "file path" FROM ({present}) old WHERE {outdated}')
        paths = ["/".join(path.split("/")[-2:]) for (path,) in found.fetchall()]
        return files.filter(pc.is_in(files["path"], pa.array(paths, pa.string())))


def write_rows(
    project: Project,
    database: duckdb.DuckDBPyConnection,
    table: str,
    wanted: Facts,
    rows: pa.Table | str,
    *,
    mode: Mode = "append",
    key: tuple[str, ...] = (),
    expect: Mapping[str, int | None] | None = None,
    marks: Mapping[str, int] | None = None,
    note: str = "",
) -> None:
    """Commit rows, given as Arrow or as SQL in `database`, and `marks` together. It creates the table.

    It raises `Superseded` unless the table's marks are as in `expect`. A merge's rows must differ in `key`.
    Whole numbers widen to doubles that hold them exactly, since a stream's first rows need not show their type.
    """
    if not isinstance(rows, str):
        with registered(database, rows) as select:
            return write_rows(
                project,
                database,
                table,
                wanted,
                select,
                mode=mode,
                key=key,
                expect=expect,
                marks=marks,
                note=note,
            )
    for races_left in reversed(range(_RACES)):
        head = created(project, table, wanted)
        with table_stage(project, head) as stage:
            placing = placing_in(head, wanted, mode, None, datetime.now(UTC))
            fits_double = Reading(table, head, head.facts.columns, ()).fits_double
            writer = Writer(stage, placing=placing, fits_double=fits_double)
            staged = writer.together(database, [writer.write(database, rows, 0)])
            change = Change(staged, placing.epoch, mode, key)
            new_rows = partial(stage.rows, staged.files, staged.columns)
            commit = Landing(project, database, head, change, new_rows, marks or {}, expect or {}).commit(
                note
            )
        try:
            return project.lake.table(table).commit(commit)
        except Superseded:  # by compaction, or by another worker with other marks
            now = project.lake.table(table).open()
            moved = any(not now or now.mark(mark) != value for mark, value in (expect or {}).items())
            if moved or not expect or not races_left:
                raise
    return None
