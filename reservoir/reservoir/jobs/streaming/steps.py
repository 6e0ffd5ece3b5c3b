"""Runs a flow's steps and their checks on one batch."""

import traceback
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic

import duckdb
import numpy as np
import pyarrow as pa

from reservoir.bad_records import BadRecords
from reservoir.errors import Unavailable
from reservoir.jobs import system_columns
from reservoir.jobs.checks import CheckFailed, Query, require_checks
from reservoir.jobs.formats import WrongFormat, require_format
from reservoir.jobs.graph import downstream
from reservoir.jobs.model import Step
from reservoir.jobs.shapes import declared_types
from reservoir.jobs.sql_text import outline
from reservoir.jobs.streaming.context import Context
from reservoir.jobs.streaming.plan import Flow, is_step
from reservoir.jobs.streaming.rowwise import may_reorder
from reservoir.jobs.streaming.scope import Relation, Scope, blaming, without
from reservoir.jobs.work import Function, Isolated, Sql, Transform
from reservoir.query.sql import listed, name
from reservoir.words import Word

Results = dict[str, Relation]  # by step
_CARRIED = frozenset(["_key", "_headers", "_deleted"])
_NUMBER = "row number"


class Steps:
    """Its methods raise `BadRecords` when some of the rows are to blame."""

    def __init__(self, context: Context, flow: Flow) -> None:
        self._context, self._job, self.flow = context, context.job, flow
        self.scope = self._new_scope()
        self._streamed = {step.name for step in (*flow.steps, *flow.windowed)}
        self._constants: Results = {}  # of the steps that read only look-ups
        self._lookups: dict[tuple[str, frozenset[str]], str] = {}
        self._transforms: dict[str, tuple[Scope, list[pa.Table], Transform]] = {}
        self._hidden = {name: self._unseen(step) for name, step in self._job.steps.items()}
        self._dropped = {name: self._unkept(step) for name, step in self._job.steps.items()}
        ordered = (
            each for each in flow.steps if isinstance(each.work, Sql) and may_reorder(each.work.select)
        )
        needs_order = any(step.topic or step.mode == "merge" for step in flow.outputs) and not flow.window
        self._reordering = {step.name for step in ordered if needs_order}
        self._isolates = {
            step.name: step.work.start(context.project, context.reporter.warn)
            for step in flow.steps
            if isinstance(step.work, Isolated)
        }

    def close(self) -> None:
        for code in self._isolates.values():
            code.close()
        self.scope.close()

    def require_allowed(self) -> None:
        """Call it now and then, so that a revocation stops an idle stream too."""
        for code in self._isolates.values():
            code.require_allowed()

    def refresh(self) -> None:
        if self.scope.has_lookups and monotonic() - self.scope.made_at >= self._context.options.refresh:
            self.scope.close()
            self.scope, self._constants, self._lookups = self._new_scope(), {}, {}

    def on_batch(self, batch: Relation) -> Results:
        """A function is spared empty batches, so a step with no rows may be missing."""
        self.refresh()
        results: Results = {}
        for step in self.flow.steps:
            streamed = (label for label in step.reads if self._is_streamed(step, label))
            given = [results.get(label) if is_step(self._job, step, label) else batch for label in streamed]
            has_rows = any(each and len(each.rows) for each in given)
            if has_rows or (
                isinstance(step.work, Sql) and all(each and each.rows.num_columns for each in given)
            ):
                self._result(step, batch, results)
        return results

    def constant(self, step: Step, label: str) -> str:
        """SQL for a look-up, or for a step that reads only look-ups."""
        return self._select(step, label, self._input(step, label, Relation(pa.table({})), {}))

    def require_formats(self, step: Step, selects: Mapping[str, str]) -> None:
        for label, expected in step.expects.items():
            require_format(label, self.scope.types(selects[label]), expected)

    def visible(self, step: Step, select: str) -> str:
        """Without the system columns that a batch run of the step would not see."""
        return without(select, self._hidden[step.name])

    def shaped(self, step: Step, select: str, alike: str | None = None) -> str:
        """A step's rows without the system columns that only came along, and in the types that it declares.

        If `select` cannot stand alone, `alike` has the same columns and can.
        """
        dropped = [column + copy for column in self._dropped[step.name] for copy in ("", "_1")]
        alike, select = without(alike or select, dropped), without(select, dropped)
        if not step.columns:
            return select
        types = declared_types(step.columns, self.scope.types(alike))
        casts = listed(f"CAST({name(column)} AS {kind}) AS {name(column)}" for column, kind in types.items())
        return f"SELECT {casts} FROM ({select})"

    def of_function(self, step: Step, rows: pa.Table, selects: Mapping[str, str]) -> Relation:
        transform = self._transform(step, selects)
        try:
            result = transform(pa.record_batch([each.combine_chunks() for each in rows.columns], rows.schema))
        except Unavailable:
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
            raise BadRecords(
                f"Step `{step.name}` failed: {type(error).__name__}: {error} ({where})"
            ) from None
        return self._made(step, result)

    def _isolated(self, step: Step, batch: Relation) -> Relation:
        code = self._isolates[step.name]
        result = code.of_stream(lambda database: batch.select(database, "the stream"))
        self._context.reporter.has_read(step.name, code.read)
        return self._made(step, result)

    def _made(self, step: Step, result: pa.RecordBatch) -> Relation:
        if len({column.lower() for column in result.schema.names}) < result.num_columns:
            raise WrongFormat(f"Step `{step.name}` gave two columns of one name: {result.schema.names}.")
        made = Relation(pa.Table.from_batches([result]))
        if not result.num_columns or not (step.columns or self._dropped[step.name]):
            return made
        return self.scope.fetched(self.shaped(step, made.select(self.scope.database, "result")))

    def check(self, step: Step, query: Query) -> None:
        try:
            require_checks(step, query)
        except CheckFailed as error:
            raise BadRecords(str(error)) from None

    def _new_scope(self) -> Scope:
        """A batch is too small to share among threads, and each worker has a core."""
        return Scope(self._context.project, None if self.flow.window else 1)

    def _unseen(self, step: Step) -> frozenset[str]:
        timed = (
            {self.flow.window.time or "_timestamp"} if self.flow.window and step in self.flow.steps else set()
        )
        return system_columns.HIDDEN - system_columns.seen_by(self._job, step) - self._carried(step) - timed

    def _unkept(self, step: Step) -> frozenset[str]:
        dropped = system_columns.dropped_by(self._job, step) - self._carried(step)
        return frozenset() if self.flow.window and step in self.flow.steps else dropped

    def _carried(self, step: Step) -> frozenset[str]:
        """From topic to topic, `*` keeps a record whole."""
        later = downstream(self._job, step)
        is_plain = all(isinstance(each.work, Sql) and not (each.into or each.columns) for each in later)
        return _CARRIED if is_plain and not self.flow.window and step.name in self._streamed else frozenset()

    def _input(self, step: Step, label: str, batch: Relation, results: Results) -> Relation | None:
        """The rows that a name stands for in `step`; None for a look-up."""
        if is_step(self._job, step, label):
            return self._result(self._job.steps[label], batch, results)
        return batch if label == self.flow.table else None

    def _result(self, step: Step, batch: Relation, results: Results) -> Relation:
        known = results if step.name in self._streamed else self._constants
        if step.name not in known:
            inputs = {str(label): self._input(step, label, batch, results) for label in step.reads}
            with blaming(step.name):
                selects = {label: self._select(step, label, rows) for label, rows in inputs.items()}
                self.require_formats(step, selects)
                result = (
                    self._isolated(step, batch) if step.name in self._isolates else self._run(step, selects)
                )
                if step.checks and len(result.rows):
                    self.check(step, self._checker(step, result, batch, results))
            known[step.name] = result
        return known[step.name]

    def _select(self, step: Step, label: str, rows: Relation | None) -> str:
        if rows is None:
            if (
                key := (label, system_columns.HIDDEN - system_columns.seen_by(self._job, step))
            ) not in self._lookups:
                self._lookups[key] = self.scope.lookup(*key)
            return self._lookups[key]
        if is_step(self._job, step, label):
            return rows.select(self.scope.database, f"step {label}")
        return self.visible(step, rows.select(self.scope.database, "the stream"))

    def _run(self, step: Step, selects: dict[str, str]) -> Relation:
        if isinstance(step.work, Function):
            return self.of_function(step, self.scope.fetched(selects[step.work.input.lower()]).rows, selects)
        assert isinstance(step.work, Sql)
        streamed = [label for label in selects if self._is_streamed(step, label)]
        if step.name in self._reordering and len(streamed) == 1:
            return self._in_order(step, step.work.select, streamed[0], selects)
        return self.scope.fetched(self.shaped(step, self.scope.tied(step.work.select, selects)))

    def _is_streamed(self, step: Step, label: str) -> bool:
        return label in self._streamed if is_step(self._job, step, label) else label == self.flow.table

    def _in_order(self, step: Step, sql: Word, label: str, selects: dict[str, str]) -> Relation:
        """A join may swap two changes of one key. Asked row by row, it says which row gave each of its own."""
        given, number = self.scope.fetched(selects[label]), name(_NUMBER)
        numbers = pa.array(np.arange(len(given.rows)))
        rows = replace(given, rows=given.rows.append_column(_NUMBER, numbers)).select(
            self.scope.database, "numbered"
        )
        one = f'SELECT * EXCLUDE ({number}) FROM ({rows}) WHERE {number} = "each row"."its number"'
        inner = self.shaped(step, self.scope.tied(sql, selects | {label: one}), self.scope.tied(sql, selects))
        each = f'range({len(numbers)}) "each row"("its number")'
        return self.scope.fetched(f'SELECT its.* FROM {each}, LATERAL ({inner}) its ORDER BY "its number"')

    def _checker(self, step: Step, own: Relation, batch: Relation, results: Results) -> Query:
        def query(sql: Word) -> duckdb.DuckDBPyRelation:
            others = (label for label in outline(sql).names if label != step.name)
            inputs = {
                label: self._select(step, label, self._input(step, label, batch, results)) for label in others
            }
            inputs[step.name] = own.select(self.scope.database, "result")
            return self.scope.bound(self.scope.tied(sql, inputs))

        return query

    def _transform(self, step: Step, selects: Mapping[str, str]) -> Transform:
        """A function starts again only when a table that it reads whole has changed."""
        work = step.work
        assert isinstance(work, Function)
        scope, before, transform = self._transforms.get(step.name, (None, None, None))
        is_fixed = not any(self._is_streamed(step, label.lower()) for label in work.references)
        if transform is None or scope is not self.scope or not is_fixed:
            tables = {label: self.scope.fetched(selects[label.lower()]).rows for label in work.references}
            if transform is None or before != list(tables.values()):
                transform = work.starter(self._context.project, tables.__getitem__)()
            self._transforms[step.name] = (self.scope, list(tables.values()), transform)
        return transform
