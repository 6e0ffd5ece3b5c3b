"""The `granted` benchmark: a user's queries under a grant, against the owner's for the same rows."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import click
import pyarrow as pa

from benchmarks.clients import require, timed
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir import loading
from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER, Principal
from reservoir.project import Project
from reservoir.query.engine import run_query
from reservoir.query.sql import text
from reservoir_console.output import print_grid

# Of every three rows, the grant gives two.
TRIPS = """
    SELECT range AS id, TIMESTAMPTZ '2024-01-01' + to_seconds(range * 31000000 // {rows}) AS started,
        ['EWR', 'JFK', 'LGA'][range % 3 + 1] AS origin, 'N' || hash(range) % 4000 AS plane,
        (hash(range + 1) % 300)::BIGINT AS delay, hash(range + 2) % 100000 / 100 AS fare,
        (hash(range + 3) % 5000)::BIGINT AS distance, 'pilot ' || range % 900 AS pilot, range % 97 AS bonus
    FROM range({rows})
"""
TERMS = Terms(
    ("id", "started", "origin", "plane", "delay", "fare", "distance"), "origin <> 'LGA'", ("pilot",)
)
SAME_ROWS = f"(SELECT {', '.join(TERMS.columns or ())}, '***' AS pilot FROM trips WHERE {TERMS.where})"
QUERIES = {
    "all rows": "SELECT * FROM {trips}",
    "computed rows": "SELECT *, fare / (distance + 1) AS rate FROM {trips}",
    "aggregate": "SELECT plane, sum(delay) FROM {trips} GROUP BY 1",
    "one day": "SELECT count(*) FROM {trips} WHERE started >= '2024-03-01' AND started < '2024-03-02'",
    "one row": "SELECT * FROM {trips} WHERE id = 3",
}


@dataclass(frozen=True)
class Comparison:
    query: str
    rows: int
    owner_ms: float
    granted_ms: float


@click.command()
@size_option("--rows", 1_000_000, "Rows that the grant gives.")
@size_option("--rounds", 7, "Runs of each query, after the first.")
@output_option
def granted(rows: int, rounds: int, output: Path | None) -> None:
    """Time queries to Arrow under a filter, a mask and a column list, and the owner's for the same result."""
    with stopped_project(None) as project:
        source = project.root / "trips.parquet"
        project.sql(f"COPY ({TRIPS.format(rows=rows * 3 // 2)}) TO {text(str(source))}")
        loading.load(project, loading.find_inputs(str(source), {}), "trips", event_time="started")
        grant(project, OWNER, "everyone", "trips", TERMS)
        results = [_compared(project, query, sql, rounds) for query, sql in QUERIES.items()]
    save(results, output)
    cells = [
        [
            one.query,
            f"{one.rows:,}",
            f"{one.owner_ms:.0f}",
            f"{one.granted_ms:.0f}",
            f"{one.granted_ms / one.owner_ms:.2f}",
        ]
        for one in results
    ]
    print_grid(["query", "rows", "owner, ms", "granted, ms", "ratio"], cells, right=[1, 2, 3, 4])


def _compared(project: Project, query: str, sql: str, rounds: int) -> Comparison:
    sides = [
        partial(_answer, project, sql.format(trips=SAME_ROWS), OWNER),
        partial(_answer, project, sql.format(trips="trips"), Principal("reader")),
    ]
    owners, users = (rows.sort_by(rows.column_names[0]) for rows in (side() for side in sides))
    require(users.equals(owners), True, f"Whether both results of {query} are the same")
    seconds = [[timed(side)[0] for side in sides] for _ in range(rounds)]
    return Comparison(query, len(owners), *(1000 * median(side) for side in zip(*seconds, strict=True)))


def _answer(project: Project, sql: str, principal: Principal) -> pa.Table:
    with run_query(project, sql, principal, committed=True) as result:
        return result.arrow()
