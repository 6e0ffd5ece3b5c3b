"""Defines, in one query's database, the tables and views that its SQL turns out to name."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import duckdb
import pyarrow as pa

from reservoir.catalog import view_files
from reservoir.errors import ReservoirError, StackStopped, Unavailable, suggestion
from reservoir.lake.columns import SYSTEM_NAMES
from reservoir.lake.job_tables import Published
from reservoir.lake.rejects import REJECT_FACTS, table_epochs
from reservoir.lake.staleness import warning
from reservoir.naming import CURRENT, REJECTS, is_table_name, topic_of
from reservoir.persist.marks import partition_count, position_key
from reservoir.project import Project
from reservoir.query import derived, pruning, scans
from reservoir.query.reading import Reading
from reservoir.query.showing import own_rows, select_list
from reservoir.query.sql import name
from reservoir.query.statements import built_ins_in, missing_in
from reservoir.query.time_travel import past_snapshot, split_at, without_at
from reservoir.views import AS_OF, MOMENT, provider_of, providers

T = TypeVar("T")
ONLY_FILES = " To query only the stored files, add --committed."
NO_KAFKA = "The project's Kafka is not running, so only stored files were read."


class UnknownName(ReservoirError):
    def __init__(self, label: str, advice: list[str]) -> None:
        super().__init__(" ".join([f"There is no table or view named {label}.", *advice]))
        self.label = label


class Relations:
    def __init__(
        self, project: Project, database: duckdb.DuckDBPyConnection, committed: bool, prune: bool
    ) -> None:
        self.project = project
        self.database = database
        self._committed = committed
        self._prune = prune
        self._readings: dict[str, Reading | None] = {}  # each table is read once, however often it is named
        self._stand_ins: list[Reading] = []
        self._defined: set[str] = set()
        self._timed: set[str] = set()  # the views that take a time
        self._defining: list[str] = []
        self.published = Published(project.lake)
        self.notes: list[str] = []

    def binding(self, attempt: Callable[[], T]) -> T:
        """Call `attempt` until DuckDB misses no table. So only what a query really names is read."""
        while True:
            try:
                return attempt()
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                missing = missing_in(error)
                if not missing:
                    raise
                if (label := missing[1].lower()) in self._timed:
                    raise ReservoirError(
                        f"{label} takes a time, as in `FROM {label}('2024-01-31')`."
                    ) from None
                if label in self._defined:
                    raise
                if "Table Function" in missing[0] and not label.endswith(AS_OF):
                    raise
                try:
                    self.define(label)
                except UnknownName as unknown:
                    if isinstance(error, duckdb.BinderException) and unknown.label == label:
                        raise error from None
                    raise

    def prepared(self, sql: str) -> str:
        """Define all that one SELECT reads, and give the SQL to run in its place. Call it once."""
        self.database.begin()  # `now()` must be the same when files are chosen and when they are read
        self.override_built_ins(sql)
        sql = without_at(self.database, sql)
        self.binding(lambda: self.database.sql(sql))
        self.fill_in(sql)
        return sql

    def beside(self) -> "Relations":
        """The same snapshots and tails, for another SELECT that may run at the same time."""
        cursor, catalog = self.database.cursor(), f"s{uuid.uuid4().hex}"
        cursor.execute(
            f"ATTACH ':memory:' AS {catalog}; USE {catalog}; SET TimeZone = 'UTC'; SET enable_progress_bar = false"
        )
        other = Relations(self.project, cursor, self._committed, self._prune)
        other._readings, other.published, other.notes = self._readings, self.published, self.notes
        return other

    def takes_time(self, view: str) -> bool:
        self.define(view)
        return view in self._timed

    def override_built_ins(self, sql: str) -> None:
        """Define the tables that are named like DuckDB's own views."""
        for label in built_ins_in(sql).difference(self._defining):
            stored = is_table_name(label) and self.project.lake.table(label).snapshot()
            if stored or label in view_files(self.project):
                self.define(label)

    def define(self, label: str) -> None:
        if label in self._defining:
            raise ReservoirError(f"View {label} depends on itself: {' -> '.join([*self._defining, label])}.")
        if label in self._defined:
            return
        self._defining.append(label)
        try:
            self._define(label)
        finally:
            self._defining.pop()
        self._defined.add(label)

    def names(self) -> list[str]:
        tables = [table for table in self.project.lake.names() if self.published.snapshot(table)]
        provided: list[str] = []
        for views in providers():
            with suppress(ReservoirError):  # a mistake in a model hides only its own views
                provided += views.names(self.project)
        return sorted({*tables, *view_files(self.project), *provided})

    def reading(self, table: str) -> Reading | None:
        """What this query sees of a table, tail included. None if there is no such table."""
        return self._read(table)

    def tables_read(self) -> list[str]:
        return sorted({reading.head.name for reading in self._readings.values() if reading and reading.head})

    def names_read(self) -> list[str]:
        """The tables and views that were defined, and the tables behind the vault's views."""
        return sorted({*self.tables_read(), *(split_at(label)[0] for label in self._defined)})

    def fill_in(self, sql: str) -> None:
        """Replace each stand-in by the files that `sql` can match, and the tail."""
        planned = pruning.scans(self.database, sql) if self._stand_ins else {}
        for reading in self._stand_ins:
            self.database.execute(f"DROP TABLE {name(reading.name)}")
            self._create_view(
                reading.name, self._scan(reading, pruning.matching(reading, planned.get(reading.name)))
            )

    def _define(self, label: str) -> None:
        plain, at, moment = split_at(label)
        if reading := self._read(label, files_only=plain in (views := view_files(self.project))):
            if plain in views:
                raise ReservoirError(
                    f"{plain} is both a table and the view in {views[plain]}. Rename the view."
                )
            self._table(reading)
        elif label in views:
            self._file_view(
                label, views[label].read_bytes(), str(views[label].relative_to(self.project.root))
            )
        elif not moment and (provider := provider_of(self.project, label)):
            self._provided(label, provider.select(self, label))
        elif plain.endswith(REJECTS) and (reading := self._read(plain.removesuffix(REJECTS) + at + moment)):
            self._rejects(label, reading)
        elif plain.endswith(CURRENT) and (reading := self._read(plain.removesuffix(CURRENT) + at + moment)):
            if reading.head and not reading.head.facts.topic:
                made = "is written by a job" if reading.head.facts.job else "was loaded"
                raise ReservoirError(f"Table {reading.name} {made}, so it has no keys and no {label}.")
            self._view(label, derived.current_rows(reading.name, reading.columns))
        elif plain in views or provider_of(self.project, plain):
            raise ReservoirError(
                f"{plain} is a view, and has no versions. Put AT on the tables that it reads."
            )
        elif is_table_name(plain) and (head := self.published.snapshot(plain)):
            raise ReservoirError(
                f"Table {plain} was built for a view that the project no longer defines. "
                f"Define it again, or delete {head.folder.uri}."
            )
        else:
            others = [other for other in self.names() if other != plain]
            hint = suggestion(plain, others) or " `reservoir table list` shows the tables."
            raise UnknownName(plain, [hint.strip(), *self.notes])

    def _read(self, label: str, files_only: bool = False) -> Reading | None:
        table, _, moment = split_at(label)
        if label not in self._readings and is_table_name(table) and not table.endswith(REJECTS):
            head = self.published.snapshot(table)
            if head.facts.is_view if head else provider_of(self.project, table):
                self._readings[label] = None
                return None
            if head and moment:
                head = past_snapshot(self.project, table, moment)
            elif head and (stale := warning(self.project.lake, head)):
                self.notes.append(stale)
            reading = Reading.of_files(label, head) if head else None
            if not (moment or files_only or self._committed) and (head is None or head.facts.topic):
                reading = self._with_tail(table, reading)
            self._readings[label] = reading
        return self._readings.get(label)

    def _with_tail(self, table: str, stored: Reading | None) -> Reading | None:
        try:
            self.project.kafka_config()  # a stopped stack is found before the Kafka client is loaded
            if stored and stored.head:
                topic = stored.head.facts.topic
            else:
                topic = topic_of(self.project.settings, table, self.project.tails.cluster().topic_names())
            return self.project.tails.read(table, topic) if topic else None
        except ReservoirError as error:
            local = self.project.settings.local_broker
            if not (isinstance(error, StackStopped) and local and not self.project.state.address("kafka")):
                kind = Unavailable if isinstance(error, Unavailable) else ReservoirError
                raise kind(f"{error}{ONLY_FILES}") from None
            self.notes += [NO_KAFKA] * (NO_KAFKA not in self.notes)
            return stored

    def _table(self, reading: Reading) -> None:
        files = reading.head.files if reading.head else None
        # A job's own column may bear a system column's name, whose ranges are not its own.
        clash = any(column.sql and column.label.lower() in SYSTEM_NAMES for column in reading.columns)
        if self._prune and files and len(files) > 1 and not clash:
            shown = f"SELECT {select_list(reading.shown)} FROM ({scans.no_rows(reading.columns)})"
            self.database.execute(f"CREATE TABLE {name(reading.name)} AS {own_rows(reading.shown, shown)}")
            self._stand_ins.append(reading)
        else:
            self._create_view(reading.name, self._scan(reading, files))

    def _scan(self, reading: Reading, files: "pa.Table | None") -> str:
        """SQL for what a table's name stands for."""
        return own_rows(reading.shown, self.rows(reading, files))

    def rows(self, reading: Reading, files: "pa.Table | None") -> str:
        """SQL for the rows of the tail, and of these of the snapshot's files."""
        parts = [scans.no_rows(reading.columns)]
        if reading.head and files:
            parts.append(scans.file_rows(self.project, self.database, reading.head, files))
        if reading.tail:
            parts.append(scans.batch_rows(self.database, reading.tail))
        if len(parts) > 1 and (
            reading.tail or (reading.head and reading.columns == reading.head.facts.columns)
        ):
            del parts[0]  # the others give every column
        return f"SELECT {select_list(reading.shown)} FROM ({' UNION ALL BY NAME '.join(parts)})"

    def _rejects(self, label: str, reading: Reading) -> None:
        parts = [scans.no_rows(REJECT_FACTS.columns)]
        # Read after the table's snapshot, so it has every reject from before that snapshot's positions.
        if (head := reading.head) and (rejects := self.project.lake.table(head.name + REJECTS).snapshot()):
            ids = head.facts.topic_ids
            positions = [
                (stored, epoch, number, head.mark(position_key(ids[epoch], number)) or 0)
                for stored, epoch in table_epochs(rejects.facts, head.facts).items()
                for number in range(partition_count(head, ids[epoch]))
            ]
            if positions and len(rejects.files):
                rows = scans.file_rows(self.project, self.database, rejects, rejects.files)
                parts.append(derived.stored_rejects(reading.name, rows, positions))
        if reading.tail_rejects:
            parts.append(scans.batch_rows(self.database, reading.tail_rejects))
        self._view(label, derived.shown_rejects(" UNION ALL BY NAME ".join(f"({part})" for part in parts)))

    def _file_view(self, label: str, content: bytes, path: str) -> None:
        try:
            statements = self.database.extract_statements(content.decode("utf-8-sig"))
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise ReservoirError(f"{path} must hold one SELECT statement, and nothing else.")
            self.override_built_ins(statements[0].query)
            self._view(label, without_at(self.database, statements[0].query))
        except UnicodeDecodeError:
            raise ReservoirError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except duckdb.Error as error:
            raise ReservoirError(f"The view in {path} is wrong. {error}") from None

    def _provided(self, label: str, select: str) -> None:
        if label.endswith(AS_OF) and MOMENT in select:
            self.database.execute(f"CREATE MACRO {name(label)}({MOMENT}) AS TABLE {select}")
            self._timed.add(label)
        else:
            self._create_view(label, select)

    def _view(self, label: str, select: str) -> None:
        self.binding(lambda: self.database.sql(select))  # a CREATE that fails would end the transaction
        self._create_view(label, select)

    def _create_view(self, label: str, select: str) -> None:
        self.database.execute(f"CREATE VIEW {name(label)} AS {select}")
