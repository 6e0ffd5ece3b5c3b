"""Runs a user's SQL in another process, and feeds that process through the guard."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from threading import Event

import duckdb
import pyarrow as pa

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query import channel
from reservoir.query.channel import Message
from reservoir.query.guard import Guard
from reservoir.query.result import as_relation
from reservoir.query.statements import time_limit
from reservoir.query.workers import WORKERS, Worker
from reservoir.settings import AccessSettings

MOST_SCANS = 256
_MISSING_COLUMN = re.compile(r'(?:Referenced column|column named|Column|Referenced table) "(.+?)"')


@contextmanager
def run_guarded(
    project: Project,
    sql: str,
    principal: Principal,
    committed: bool,
    limit: int | None,
    cancel: Event | None,
    zone: str = "UTC",
) -> Iterator["GuardedResult"]:
    settings = project.settings.access
    seconds = settings.long_query_time if principal.sandbox or principal.unlimited else settings.query_time
    with (
        WORKERS.lend((project.root, principal.name, principal.sandbox), settings) as worker,
        closing(Guard(project, principal, sql, committed)) as guard,  # after the wait, so grants are fresh
    ):
        exchange = _Exchange(worker, guard, settings)
        with time_limit(seconds, exchange.stop, cancel):
            yield GuardedResult(guard, exchange, channel.Run(sql, limit, float(seconds), zone))


class GuardedResult:
    def __init__(self, guard: Guard, exchange: "_Exchange", order: channel.Run) -> None:
        self._database, self.notes = guard.relations.database, guard.relations.notes
        self.read = guard.read
        self.types, self._schema, self._batches = exchange.begin(order)

    @cached_property
    def relation(self) -> duckdb.DuckDBPyRelation:
        return as_relation(self._database, self._rows, self.types)

    def arrow(self) -> pa.Table:
        return self._rows

    def batches(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches)

    @cached_property
    def _rows(self) -> pa.Table:
        return pa.Table.from_batches(list(self._batches), self._schema)


class _Exchange:
    """The service's side of one query. It trusts nothing that the other side says."""

    def __init__(self, worker: Worker, guard: Guard, settings: AccessSettings) -> None:
        self._worker, self._guard, self._settings = worker, guard, settings
        self._scans: dict[int, Iterator[pa.RecordBatch]] = {}
        self._refusal: ReservoirError | None = None

    def begin(self, order: channel.Run) -> tuple[list[str], pa.Schema, Iterator[pa.RecordBatch]]:
        with self._listening():
            self._worker.channel.send(order)
        match self._serve():
            case channel.Relay(label, columns, limit), _:
                schema, batches = self._guard.scan(label, columns, [], limit)
                return [self._guard.types(label)[column] for column in columns], schema, self._capped(batches)
            case channel.Head(types), empty:
                return types, empty.schema, self._capped(self._sent())
        raise AssertionError("a result begins with its head")

    def stop(self) -> None:
        self._worker.process.kill()
        self._worker.process.wait()
        self._guard.interrupt()

    def _sent(self) -> Iterator[pa.RecordBatch]:
        while isinstance((sent := self._serve())[0], channel.Rows):
            try:
                sent[1].validate(full=True)
            except pa.ArrowInvalid as error:
                raise ReservoirError(
                    f"Arrow cannot hold a value of the result. Cast it to text. {error}"
                ) from None
            yield from sent[1].to_batches()

    def _capped(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        size = 0
        for batch in batches:
            if (size := size + batch.nbytes) > self._settings.result_size:
                raise self._too_large()
            yield batch

    def _serve(self) -> tuple[Message, pa.Table]:
        """Answer questions until a part of the result comes."""
        while True:
            with self._listening():
                message, rows = self._worker.channel.receive(self._settings.result_size + 2**20)
            if isinstance(message, channel.Relay | channel.End | channel.Failed):
                self._worker.reusable = not (isinstance(message, channel.Failed) and message.memory)
            if isinstance(message, channel.Failed):
                raise self._failure(message)
            if isinstance(message, channel.Relay | channel.End | channel.Head | channel.Rows):
                return message, rows
            try:
                answer = self._answer(message)
            except ReservoirError as error:
                answer = channel.Refused(), None
                if not isinstance(message, channel.AskDefinition) or message.needed:
                    self._refusal = error
            with self._listening():
                self._worker.channel.send(*answer)

    def _answer(self, question: Message) -> tuple[Message, pa.RecordBatch | None]:
        match question:
            case channel.AskNames():
                return channel.Names(self._guard.names()), None
            case channel.AskDefinition(label, needed):
                return self._guard.define(label, needed), None
            case channel.Open(scan, label, columns, filters):
                if len(self._scans) >= MOST_SCANS:
                    raise ReservoirError(f"The query reads over {MOST_SCANS} tables at once. Split it up.")
                self._scans[scan] = self._guard.scan(label, columns, filters)[1]
                return self._answer(channel.Next(scan))
        assert isinstance(question, channel.Next)
        if (batch := next(self._scans[question.scan], None)) is None:
            del self._scans[question.scan]
            return channel.End(), None
        return channel.Rows(), batch

    def _failure(self, failed: channel.Failed) -> ReservoirError:
        if self._refusal:
            return self._refusal
        if failed.memory:
            return self._out_of_memory()
        if failed.view:
            return self._guard.unfit_view(failed.view)
        missing = _MISSING_COLUMN.search(failed.reason)
        return (missing and self._guard.withheld(missing[1])) or ReservoirError(failed.reason.strip())

    @contextmanager
    def _listening(self) -> Iterator[None]:
        try:
            yield
        except channel.TooLarge:
            raise self._too_large() from None
        except (EOFError, OSError):
            raise self._out_of_memory("The query's process ended, most likely because it") from None

    def _out_of_memory(self, who: str = "The query") -> ReservoirError:
        return ReservoirError(
            f"{who} needs more than its memory limit of {self._settings.query_memory / 2**20:,.0f} MB. "
            "Narrow it, or ask an administrator to raise `access.query_memory`."
        )

    def _too_large(self) -> ReservoirError:
        return ReservoirError(
            f"The result is over its limit of {self._settings.result_size / 2**20:,.0f} MB. "
            "Add a LIMIT, or ask an administrator to raise `access.result_size`."
        )
