"""What the names in one step's SQL stand for: other steps' rows, and the run's pinned tables and views."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.catalog import view_files
from reservoir.jobs import system_columns
from reservoir.jobs.formats import Types, require_format, types_of
from reservoir.jobs.increments import settled, start_position
from reservoir.jobs.model import Step
from reservoir.jobs.running import Running
from reservoir.jobs.shapes import empty_rows, from_stored
from reservoir.jobs.sql_text import enclosable, outline
from reservoir.jobs.work import Action, Sql
from reservoir.jobs.writing import Rows
from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.lake.snapshot import Snapshot
from reservoir.query import scans
from reservoir.query.positions import Position, added_files, advanced
from reservoir.query.reading import Reading
from reservoir.query.relations import Relations, UnknownName
from reservoir.query.showing import own_rows
from reservoir.query.sql import listed, name
from reservoir.query.time_travel import without_at
from reservoir.words import ModelError, Word, Words

_TAIL = "tail"
# A snapshot lists its files in no fixed order, and a function resumes by counting rows.
_ARRIVAL = [(column, "ascending") for column in ("min._epoch", "min._partition", "min._offset", "path")]


@dataclass(frozen=True)
class Source:
    """A view of the scope that reads files, any of which can be read alone."""

    pieces: dict[str, int]  # the rows of each
    select: Callable[[Collection[str]], str]


class Scope(Relations):
    """Call its methods under `running.binding`."""

    def __init__(
        self,
        running: Running,
        database: duckdb.DuckDBPyConnection,
        step: Step,
        incremental: Words,
        on_spark: bool,
    ) -> None:
        project = running.project
        if on_spark:
            from reservoir.spark.engine import for_spark

            project = for_spark(project)
        super().__init__(project, database, committed=False, prune=True)
        self._in_place = on_spark and not project.lake.folder.local  # executors cannot reach our copies
        self._running, self._job, self._step = running, running.job, step
        self._incremental = incremental
        self._seen = system_columns.seen_by(running.job, step)
        self._inputs: dict[tuple[str, bool], str] = {}
        self.sources: dict[str, Source] = {}
        self.reached: dict[str, tuple[str, Position]] = {}  # by incremental table

    def select(self, step: Step, sql: Word, own: Rows | None = None) -> str:
        """Users' SQL, tied to what its names mean in `step`. In a check, the step's name means its `own` rows."""
        views = {
            label: self.staged(f"result {label}", own)
            if own and label == step.name
            else self.input(step, label)
            for label in outline(sql).names
            if "." not in label or label in view_files(self.project)  # `FROM 'orders.csv'` reads a file
        }
        self.override_built_ins(sql)
        inner = without_at(self.database, enclosable(sql, self._running.run.occasion.period))
        named = [
            f"{name(label)} AS NOT MATERIALIZED (SELECT * FROM {name(view)})"
            for label, view in views.items()
            if view != label
        ]
        return f"{'WITH ' * bool(named)}{listed(named)} SELECT * FROM (\n{inner})"

    def result(self, step: Step, sql: Word) -> str:
        """As `select`, without the system columns that only came along."""
        select = self.select(step, sql)
        columns = [column.lower() for column in self.bound(select).columns]
        dropped = system_columns.dropped_by(self._job, step)
        dropped |= system_columns.HIDDEN - self._seen if set(columns) >= set(SYSTEM_NAMES) else set()
        pins = self._running.journal.pins.values()
        dropped -= {column.label for pin in pins for column in pin.columns if column.sql}  # a job's own
        odd = [
            column for column in columns if re.sub(r"_\d+$", "", column) in dropped
        ]  # a join numbers repeats
        return f"SELECT * EXCLUDE ({listed(map(name, odd))}) FROM ({select})" if odd else select

    def bound(self, select: str) -> duckdb.DuckDBPyRelation:
        return self.binding(lambda: self.database.sql(select))

    def types(self, step: Step, label: str) -> Types:
        return types_of(self.bound(f"FROM {name(self.input(step, label))}"))

    def require_formats(self, step: Step) -> None:
        for label, expected in step.expects.items():
            require_format(label, self.types(step, label), expected)

    def input(self, step: Step, label: str) -> str:
        """The view that a name stands for in `step`."""
        producer = self._job.steps.get(label) if label != step.name else None
        if (key := (label, producer is not None)) not in self._inputs:
            self._inputs[key] = self._of_step(producer) if producer else self._of_table(label)
        return self._inputs[key]

    def staged(self, view: str, rows: Rows) -> str:
        stage = self._running.stage

        def select(paths: Collection[str]) -> str:
            files = [file for file in rows.files if file.path in paths]
            if self._in_place and files:
                root = scans.in_place(self.project, self.database, stage.folder.uri)
                stored = scans.parquet_rows(root, [file.path for file in files], rows.columns, numbered=False)
            else:
                stored = stage.rows(files, rows.columns)
            return f"SELECT {from_stored(rows.columns)} FROM ({stored})"

        if view not in self.sources:
            self.sources[view] = Source(pieces := {file.path: file.rows for file in rows.files}, select)
            self._create_view(view, select(pieces))
        return view

    def is_stored(self, step: Step, label: str) -> bool:
        """Whether a name stands for files, whose rows always come in the same order."""
        view = self.input(step, label)
        return view in self.sources or view.removeprefix("table ") in self.sources

    def without_pruning(self) -> None:
        """For SQL whose very columns depend on the rows."""
        self._prune = False

    def versions(self) -> dict[str, int | None]:
        """Of the tables that were read. One that has only a tail has none."""
        readings = filter(None, self._readings.values())
        return {(one.head or one).name: one.head.version if one.head else None for one in readings}

    def _of_step(self, producer: Step) -> str:
        if isinstance(producer.work, Action):
            written = producer.work.writes(self.project)
            return self._of_table(written[0].lower() if len(written) == 1 else producer.name)
        view = f"step {producer.name}"
        if producer.inline and isinstance(producer.work, Sql):
            self._create_view(view, self.result(producer, producer.work.select))
            return view
        rows = self._running.journal.done[producer.name].rows
        assert rows
        return self.staged(view, rows)

    def _of_table(self, label: str) -> str:
        self.override_built_ins(label)
        columns = self.bound(f"FROM {name(label)}").columns
        hidden = [column for column in columns if column in system_columns.HIDDEN - self._seen]
        if not hidden or not set(columns) >= set(SYSTEM_NAMES) or len(hidden) == len(columns):
            return str(label)
        self._create_view(view := f"table {label}", f"SELECT * EXCLUDE ({listed(hidden)}) FROM {name(label)}")
        return view

    def _define(self, label: str) -> None:
        try:
            super()._define(label)
        except UnknownName:
            if not (writer := self._job.tables.get(label)) or not writer.into:
                raise
            if not writer.columns:
                raise ModelError(
                    writer.into,
                    f"Table {label} reads as it was when the run began, and it does not exist yet. Read step "
                    f"`{writer.name}` for this run's rows, or give that step `columns`, so that {label} starts empty.",
                ) from None
            self._create_view(label, empty_rows(writer.columns))

    def _read(self, label: str, files_only: bool = False) -> Reading | None:
        self._readings[label] = self._running.pins.reading(label, files_only)
        return self._readings[label]

    def _file_view(self, label: str, content: bytes, path: str) -> None:
        super()._file_view(label, self._running.pins.view(label, content), path)

    def _scan(self, reading: Reading, files: "pa.Table | None") -> str:
        new = "true"
        if reading.name in self._running.afresh:
            files = None
        if table := next((table for table in self._incremental if table == reading.name), None):
            files, new = self._increment(table, reading, files)
        pieces = (
            dict(zip(files["path"].to_pylist(), files["num_records"].to_pylist(), strict=True))
            if files
            else {}
        )
        pieces |= {_TAIL: sum(map(len, reading.tail))} if reading.tail else {}

        def select(paths: Collection[str]) -> str:
            chosen = (
                files.filter(pc.is_in(files["path"], pa.array(list(paths), pa.string()))) if files else None
            )
            part = reading if _TAIL in paths or not reading.tail else _without_tail(reading)
            rows = self.rows(part, chosen.sort_by(_ARRIVAL) if chosen else None)
            return own_rows(reading.shown, f"SELECT * FROM ({rows}) WHERE {new}" if table else rows)

        self.sources[reading.name] = Source(pieces, select)
        return select(pieces)

    def _increment(
        self, table: Word, reading: Reading, files: "pa.Table | None"
    ) -> tuple["pa.Table | None", str]:
        """Those of the files that may hold new rows, and the condition that a row is new."""
        running, head = self._running, reading.head
        table_id = head.table_id if head else ""
        start = Position()
        if not running.afresh:
            start = start_position(self.project, self._job, self._step, table, table_id, running.ledger.head)
        added = added_files(self.project.lake, head, start.version) if head else None
        end = (head and _past_epochs(head, added, start)) or advanced(
            self.database, start, self.rows(reading, added), head.version if head else -1
        )
        stored = pc.sum(head.files["num_records"]).as_py() if head and len(head.files) else 0
        if (gone := end.rows - stored - sum(map(len, reading.tail))) > 0 and head and not head.facts.topic:
            running.tell.log(
                running.run.steps[self._step.name],
                f"{gone:,} rows that earlier runs read have left {table}. What was made from them stays.",
            )
        self.reached[str(table)] = (table_id, settled(end, not head or bool(head.facts.topic)))
        if not (files and added):
            return None, start.beyond
        return files.filter(pc.is_in(files["path"], added["path"].combine_chunks())), start.beyond


def _past_epochs(head: Snapshot, added: pa.Table, start: Position) -> Position | None:
    """The position after these files, if the log alone shows that all their rows are new."""
    if head.facts.topic or not len(added) or added["min._epoch"].null_count:
        return None
    if start.offsets or pc.min(added["min._epoch"]).as_py() < start.epoch:
        return None
    rows = start.rows + pc.sum(added["num_records"]).as_py()
    return Position(head.version, rows, pc.max(added["max._epoch"]).as_py() + 1)


def _without_tail(reading: Reading) -> Reading:
    """It shows the same columns, though a value in the tail may have decided those."""
    stored = replace(reading, tail=())
    vars(stored)["shown"] = reading.shown
    return stored
