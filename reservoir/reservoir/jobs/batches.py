"""Does a step's work batch by batch, going on after the batches that the journal has."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.jobs.journal import Batch, Forgotten
from reservoir.jobs.running import Running
from reservoir.jobs.scope import Scope
from reservoir.jobs.work import Transform
from reservoir.jobs.writing import Rows, Writer
from reservoir.query.sql import name, text
from reservoir.query.trees import nodes

SQL_BATCHES = 32  # a batch of SQL is this many of a function's, so that it keeps every core busy
_MOST_JOINED = 64 << 20  # bytes
_ROW_WISE = {f"LOGICAL_{kind}" for kind in ("PROJECTION", "FILTER", "UNNEST", "MATERIALIZED_CTE", "CTE_REF")}


@dataclass(frozen=True)
class Batches:
    running: Running
    key: str  # in the journal
    writer: Writer
    on_batch: Callable[[int], None]  # is told how many rows there are so far

    def of_sql(self, scope: Scope, select: str) -> Rows:
        database, limit = scope.database, SQL_BATCHES * self.running.project.settings.jobs.batch_rows
        done = self.running.journal.batches(self.key)
        if any(not batch.pieces for batch in done):
            return self._all(database)
        view = next(iter(scope.sources)) if len(scope.sources) == 1 else None
        pieces = scope.sources[view].pieces if view else {}
        if not view or not (
            done or (len(list(_grouped(pieces, limit))) > 1 and _is_row_wise(scope, view, select))
        ):
            self.commit(self._write(database, select))
            return self._all(database)
        covered = {piece for batch in done for piece in batch.pieces}
        for group in _grouped({piece: rows for piece, rows in pieces.items() if piece not in covered}, limit):
            _point(scope, view, scope.sources[view].select(group))
            self.commit(self._write(database, select), pieces=tuple(group))
        return self._all(database)

    def of_function(self, rows: duckdb.DuckDBPyRelation, transform: Transform, whole: bool) -> Rows:
        """`rows` must come in the same order each time."""
        done = self.running.journal.batches(self.key)
        size = self.running.project.settings.jobs.batch_rows
        reader = rows.to_arrow_reader(size)
        reader = pa.RecordBatchReader.from_batches(reader.schema, _filled(reader, size))
        # Another statement on the reader's connection would end it.
        with self.running.connection() as database:
            for batch in inputs(reader, whole, sum(batch.taken for batch in done), first=not done):
                self.running.go_on()
                earlier, result = (
                    self.so_far(),
                    transform(batch) if whole or len(batch) else of_nothing(transform, batch),
                )
                self.commit(
                    self.writer.write_arrow(database, result, len(earlier), earlier),
                    taken=len(batch),
                )
            return self._all(database)

    def of_results(self, results: Iterable[pa.RecordBatch]) -> Rows:
        """For rows that cannot be counted off, and so are all made again by the next attempt."""
        if self.so_far():
            self.running.journal.add(Forgotten(self.key))
        with self.running.connection() as database:
            for result in results:
                self.running.go_on()
                earlier = self.so_far()
                self.commit(self.writer.write_arrow(database, result, len(earlier), earlier))
            return self._all(database)

    def so_far(self) -> list[Rows]:
        return [batch.rows for batch in self.running.journal.batches(self.key)]

    def _write(self, database: duckdb.DuckDBPyConnection, select: str) -> Rows:
        self.running.go_on()
        earlier = self.so_far()
        return self.writer.write(database, select, len(earlier), earlier)

    def commit(self, rows: Rows, pieces: tuple[str, ...] = (), taken: int = 0) -> None:
        self.running.journal.add(Batch(self.key, rows, pieces, taken))
        self.on_batch(sum(batch.rows.count for batch in self.running.journal.batches(self.key)))

    def _all(self, database: duckdb.DuckDBPyConnection) -> Rows:
        return self.writer.together(database, self.so_far())


def inputs(reader: pa.RecordBatchReader, whole: bool, skip: int, first: bool) -> Iterator[pa.RecordBatch]:
    """The batches after `skip` rows. The `first` comes even if empty: it shows what columns a function gives."""
    if whole:
        if first:
            yield pa.concat_batches([*reader] or [pa.RecordBatch.from_pylist([], reader.schema)])
        return
    for batch in reader:
        rest, skip = batch.slice(min(skip, len(batch))), max(0, skip - len(batch))
        if len(rest):
            first = False
            yield rest
    if first:
        yield pa.RecordBatch.from_pylist([], reader.schema)


def _filled(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """DuckDB ends a batch with each file, and a commit for each of many small files would be slow."""
    held: list[pa.RecordBatch] = []
    rows = weight = 0
    for batch in batches:
        if held and (rows + len(batch) > size or weight + batch.nbytes > _MOST_JOINED):
            yield _joined(held)
            held, rows, weight = [], 0, 0
        held.append(batch)
        rows, weight = rows + len(batch), weight + batch.nbytes
    if held:
        yield _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.concat_batches(batches) if len(batches) > 1 else batches[0]


def of_nothing(transform: Transform, empty: pa.RecordBatch) -> pa.RecordBatch:
    """A function is shown an empty batch only to learn its columns, so it need not be able to take one."""
    try:
        return transform(empty)
    except ReservoirError:
        raise
    except Exception:
        return pa.record_batch({})


def _grouped(pieces: Mapping[str, int], limit: int) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    for piece, rows in pieces.items():
        group.append(piece)
        if (size := size + rows) >= limit:
            yield group
            group, size = [], 0
    if group:
        yield group


def _point(scope: Scope, view: str, select: str) -> None:
    scope.database.execute(f"CREATE OR REPLACE VIEW {name(view)} AS {select}")


def _is_row_wise(scope: Scope, view: str, select: str) -> bool:
    """Whether DuckDB's plan takes each row of `view` alone: no join, aggregate, window, order or limit."""
    database, source = scope.database, scope.sources[view]
    database.execute(f'CREATE OR REPLACE TABLE "no rows" AS FROM ({source.select(())})')
    _point(scope, view, 'FROM "no rows"')
    [(plan,)] = database.execute(f"SELECT json_serialize_plan({text(select)})").fetchall()
    _point(scope, view, source.select(source.pieces))
    steps = [node for node in nodes(json.loads(plan)) if str(node.get("type")).startswith("LOGICAL_")]
    others = [node for node in steps if node["type"] not in _ROW_WISE]
    return len(others) == 1 and (others[0].get("function_data") or {}).get("table") == "no rows"
