"""The `sql-port` benchmark: one client's queries to the SQL port, and to a PostgreSQL that holds the same rows."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import click
import psycopg

from benchmarks.clients import require, timed
from benchmarks.databases import Postgres
from benchmarks.granted import TRIPS
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir import loading
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user
from reservoir.project import Project
from reservoir.query.sql import text
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running

Link = psycopg.Connection[Any]
COLUMNS = {
    "id": "bigint",
    "started": "timestamptz",
    "origin": "text",
    "plane": "text",
    "delay": "bigint",
    "fare": "float8",
    "distance": "bigint",
    "pilot": "text",
    "bonus": "bigint",
}
ALL = f"SELECT {', '.join(COLUMNS)} FROM trips"
QUERIES = {  # and whether the result is binary
    "all rows, text": (ALL, False),
    "all rows, binary": (ALL, True),
    "aggregate": ("SELECT plane, sum(delay) FROM trips GROUP BY 1", False),
    "one day": ("SELECT count(*) FROM trips WHERE started >= '2024-03-01' AND started < '2024-03-02'", False),
    "one row": (f"{ALL} WHERE id = 3", False),
    "no table": ("SELECT 1 + 1", False),
    "columns": ("SELECT column_name FROM information_schema.columns WHERE table_name = 'trips'", False),
}


@dataclass(frozen=True)
class Comparison:
    query: str
    rows: int
    reservoir_ms: float
    postgresql_ms: float


@click.command("sql-port")
@size_option("--rows", 1_000_000, "Rows in the table.")
@size_option("--rounds", 5, "Runs of each query, after the first.")
@output_option
def sql_port(rows: int, rounds: int, output: Path | None) -> None:
    """Time a user's queries until libpq holds the whole result. PostgreSQL's table has no index."""
    with stopped_project(None) as project, _ours(project, rows) as ours, _theirs(project, rows) as theirs:
        results = [_compared(ours, theirs, query, rounds) for query in QUERIES]
    save(results, output)
    cells = [
        [one.query, f"{one.rows:,}", f"{one.reservoir_ms:.1f}", f"{one.postgresql_ms:.1f}"] for one in results
    ]
    print_grid(["query", "rows", "Reservoir, ms", "PostgreSQL, ms"], cells, right=[1, 2, 3])


@contextmanager
def _ours(project: Project, rows: int) -> Iterator[Link]:
    source = str(_written(project, rows, "trips.parquet"))
    loading.load(project, loading.find_inputs(source, {}), "trips", event_time="started")
    token = add_user(project, OWNER, "reader")
    grant(project, OWNER, "reader", "trips", Terms(tuple(COLUMNS)))
    with ExitStack() as held:
        held.enter_context(patch.dict(os.environ, RESERVOIR_STACK_SQL_PORT="0"))
        held.enter_context(running(project, only=["sql"]))
        url = f"postgresql://reader:{token}@{project.address('sql')}/{project.name}"
        yield held.enter_context(psycopg.connect(url, autocommit=True))


@contextmanager
def _theirs(project: Project, rows: int) -> Iterator[Link]:
    with Postgres({"timezone": "UTC"}) as server, server.admin.connect() as link:
        link.execute(f"CREATE TABLE trips ({', '.join(map(' '.join, COLUMNS.items()))})")
        with link.cursor().copy("COPY trips FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(_written(project, rows, "trips.csv").read_bytes())
        link.execute("VACUUM ANALYZE trips")
        yield link


def _written(project: Project, rows: int, name: str) -> Path:
    project.sql(f"COPY ({TRIPS.format(rows=rows)}) TO {text(str(project.root / name))}")
    return project.root / name


def _compared(ours: Link, theirs: Link, query: str, rounds: int) -> Comparison:
    sql, binary = QUERIES[query]
    sides = [partial(link.execute, sql, binary=binary) for link in (ours, theirs)]
    found, expected = (sorted(map(hash, side())) for side in sides)
    require(found == expected, True, f"Whether both results of {query} are the same")
    seconds = [[timed(side)[0] for side in sides] for _ in range(rounds)]
    return Comparison(query, len(found), *(1000 * median(side) for side in zip(*seconds, strict=True)))
