"""A lake table as a flow's output."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import duckdb
import numpy as np
import pyarrow as pa

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.formats import column_named, types_of
from reservoir.jobs.model import Mode, Step
from reservoir.jobs.streaming.context import Context
from reservoir.jobs.streaming.marks import after_run, is_shared
from reservoir.jobs.streaming.outputs import Parcel
from reservoir.jobs.streaming.scope import Relation
from reservoir.jobs.streaming.source import Source
from reservoir.jobs.streaming.steps import Results
from reservoir.jobs.tables import created, own_table, wanted_facts, write_rows
from reservoir.lake.facts import Facts
from reservoir.lake.job_tables import RUN
from reservoir.lake.table import Commit
from reservoir.naming import plain_name
from reservoir.query.engine import connect
from reservoir.query.sql import listed, name
from reservoir.words import ModelError

_EMPTIED = "reservoir/stream/emptied"
_ORDER = "row number"


class TableOutput:
    is_prompt = False

    def __init__(self, context: Context, table: str, wanted: Facts, step: Step | None = None) -> None:
        self._project, self._table, self._wanted, self._step = context.project, table, wanted, step
        self.title, self.folder = f"table {table}", context.project.lake.table(table).folder
        self._key = tuple(map(str, step.key)) if step else ()
        head = own_table(context.project, table, wanted)
        self._run = head.mark(RUN) if head else None
        self._known: dict[str, int | None] = {}
        # Batch runs left rows that the stream will give again.
        self.must_empty = bool(self._run) and not self._key and not self.marks([_EMPTIED])[_EMPTIED]

    def marks(self, keys: Collection[str]) -> dict[str, int | None]:
        head = self._project.lake.table(self._table).open()
        self._known |= (found := {key: head.mark(self._stored(key)) if head else None for key in keys})
        return found

    def pack(self, results: Results) -> Parcel:
        assert self._step
        return table_parcel(results.get(self._step.name) or Relation(pa.table({})))

    def commit(self, parcels: Sequence[Parcel], marks: Mapping[str, int]) -> None:
        marks = {**marks, _EMPTIED: 1} if self.must_empty else marks
        expect = {self._stored(key): self._known[key] for key in marks if not is_shared(key)} | {
            RUN: self._run
        }
        stored = {self._stored(key): mark for key, mark in marks.items()}
        head = created(self._project, self._table, self._wanted)
        shaped = [parcel.content for parcel in parcels if parcel.content.rows.num_columns]
        filled = [part for part in shaped if len(part.rows)]
        if parts := filled or (shaped[-1:] if self.must_empty or not head.facts.columns else []):
            self._write(parts, expect, stored)
        else:
            removed = head.paths if self.must_empty and len(head.files) else []
            commit = Commit(head.table_id, expect, stored, remove=removed, note="the stream gave no rows")
            self._project.lake.table(self._table).commit(commit)
        self._known, self.must_empty = self._known | dict(marks), False

    def _stored(self, key: str) -> str:
        return after_run(key, self._run)

    def _write(
        self, parts: list[Relation], expect: Mapping[str, int | None], marks: Mapping[str, int]
    ) -> None:
        mode: Mode = "merge" if self._key else "replace" if self.must_empty else "append"
        note = f"streamed {sum(len(part.rows) for part in parts):,} rows"
        try:
            with connect(self._project, OWNER) as database:
                rows, how = (
                    self._select(database, parts),
                    (self._project, database, self._table, self._wanted),
                )
                write_rows(*how, rows, mode=mode, key=self._key, expect=expect, marks=marks, note=note)
        except duckdb.Error as error:
            raise ReservoirError(f"Could not write to table {self._table}. {error}") from None

    def _select(self, database: duckdb.DuckDBPyConnection, parts: list[Relation]) -> str:
        selects: list[str] = []
        count = 0
        for _, alike in groupby(parts, lambda part: part.rows.schema):
            group = list(alike)
            rows = pa.concat_tables(part.rows for part in group)
            if self._key:
                rows = rows.append_column(_ORDER, pa.array(np.arange(count, count := count + len(rows))))
            selects.append(replace(group[0], rows=rows).select(database, f"part {len(selects)}"))
        select = " UNION ALL BY NAME ".join(selects)
        if not self._key:
            return select
        types = types_of(database.sql(select))
        key = listed(name(column_named(column, types, "For `key`, the result")) for column in self._key)
        last = f"row_number() OVER (PARTITION BY {key} ORDER BY {name(_ORDER)} DESC) = 1"
        return f"SELECT * EXCLUDE ({name(_ORDER)}) FROM ({select}) QUALIFY {last}"


def table_parcel(result: Relation) -> Parcel:
    return Parcel(result, len(result.rows), result.rows.get_total_buffer_size())


def side_name(job: str, purpose: str) -> str:
    return plain_name(f"{job}__{purpose}")


def side_table(context: Context, purpose: str) -> TableOutput:
    """One for the rows that a job sets aside."""
    return TableOutput(context, side_name(context.job.name, purpose), Facts(context.job.writer))


def step_table(context: Context, step: Step, source: Source) -> TableOutput:
    """Refuses to drop the rows of batch runs unless the stream can give them all again."""
    assert step.into
    output = TableOutput(
        context, step.into, wanted_facts(context.project, context.job, step, step.into), step
    )
    if output.must_empty:
        is_whole = len(source.facts.topic_ids) == 1 and not any(
            context.cluster.offsets(source.topic, "oldest").values()
        )
        if step.mode == "append" or not is_whole:
            problem = (
                "the stream would repeat" if is_whole else f"topic {source.topic.name} can no longer give"
            )
            raise ModelError(
                step.into,
                f"Table {step.into} holds rows of batch runs, which {problem}. Stream into another table, use "
                f"`mode: merge`, or delete {output.folder.uri}.",
            )
    return output
