"""Runs DuckDB's SQL on Spark, with the result that DuckDB gives.

DuckDB plans the query, and `planner.py` cuts the plan into stages wherever rows must meet. Spark runs the stages
and shuffles between them. Within a task DuckDB computes again, so no function or type has a second meaning.
"""

import copy
import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import duckdb
import pyarrow as pa
from msgspec.structs import replace as changed

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.relations import Relations
from reservoir.query.sql import listed, name
from reservoir.spark import session
from reservoir.spark.dataflow import Binder, Dataflow
from reservoir.spark.planner import stages_of
from reservoir.spark.refusal import Refused
from reservoir.spark.shadow import Shadow
from reservoir.spark.stages import Stage
from reservoir.spark.task import dumps, insert, new_database
from reservoir.units import Bytes

T = TypeVar("T")


def for_spark(project: Project) -> Project:
    """The project to make `Relations` from. It leaves a remote lake's files where they are, for the executors."""
    direct = copy.copy(project)
    direct.settings = changed(project.settings, query=changed(project.settings.query, cache=Bytes(0)))
    return direct


def require_allowed(principal: Principal, statements: list[duckdb.Statement]) -> None:
    if not principal.local:  # the executors read with the owner's rights, wherever a query points them
        raise ReservoirError("Only the project's owner may run SQL on Spark. Use the duckdb engine.")
    kinds = [statement.type for statement in statements]
    if kinds not in ([duckdb.StatementType.SELECT], [duckdb.StatementType.MULTI]):  # the latter is a PIVOT
        raise Refused("anything but one SELECT statement", "Put steps in a WITH")


def each_partition(
    relations: Relations, select: str, consume: Callable[[Iterator[pa.RecordBatch]], T]
) -> list[T]:
    """Call `consume` on the executors, once for each partition of the result, of which there is at least one.

    The batches have the schema that DuckDB would give, and a partition may have none. After ORDER BY, the
    partitions in order hold the rows in order. What `consume` raises is raised here. Spark calls it again if
    an executor is lost, so it should write only files that are unused until its result names them.
    """
    expected = relations.binding(lambda: relations.database.sql(select))
    with _planned(relations, select, expected) as (stage, dataflow):
        named = replace(stage, sql=f"SELECT {_named(stage, expected)} FROM ({stage.sql})")
        return [pickle.loads(result) for result in dataflow.results(named, dumps(consume))]


def collect(relations: Relations, select: str) -> pa.Table:
    """The whole result, on the driver."""
    return fetched(relations, select).to_arrow_table()


def fetched(relations: Relations, select: str) -> duckdb.DuckDBPyRelation:
    """The whole result, brought into a temporary table of the relations' database."""
    database, table = relations.database, name(f"result {uuid.uuid4().hex}")
    expected = relations.binding(lambda: database.sql(select))
    with _planned(relations, select, expected) as (stage, dataflow):
        results = dataflow.results(stage)
    database.execute(
        f"CREATE TEMP TABLE {table} ({listed(map('{} {}'.format, stage.columns, expected.types))})"
    )
    while results:
        insert(database, table, results.pop(0))
    return database.sql(f"SELECT {_named(stage, expected)} FROM {table}")


@contextmanager
def _planned(
    relations: Relations, select: str, expected: duckdb.DuckDBPyRelation
) -> Iterator[tuple[Stage, Dataflow]]:
    """Whatever is refused, is refused before Spark is started."""
    settings = relations.project.settings.spark
    with tempfile.TemporaryDirectory(prefix="reservoir-") as spill, new_database(spill) as database:
        shadow, binder = Shadow(relations, database), Binder(database)
        stage = stages_of(select, shadow, settings).then("")
        for label, wanted, made in zip(
            expected.columns, expected.types, binder.types(stage).values(), strict=True
        ):
            if str(wanted) != made:
                raise Refused(f"column {label}, which would be {made} and not {wanted}", "Cast it")
        with session.cluster(settings) as cluster:
            memory = {"memory_limit": f"{settings.task_memory}B"}
            yield stage, Dataflow(cluster, binder, shadow.settings | memory)


def _named(stage: Stage, expected: duckdb.DuckDBPyRelation) -> str:
    return listed(
        f"{ours} AS {name(label)}" for ours, label in zip(stage.columns, expected.columns, strict=True)
    )
