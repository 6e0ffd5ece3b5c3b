"""The `files` benchmark: whether a one-day query slows down as its table gains files."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np
import pyarrow as pa

import reservoir
from benchmarks.clients import console, require, run_reservoir, store_now, timed
from benchmarks.options import keep_option, output_option, save, size_option
from benchmarks.scratch import stopped_project
from benchmarks.topics import Feed, declare_table
from benchmarks.workloads import FIRST_DAY, WORKLOADS, flights_on
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running

QUERY = """
    SELECT count(*) AS flights, sum(distance) AS miles FROM {table}
    WHERE time_hour >= '{day}' AND time_hour < '{next_day}'
"""


@dataclass(frozen=True)
class Layout:
    """A topic's table, with one file for each day."""

    files: int
    rows: int  # in a file
    per_commit: int  # files

    @property
    def name(self) -> str:
        return f"benchmark_days_{self.files}_{self.rows}_{self.per_commit}"

    def commit(self, first_day: int) -> pa.RecordBatch:
        days = np.arange(first_day, min(first_day + self.per_commit, self.files))
        return flights_on(np.repeat(days, self.rows))

    def question(self, day: int) -> tuple[str, list[dict[str, int]]]:
        """The SQL for one day, and its answer."""
        place = day % self.per_commit
        miles = self.commit(day - place)["distance"].slice(place * self.rows, self.rows).sum().as_py()
        sql = QUERY.format(table=self.name, day=FIRST_DAY + day, next_day=FIRST_DAY + day + 1)
        return sql, [{"flights": self.rows, "miles": miles}]


@dataclass(frozen=True)
class Timing:
    through: str
    few_ms: float
    many_ms: float
    ratio: float


@click.command()
@size_option("--few", 100, "Files in the small table.")
@size_option("--many", 10_000, "Files in the large table.")
@size_option("--rows", 1000, "Rows in a file.")
@size_option("--per-commit", 25, "Files in a commit.")
@size_option("--rounds", 15, "Timed queries of each table, in each way.")
@keep_option
@output_option
def files(
    few: int, many: int, rows: int, per_commit: int, rounds: int, keep: Path | None, output: Path | None
) -> None:
    """Time a one-day query on a table of few files and on one of many."""
    layouts = [Layout(count, rows, per_commit) for count in (few, many)]
    with stopped_project(keep) as bare:
        for layout in layouts:
            declare_table(bare, layout.name, "time_hour", "day")
        project = reservoir.open(bare.root)
        # Without upkeep and the persister, the tables stay as they are built.
        with running(project, only=["kafka", "registry", "console"]), console(project) as over_http:
            versions = [_build(project, layout) for layout in layouts]
            ways = {**_local_ways(project.root), "HTTP": over_http}
            timings = [_compare(way, ask, layouts, rounds) for way, ask in ways.items()]
    save({"tables": layouts, "versions": versions, "timings": timings}, output)
    cells = [
        [one.through, f"{one.few_ms:,.1f}", f"{one.many_ms:,.1f}", f"{one.ratio:.2f}"] for one in timings
    ]
    print_grid(["through", f"{few:,} files, ms", f"{many:,} files, ms", "ratio"], cells, right=[1, 2, 3])
    print(f"Medians. The tables are at versions {versions[0]:,} and {versions[1]:,}.")


def _build(project: Project, layout: Layout) -> int:
    """Returns the table's version. A table from an earlier run is reused."""
    table = project.lake.table(layout.name)
    if table.open() is None:
        note(f"Building {layout.name}")
        feed = Feed(project, layout.name, WORKLOADS["flights"])
        for first_day in range(0, layout.files, layout.per_commit):
            feed.send(layout.commit(first_day))
            store_now(project, layout.name)
    head = table.open()
    assert head
    require(len(head.files), layout.files, f"The number of files in {head.folder.uri}")
    return head.version


def _local_ways(root: Path) -> Mapping[str, Callable[[str], Any]]:
    kept = reservoir.open(root)
    return {
        "command line": lambda sql: json.loads(run_reservoir(kept, "query", sql, "--json")),
        "Python, opened each time": lambda sql: reservoir.open(root).sql(sql).to_pylist(),
        "Python, kept open": lambda sql: kept.sql(sql).to_pylist(),
    }


def _compare(way: str, ask: Callable[[str], Any], layouts: list[Layout], rounds: int) -> Timing:
    """The tables take turns, each time with a random day. The first turn is not counted."""
    random = np.random.default_rng(4)
    turns = [[_time(ask, one, int(random.integers(one.files))) for one in layouts] for _ in range(rounds + 1)]
    few, many = map(median, zip(*turns[1:], strict=True))
    return Timing(way, few * 1000, many * 1000, many / few)


def _time(ask: Callable[[str], Any], layout: Layout, day: int) -> float:
    sql, expected = layout.question(day)
    seconds, answer = timed(partial(ask, sql))
    require(answer, expected, f"The answer for day {day} of {layout.name}")
    return seconds
