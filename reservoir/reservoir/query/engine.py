"""Runs SQL in a fresh DuckDB database."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from threading import Event

import duckdb

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.errors import Forbidden, ReservoirError
from reservoir.project import Project
from reservoir.query.connecting import connect
from reservoir.query.failures import explained
from reservoir.query.relations import Relations
from reservoir.query.result import LocalResult, Result
from reservoir.query.statements import LISTS_TABLES, require_reading, statements_in, time_limit

__all__ = ["Result", "connect", "is_spark", "run_query"]


def run_query(
    project: Project,
    sql: str,
    principal: Principal,
    *,
    committed: bool = False,
    engine: str = "duckdb",
    limit: int | None = None,
    cancel: Event | None = None,
    zone: str = "UTC",
) -> AbstractContextManager[Result]:
    """The result of the last statement under the principal's grants, cut to `limit` rows.

    A remote caller's query fails soon after `cancel` is set.
    """
    if re.search("[\ud800-\udfff]", sql):
        raise ReservoirError("The query holds half of a surrogate pair, which is not text. Send it as UTF-8.")
    if principal.unlimited and zone == "UTC":  # the guard keeps views, and their hashes, out of another zone
        return _run_here(project, sql, principal, committed, is_spark(engine), limit, cancel)
    if is_spark(engine):
        raise Forbidden("Only an administrator may run SQL on Spark. Use the engine duckdb.")
    from reservoir.query.guarded import run_guarded

    return run_guarded(project, sql, principal, committed, limit, cancel, zone)


def is_spark(engine: str) -> bool:
    if engine not in ("duckdb", "spark"):
        raise ReservoirError(f"There is no engine named {engine!r}. Choose duckdb or spark.")
    return engine == "spark"


@contextmanager
def _run_here(
    project: Project,
    sql: str,
    principal: Principal,
    committed: bool,
    on_spark: bool,
    limit: int | None,
    cancel: Event | None,
) -> Iterator[Result]:
    relations = None
    if on_spark:
        from reservoir.spark.engine import for_spark

        project = for_spark(project)
    seconds = None if principal.local else project.settings.access.long_query_time
    try:
        with connect(project, principal) as database, time_limit(seconds, database.interrupt, cancel):
            statements = statements_in(database, sql)
            if not principal.local:
                require_reading(database, sql)
            relations = Relations(project, database, committed, prune=_is_select(statements))
            relation = _planned(relations, sql, statements, principal, on_spark)
            for table in () if principal.local else relations.names_read():
                record(project, principal, "read", table, sql)
            yield LocalResult(relation if limit is None else relation.limit(limit), relations.notes)
    except duckdb.Error as error:
        raise explained(error, relations.tables_read() if relations else []) from None


def _is_select(statements: list[duckdb.Statement]) -> bool:
    return [statement.type for statement in statements] == [duckdb.StatementType.SELECT]


def _planned(
    relations: Relations, sql: str, statements: list[duckdb.Statement], principal: Principal, on_spark: bool
) -> duckdb.DuckDBPyRelation:
    database = relations.database
    relations.override_built_ins(sql)
    for label in relations.names() if LISTS_TABLES.search(sql) else []:
        with suppress(ReservoirError):  # a broken view hides only itself
            relations.define(label)
    if on_spark:
        from reservoir.spark.engine import fetched, require_allowed
        from reservoir.spark.pivots import with_pivot_values

        require_allowed(principal, statements)
        return fetched(
            relations,
            relations.prepared(sql if _is_select(statements) else with_pivot_values(relations, sql)),
        )
    if _is_select(statements):
        return database.sql(relations.prepared(sql))
    for statement in statements[:-1]:
        relations.binding(partial(database.execute, statement)).fetchall()
    result = relations.binding(partial(database.sql, statements[-1]))
    return database.sql("SELECT true AS done") if result is None else result
