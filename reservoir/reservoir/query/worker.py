"""The process that runs one user's SQL. It holds no secret, and gets only rows that are already guarded."""

import math
import os
import re
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import duckdb
import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.query import channel, pruning, statements
from reservoir.query.channel import Channel, Message, for_arrow
from reservoir.query.sql import listed, name, text
from reservoir.query.time_travel import without_at
from reservoir.query.trees import written

IDLE_SECONDS = 600
_OVERHEAD = 768 * 2**20  # for Python, thread stacks and batches, which DuckDB's limit does not count
_WORD = r'(?:\w+|"[^"]+")'
_PLAIN = re.compile(rf"SELECT (\*|{_WORD}(?:, {_WORD})*) FROM ({_WORD})(?: LIMIT (\d{{1,18}}))?")


def main() -> None:
    """Standard input is the channel, and the argument is the memory limit."""
    link, database = Channel(socket.socket(fileno=0)), _confined(int(sys.argv[1]))
    with suppress(EOFError, OSError):
        while True:
            signal.alarm(IDLE_SECONDS)
            order, _ = link.receive()
            assert isinstance(order, channel.Run)
            signal.alarm(min(math.ceil(order.seconds) + 5, 2**30))  # should the service itself be killed
            with database.cursor() as cursor:
                _Query(link, cursor).answer(order)


def _confined(memory: int) -> duckdb.DuckDBPyConnection:
    """A database that reaches nothing, in a process that can open no further file or socket."""
    settings: dict[str, Any] = {
        "temp_directory": "",
        "memory_limit": f"{memory}B",
        "threads": min(os.cpu_count() or 1, 8),
    }
    database = duckdb.connect(config=statements.NOTHING_FETCHED | settings)
    database.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; "
        "SET allowed_configs = ['disabled_optimizers', 'enable_progress_bar', 'TimeZone']; "
        "SET lock_configuration = true"
    )
    with database.cursor() as cursor:  # whatever DuckDB imports on first use, it must import now
        cursor.register("rows", _Rows(pa.schema([("a", pa.int64())]), lambda: iter(())))
        cursor.sql("FROM rows WHERE a > 1").limit(1).to_arrow_reader(1).read_all()
    limits = {
        resource.RLIMIT_NOFILE: 0,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: 2 * memory + _OVERHEAD,
    }
    for kind, most in limits.items():
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(kind, (most, most))
    return database


class _Refusal(Exception):
    pass


@dataclass(frozen=True)
class _Rows:
    """Unlike a reader, it can be scanned any number of times."""

    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self.schema, self.batches()).__arrow_c_stream__()


