"""Runs SQL in a fresh DuckDB database."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import duckdb
import pyarrow as pa

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.failures import explained
from reservoir.query.pruning import nodes
from reservoir.query.relations import Relations
from reservoir.query.scans import REMOTE_FILES, cache_folder
from reservoir.query.sql import listed, text
from reservoir.query.time_travel import without_at
from reservoir.views import AS_OF

_LISTS_TABLES = re.compile(
    r"\bshow\s+(all\s+)?tables\b|\binformation_schema\b|\bduckdb_(tables|views|columns)\b", re.I
)
_PURE_TABLES = ("generate_series", "json_each", "json_tree", "range", "unnest")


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
    relations = None
    if on_spark := is_spark(engine):
        from reservoir.spark.engine import fetched, for_spark, require_allowed
        from reservoir.spark.pivots import with_pivot_values

        project = for_spark(project)
    try:
        with connect(project, principal) as database:
            statements = database.extract_statements(sql)
            if not statements:
                raise ReservoirError("The query is empty. Give one such as `select * from flights limit 10`.")
            select = [statement.type for statement in statements] == [duckdb.StatementType.SELECT]
            if not principal.local:
                _require_reading(database, sql)
            if on_spark:
                require_allowed(principal, statements)
            relations = Relations(project, database, committed, prune=select)
            relations.override_built_ins(sql)
            for label in relations.names() if _LISTS_TABLES.search(sql) else []:
                with suppress(ReservoirError):  # a broken view hides only itself
                    relations.define(label)
            if select or on_spark:
                sql = _prepared(database, relations, sql if select else with_pivot_values(relations, sql))
                yield Result(fetched(relations, sql) if on_spark else database.sql(sql), relations.notes)
            else:
                yield Result(_run(database, relations, statements), relations.notes)
    except duckdb.Error as error:
        raise explained(error, relations.tables_read() if relations else []) from None


def is_spark(engine: str) -> bool:
    if engine not in ("duckdb", "spark"):
        raise ReservoirError(f"There is no engine named {engine!r}. Choose duckdb or spark.")
    return engine == "spark"


def _prepared(database: duckdb.DuckDBPyConnection, relations: Relations, sql: str) -> str:
    """Define all that a SELECT reads, and give the SQL to run in its place."""
    database.begin()  # `now()` must be the same when files are chosen and when they are read
    sql = without_at(database, sql)
    relations.binding(lambda: database.sql(sql))
    relations.fill_in(sql)
    return sql


def _run(
    database: duckdb.DuckDBPyConnection, relations: Relations, statements: list[duckdb.Statement]
) -> duckdb.DuckDBPyRelation:
    for statement in statements[:-1]:
        relations.binding(partial(database.execute, statement)).fetchall()
    result = relations.binding(partial(database.sql, statements[-1]))
    return database.sql("SELECT true AS done") if result is None else result


def connect(project: Project, principal: Principal) -> duckdb.DuckDBPyConnection:
    """An empty database that can reach what `principal` may. `Relations` defines the tables in it."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "temp_directory": str(project.state.folder("spill") / uuid.uuid4().hex),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if not principal.local:
        lake = project.lake.folder
        readable = [str(cache_folder(project)), lake.uri if lake.local else REMOTE_FILES]
        database.execute(f"SET allowed_directories = [{listed(map(text, readable))}]")
        database.execute("SET enable_external_access = false")
    return database


def _require_reading(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    """DuckDB may write wherever it may read, so a remote caller gets one plain query and no more."""
    [(parsed,)] = database.execute(f"SELECT json_serialize_sql({text(sql)})").fetchall()
    tree = json.loads(parsed)
    kinds = {node["type"] for node in nodes(tree) if str(node.get("type")).endswith("_NODE")}
    reading = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
    if len(tree.get("statements", [])) != 1 or not kinds <= reading:
        raise ReservoirError("Over HTTP, send one SELECT statement. Run others with `reservoir query`.")
    for node in nodes(tree):
        function = node["function"].get("function_name", "") if node.get("type") == "TABLE_FUNCTION" else None
        if function is not None and function not in _PURE_TABLES and not function.lower().endswith(AS_OF):
            raise ReservoirError(
                f"Over HTTP, the only table functions are {', '.join(_PURE_TABLES)}. "
                "Use others with `reservoir query`, or in a view."
            )
