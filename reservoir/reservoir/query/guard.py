"""The one gate between stored rows and a user's SQL: what passes is filtered, masked and recorded."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from reservoir.access.audit import record
from reservoir.access.origins import view_sql
from reservoir.access.owners import whom_to_ask
from reservoir.access.permits import Given, given
from reservoir.access.principal import Principal
from reservoir.access.rights import rights_of
from reservoir.errors import Forbidden, ReservoirError, Unavailable, suggestion
from reservoir.naming import REJECTS
from reservoir.project import Project
from reservoir.query.channel import Definition, for_arrow
from reservoir.query.pushdown import pushed
from reservoir.query.result import batches_of
from reservoir.query.sql import name
from reservoir.query.time_travel import split_at

_LOG = logging.getLogger(__name__)


class Guard:
    """For one query. All its scans of a table read one snapshot."""

    def __init__(self, project: Project, principal: Principal, sql: str, committed: bool) -> None:
        self._project, self._principal, self._sql = project, principal, sql
        self._rights = rights_of(project, principal, committed=committed)
        self._resources = self._rights.resources
        self.relations = self._resources.relations
        self.relations.database.execute(f"SET memory_limit = '{project.settings.access.query_memory:.0f}B'")
        self._given: dict[str, Given] = {}
        self.read: set[str] = set()  # the tables and views that the audit log has been told of
        self._databases = [self.relations.database]

    def names(self) -> list[str]:
        return self._rights.names()

    def define(self, label: str, needed: bool) -> Definition:
        """The columns that they may read, or a view's SQL to run over such tables."""
        table, _, moment = split_at(label)
        with self._discreet(table):
            if not (permits := self._rights.permits(table)):
                if moment or not self._rights.opens(table):
                    raise self._refusal(table, f"read {table}", needed)
                if needed:
                    self._record(table)
                return Definition(view=view_sql(self._resources.views[table]))
            timed = self._resources.takes_time(table)
            if moment and not timed and not (permits := self._rights.past_permits(table)):
                raise self._refusal(
                    table, f"read earlier versions of {table}, which need an unrestricted grant"
                )
            shown = given(permits, self._resources.types(label))
        if timed and not moment:
            raise ReservoirError(f"{table} takes a time, as in `FROM {table}('2024-01-31')`.")
        if not shown.types:
            raise self._refusal(table, f"read any column that {table} has now", needed)
        self._given[label] = shown
        if needed:
            self._record(table)
        return Definition(shown.types)

    def scan(
        self, label: str, columns: list[str], filters: list[list[tuple[str, Any]]], limit: int | None = None
    ) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        """Some columns of a name that was defined. Rows that fail the filters may be among them."""
        shown, table = self._given[label], split_at(label)[0]
        self._record(table)
        rows = shown.select(self._resources.source(label), columns)
        sql = f"FROM ({rows}) WHERE {pushed(filters, shown.types)}" + f" LIMIT {limit}" * (limit is not None)
        with self._discreet(table, reading=True):
            relations = self.relations.beside()
            self._databases.append(relations.database)
            reader = for_arrow(relations.database.sql(relations.prepared(sql)))

        def batches() -> Iterator[pa.RecordBatch]:
            with self._discreet(table, reading=True):
                yield from batches_of(reader)
            self._databases.remove(relations.database)
            relations.database.close()

        return reader.schema, batches()

    def sift(self, table: str, select: Callable[[duckdb.DuckDBPyConnection], str]) -> pa.Table:
        """What they may read of some records of a table's topic, in order. The caller records the reading."""
        database = self.relations.database
        with self._discreet(table, reading=True):
            rows = database.sql(source := select(database))
            shown = given(
                self._rights.permits(table), dict(zip(rows.columns, map(str, rows.types), strict=True))
            )
            if not shown.types:
                raise self._refusal(table, f"read {table}")
            sql = shown.select(f"({source}) AS {name(table)}", list(shown.types))
            # An expression, unlike a name, means the source's column and never a masked one.
            ordered = f"{sql} ORDER BY _partition + 0, _offset + 0"
            return for_arrow(database.sql(self.relations.prepared(ordered))).read_all()

    def types(self, label: str) -> dict[str, str]:
        return self._given[label].types

    def withheld(self, column: str) -> Forbidden | None:
        """The refusal, if one of the query's tables has such a column and it was not given."""
        for label, shown in self._given.items():
            for hidden in self._resources.types(label).keys() - shown.types.keys():
                if hidden.lower() == column.lower():
                    return self._refusal(table := split_at(label)[0], f"read column {hidden} of {table}")
        return None

    def unfit_view(self, view: str) -> Forbidden:
        return self._refusal(view, f"read all the columns that view {view} is made from")

    def interrupt(self) -> None:
        for database in self._databases.copy():
            with suppress(duckdb.ConnectionException):  # it has just been closed
                database.interrupt()

    def close(self) -> None:
        for database in reversed(self._databases):
            database.close()

    def _record(self, table: str) -> None:
        if table not in self.read:
            record(self._project, self._principal, "read", table, self._sql)
            self.read.add(table)

    def _refusal(self, table: str, deed: str, needed: bool = True) -> Forbidden:
        if not needed:
            return Forbidden(table)
        record(self._project, self._principal, "refused", table, self._sql)
        who = f"Sandbox {self._principal.sandbox}" if self._principal.sandbox else self._principal.name
        owned = table.removesuffix(REJECTS)
        if self._resources.identity(owned) is None:
            hint = suggestion(table, self.names()) or " `SHOW TABLES` lists those that there are."
            return Forbidden(f"There is no table or view named {table} that {who} may read.{hint}")
        return Forbidden(f"{who} may not {deed}. {whom_to_ask(self._project, owned)}")

    @contextmanager
    def _discreet(self, table: str, reading: bool = False) -> Iterator[None]:
        """An error that arose among unguarded rows may quote them, so only the log gets it."""
        try:
            yield
        except (Forbidden, Unavailable):
            raise
        except (ReservoirError, duckdb.Error) as error:
            ours = isinstance(error, ReservoirError) and not reading and not self._resources.is_view(table)
            if ours and self._rights.whole(table):
                raise
            _LOG.warning("Could not read %s for %s. %s", table, self._principal.name, error)
            raise ReservoirError(
                f"{table} could not be read under this grant. The reason may quote hidden rows, "
                f"so it is in `reservoir logs`. {whom_to_ask(self._project, table)}"
            ) from None
