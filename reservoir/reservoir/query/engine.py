"""Runs SQL in a fresh DuckDB database."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import duckdb
import pyarrow as pa

from reservoir.access.principal import Principal, require_admin
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.connecting import connect
from reservoir.query.failures import explained
from reservoir.query.relations import Relations
from reservoir.query.statements import LISTS_TABLES, require_reading, statements_in

__all__ = ["Result", "connect", "is_spark", "run_query"]


@dataclass(frozen=True)
class Result:
    relation: duckdb.DuckDBPyRelation  # it runs when it is read
    notes: list[str]

    def arrow(self) -> pa.Table:
        return self.relation.to_arrow_table()


@contextmanager
def run_query(
    project: Project, sql: str, principal: Principal, *, committed: bool = False, engine: str = "duckdb"
) -> Iterator[Result]:
    """The result of the last statement, which must be read inside the block."""
    require_admin(principal, "run SQL")
    relations = None
    if on_spark := is_spark(engine):
        from reservoir.spark.engine import fetched, for_spark, require_allowed
        from reservoir.spark.pivots import with_pivot_values

        project = for_spark(project)
    try:
        with connect(project, principal) as database:
            statements = statements_in(database, sql)
            select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
            if not principal.local:
                require_reading(database, sql)
            if on_spark:
                require_allowed(principal, statements)
            relations = Relations(project, database, committed, prune=select)
            relations.override_built_ins(sql)
            for label in relations.names() if LISTS_TABLES.search(sql) else []:
                with suppress(ReservoirError):  # a broken view hides only itself
                    relations.define(label)
            if select or on_spark:
                sql = relations.select(sql if select else with_pivot_values(relations, sql))
                yield Result(fetched(relations, sql) if on_spark else database.sql(sql), relations.notes)
            else:
                yield Result(_run(database, relations, statements), relations.notes)
    except duckdb.Error as error:
        raise explained(error, relations.tables_read() if relations else []) from None


def is_spark(engine: str) -> bool:
    if engine not in ("duckdb", "spark"):
        raise ReservoirError(f"There is no engine named {engine!r}. Choose duckdb or spark.")
    return engine == "spark"


def _run(
    database: duckdb.DuckDBPyConnection, relations: Relations, statements: list[duckdb.Statement]
) -> duckdb.DuckDBPyRelation:
    for statement in statements[:-1]:
        relations.binding(partial(database.execute, statement)).fetchall()
    result = relations.binding(partial(database.sql, statements[-1]))
    return database.sql("SELECT true AS done") if result is None else result