class _Query:
    """Its tables exist in a transaction that is never committed, so the next query finds nothing."""

    def __init__(self, link: Channel, database: duckdb.DuckDBPyConnection) -> None:
        self._link, self._database = link, database
        self._talking = threading.Lock()  # DuckDB's threads ask for rows while this one sends the result
        self._ended = False
        self._scans = count()
        self._asked: set[str] = set()
        self._tables: dict[str, dict[str, str]] = {}
        self._view: str | None = None

    def answer(self, order: channel.Run) -> None:
        try:
            last = self._run(order)
        except Exception as error:
            memory = isinstance(error, MemoryError) or "Out of Memory Error" in str(error)[:100]
            last = channel.Failed(str(error)[:10_000], self._view, memory)
        with self._talking:
            self._ended = True
            self._link.send(last)

    def _run(self, order: channel.Run) -> Message:
        database = self._database
        database.execute(f"SET enable_progress_bar = false; SET SESSION TimeZone = {text(order.zone)}; BEGIN")
        statements.statements_in(database, order.sql)
        plain = _PLAIN.fullmatch(written(database, statements.require_reading(database, order.sql)))
        lists = statements.LISTS_TABLES.search(order.sql)
        for label in self._names() if lists else []:
            self._try_to_define(label)
        sql = self._bound(order.sql)
        if plain and (relay := self._as_relay(plain, order.limit)):
            return relay
        self._attach(sql, only_planned=bool(lists))
        result = database.sql(sql) if order.limit is None else database.sql(sql).limit(order.limit)
        types, reader = list(map(str, result.types)), for_arrow(result)
        self._tell(channel.Head(types), pa.Table.from_batches([], reader.schema))
        for batch in reader:
            self._tell(channel.Rows(), batch)
        return channel.End()

    def _bound(self, sql: str) -> str:
        """Define all that the SQL names, and give the SQL to run in its place."""
        for label in statements.built_ins_in(sql) - self._asked:
            self._try_to_define(label)
        sql = without_at(self._database, sql, calls=True)
        while True:
            try:
                self._database.sql(sql)
                return sql
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                missing = statements.missing_in(error)
                if not missing or "Table Function" in missing[0] or missing[1].lower() in self._asked:
                    raise
                self._define(missing[1].lower(), needed=True)

    def _try_to_define(self, label: str) -> None:
        if label not in self._asked:
            outer = self._view
            try:
                self._define(label, needed=False)
            except (_Refusal, ReservoirError, duckdb.Error):
                self._asked.discard(label)
                self._view = outer

    def _define(self, label: str, needed: bool) -> None:
        self._asked.add(label)
        definition, _ = self._ask(channel.AskDefinition(label, needed))
        assert isinstance(definition, channel.Definition)
        if definition.view is None:
            self._database.execute(f"CREATE TABLE {name(label)} AS {_no_rows(definition.types)}")
            self._tables[label] = definition.types
            return
        outer, self._view = self._view, label
        statements.require_reading(self._database, definition.view)
        self._database.execute(f"CREATE VIEW {name(label)} AS {self._bound(definition.view)}")
        self._view = outer

    def _as_relay(self, plain: re.Match[str], limit: int | None) -> channel.Relay | None:
        types = self._tables.get(label := plain[2].strip('"').lower(), {})
        words = [word.strip('"') for word in re.findall(_WORD, plain[1])] or list(types)
        if not types or not set(words) <= set(types) or len(set(words)) < len(words):
            return None
        limits = [int(most) for most in (limit, plain[3]) if most is not None]
        return channel.Relay(label, words, min(limits, default=None))

    def _attach(self, sql: str, only_planned: bool) -> None:
        """Replace each empty stand-in by a stream of just the columns that the plan reads."""
        planned = pruning.planned_scans(self._database, sql) if self._tables else {}
        for label, types in self._tables.items():
            if scans := (planned or {}).get(label):
                used = [column for column in types if any(column in scan.columns for scan in scans)]
                self._stream(label, used, [scan.filters for scan in scans])
            elif planned is None or not only_planned:
                self._stream(label, list(types), [[]])

    def _stream(self, label: str, used: list[str], filters: list[pruning.Filters]) -> None:
        types = self._tables[label]
        empty = _no_rows({column: types[column] for column in used} or {"true": "BOOLEAN"})
        schema = for_arrow(self._database.sql(empty)).read_all().schema

        def batches() -> Iterator[pa.RecordBatch]:
            answer, rows = self._ask(channel.Open(scan := next(self._scans), label, used, filters))
            while isinstance(answer, channel.Rows):
                rows = rows.rename_columns(schema.names)  # they come in UTC, whatever the query's zone
                yield from (rows if rows.schema == schema else rows.cast(schema)).to_batches()
                answer, rows = self._ask(channel.Next(scan))

        self._database.register(source := f"rows of {label}", _Rows(schema, batches))
        values = listed(
            f"CAST({name(column) if column in used else 'NULL'} AS {kind}) AS {name(column)}"
            for column, kind in types.items()
        )
        self._database.execute(
            f"DROP TABLE {name(label)}; CREATE VIEW {name(label)} AS SELECT {values} FROM {name(source)}"
        )

    def _names(self) -> list[str]:
        answer, _ = self._ask(channel.AskNames())
        assert isinstance(answer, channel.Names)
        return answer.names

    def _ask(self, question: Message) -> tuple[Message, pa.Table]:
        with self._talking:
            if self._ended:
                raise _Refusal
            self._link.send(question)
            answer, rows = self._link.receive()
        if isinstance(answer, channel.Refused):
            raise _Refusal
        return answer, rows

    def _tell(self, message: Message, rows: pa.RecordBatch | pa.Table) -> None:
        with self._talking:
            self._link.send(message, rows)


def _no_rows(types: dict[str, str]) -> str:
    return f"SELECT {listed(f'CAST(NULL AS {kind}) AS {name(column)}' for column, kind in types.items())} LIMIT 0"
