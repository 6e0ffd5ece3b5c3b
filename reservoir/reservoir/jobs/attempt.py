"""One attempt at a step: check its inputs, do its work, check the result and offer it to its readers."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from reservoir.jobs.batches import Batches
from reservoir.jobs.checks import require_checks, require_distinct_keys
from reservoir.jobs.formats import column_named, require_format
from reservoir.jobs.graph import upstream
from reservoir.jobs.journal import Done
from reservoir.jobs.ledger import TakenOver
from reservoir.jobs.model import Step
from reservoir.jobs.running import Running
from reservoir.jobs.scope import Scope
from reservoir.jobs.shapes import types_in
from reservoir.jobs.sql_text import outline
from reservoir.jobs.tables import own_table, placing_in, wanted_facts
from reservoir.jobs.work import Action, Doing, Function, Isolated, Sql
from reservoir.jobs.writing import Rows, Writer
from reservoir.query.positions import Position
from reservoir.query.sql import listed, name
from reservoir.words import ModelError, Word


class Attempt:
    def __init__(self, running: Running, step: Step) -> None:
        self._running, self._step = running, step
        self._state = running.run.steps[step.name]
        self._reached: dict[str, tuple[str, Position]] = {}

    def require_inputs(self) -> None:
        """Raises `WrongFormat` if an input is not as the step declared."""
        if self._step.expects:
            with self._scope() as scope, self._running.binding:
                scope.require_formats(self._step)

    def work(self) -> Done:
        work, rows, count = self._step.work, None, 0
        if isinstance(work, Action):
            count = self._act(work)
        elif isinstance(work, Isolated):
            count = (rows := self._isolate(work)).count
        elif not self._step.inline:
            rows = self._select(work) if isinstance(work, Sql) else self._transform(work)
            count = rows.count
        return Done(str(self._step.name), rows, count, dict(self._state.read), self._reached)

    def offer(self, rows: Rows) -> None:
        """Raises `WrongFormat` if a step that reads these rows expects others."""
        for reader in self._running.job.steps.values():
            if reader is not self._step and self._step.name in reader.expects:
                require_format(self._step.name, types_in(rows.columns), reader.expects[self._step.name])

    def check(self, rows: Rows) -> None:
        on_spark, opened = self._running.engine == "spark", []

        def query(sql: Word) -> duckdb.DuckDBPyRelation:
            # A check sees whole tables, also where the step sees only their new rows.
            opened.append(scope := scopes.enter_context(self._scope(on_spark, incremental=False)))
            with self._running.binding:
                scope.bound(select := scope.select(self._step, sql, rows))
                scope.fill_in(select)
            return scope.database.sql(select)

        def fetch(result: duckdb.DuckDBPyRelation) -> Any:
            if on_spark:
                from reservoir.spark.engine import fetched

                result = fetched(opened[-1], result.sql_query())
            return result.fetchall()[0]

        with ExitStack() as scopes:
            require_checks(self._step, query, fetch)
            if self._step.mode == "merge":
                require_distinct_keys(self._step, query, fetch)

    @contextmanager
    def _scope(self, for_spark: bool = False, incremental: bool = True) -> Iterator[Scope]:
        with self._running.connection(for_spark) as database:
            scope = Scope(
                self._running, database, self._step, self._step.incremental if incremental else (), for_spark
            )
            try:
                yield scope
            finally:
                self._state.read = self._state.read | scope.versions()
                self._reached |= scope.reached

    def _ready(self, scope: Scope, sql: Word, main: bool = True) -> str:
        """SQL that reads only the files which can match."""
        with self._running.binding:
            select = scope.result(self._step, sql)
            scope.fill_in(select)
        for table in self._step.incremental if main else ():
            if table not in scope.reached and table not in self._running.job.tables:
                raise ModelError(
                    table,
                    f"`incremental` names {table}, which is not a table that step `{self._step.name}` reads. "
                    f"It reads {', '.join(scope.sources) or 'none'}. For a view, name the table behind it.",
                )
        return select

    def _batches(self) -> Batches:
        running, step = self._running, self._step
        writer = Writer(running.stage, step.columns)
        if step.into:
            wanted = wanted_facts(running.project, running.job, step, step.into)
            head = own_table(running.project, step.into, wanted)
            mode = "replace" if step.into in running.afresh else step.mode
            placing = placing_in(head, wanted, mode, running.period_of(step), running.run.started)
            writer = Writer(running.stage, step.columns, placing, head.facts.columns if head else ())
        return Batches(running, str(step.name), writer, self._progressed)

    def _progressed(self, rows: int) -> None:
        self._state.rows = rows
        self._running.tell.changed(self._state)

    def _select(self, work: Sql) -> Rows:
        pivots, on_spark = outline(work.select).pivots, self._running.engine == "spark"
        with self._scope(on_spark) as scope:
            if pivots:
                scope.without_pruning()
            select = self._ready(scope, work.select)
            if on_spark:
                from reservoir.jobs.on_spark import spread
                from reservoir.spark.pivots import with_pivot_values

                return spread(self._batches(), scope, with_pivot_values(scope, select) if pivots else select)
            if pivots:
                scope.database.execute(f'CREATE TABLE "pivoted rows" AS {select}')
                select = 'FROM "pivoted rows"'
            return self._batches().of_sql(scope, select)

    def _transform(self, work: Function) -> Rows:
        running, on_spark = self._running, self._running.engine == "spark" and not work.whole
        with self._scope(on_spark) as scope:
            select = self._ready(scope, self._needed(scope, work))
            start = work.starter(running.project, self._reference)
            if on_spark:
                from reservoir.jobs.on_spark import spread

                return spread(self._batches(), scope, select, start)
            if not work.whole and not scope.is_stored(self._step, work.input.lower()):
                # A view's rows come in any order, so they are stored before they are counted off.
                copying = Batches(
                    running, f"{self._step.name} input", Writer(running.stage), lambda rows: None
                )
                select = f"FROM {name(scope.staged('input rows', copying.of_sql(scope, select)))}"
            return self._batches().of_function(scope.database.sql(select), start(), work.whole)

    def _isolate(self, work: Isolated) -> Rows:
        log = partial(self._running.tell.log, self._state)
        with closing(work.start(self._running.project, log)) as code:
            try:
                return self._batches().of_results(code.results())
            finally:
                self._state.read = self._state.read | dict.fromkeys(code.read)

    def _needed(self, scope: Scope, work: Function) -> Word:
        with self._running.binding:
            types = scope.types(self._step, work.input.lower())
        columns = [column_named(column, types, f"Input `{work.input}`") for column in work.columns]
        return Word(f"SELECT {listed(map(name, columns)) or '*'} FROM {name(work.input)}", work.input.place)

    def _reference(self, label: Word) -> pa.Table:
        with self._scope(incremental=False) as scope:
            select = self._ready(scope, Word(f"SELECT * FROM {name(label)}", label.place), main=False)
            return scope.database.sql(select).to_arrow_table()

    def _act(self, work: Action) -> int:
        running = self._running

        def rows(label: Word) -> pa.RecordBatchReader:
            scope = scopes.enter_context(self._scope())
            select = self._ready(scope, Word(f"SELECT * FROM {name(label)}", label.place))
            return scope.database.sql(select).to_arrow_reader(running.project.settings.jobs.batch_rows)

        if work.input and not running.ledger.is_ours():
            raise TakenOver(running.job.name)
        log = partial(running.tell.log, self._state)
        self._state.read = dict.fromkeys(map(str, work.reads(running.project)))
        with ExitStack() as scopes:
            reading = partial(rows, work.input) if work.input else None
            period, share = running.run.occasion.period, self._share()
            given_up = () if share else running.ledger.given_up()
            return work.run(
                Doing(running.project, running.engine, running.id, reading, log, period, given_up, share)
            )

    def _share(self) -> str | None:
        job, period = self._running.job, self._running.period_of(self._step)
        if not period or any(source.incremental for source in upstream(job, self._step)):
            return None
        return f"{job.name} {self._step.name} {period[0]}-{period[1]}"
