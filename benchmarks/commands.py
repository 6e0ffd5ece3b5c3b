"""The `commands` benchmark: how long a user waits at the command line."""

import json
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from statistics import median

import click
import pyarrow as pa
from pyarrow import csv

from benchmarks.clients import require, run_reservoir, timed
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from benchmarks.workloads import flights
from reservoir.project import Project
from reservoir_console.output import print_grid

QUERY = "SELECT carrier, sum(distance) AS miles FROM {} GROUP BY carrier"


@click.command()
@size_option("--rows", 1000, "Flights in the small file.")
@size_option("--copies", 10, "Copies of the flights in the large file.")
@size_option("--rounds", 5, "Timed runs of each command.")
@output_option
def commands(rows: int, copies: int, rounds: int, output: Path | None) -> None:
    """Time `--help`, and `load` and `query` on a small and a large CSV file."""
    with stopped_project(None) as project:
        runs = {"--help": [_help(project) for _ in range(rounds + 1)]}
        runs |= _load_and_query(project, "small", [flights(0)[:rows]], rounds + 1)
        runs |= _load_and_query(project, "large", map(flights, range(copies)), rounds + 1)
    results = [
        {"command": name, "median_seconds": median(later), "first_seconds": first, "seconds": later}
        for name, (first, *later) in runs.items()
    ]
    save(results, output)
    cells = [[name, f"{median(later):.3f}", f"{first:.3f}"] for name, (first, *later) in runs.items()]
    print_grid(["command", "median s", "first run s"], cells, right=[1, 2])


def _help(project: Project) -> float:
    seconds, text = timed(partial(run_reservoir, project, "--help"))
    require(text.split()[:2], ["Usage:", "reservoir"], "The start of the help")
    return seconds


def _load_and_query(
    project: Project, size: str, batches: Iterable[pa.RecordBatch], runs: int
) -> dict[str, list[float]]:
    file = project.root / f"{size}.csv"
    rows, miles = _write(file, batches)
    loads, queries = [], []
    for table in (f"{size}_{number}" for number in range(runs)):
        load = ["load", str(file), "--table", table, "--event-time", "time_hour", "--json"]
        seconds, text = timed(partial(run_reservoir, project, *load))
        require(json.loads(text)["rows"], rows, f"The number of rows in {table}")
        loads.append(seconds)
        seconds, text = timed(partial(run_reservoir, project, "query", QUERY.format(table), "--json"))
        require({row["carrier"]: row["miles"] for row in json.loads(text)}, miles, f"The answer on {table}")
        queries.append(seconds)
    megabytes = file.stat().st_size / 2**20
    return {f"load, {rows:,} rows in {megabytes:,.1f} MB": loads, f"query, {rows:,} rows": queries}


def _write(file: Path, batches: Iterable[pa.RecordBatch]) -> tuple[int, Counter[str]]:
    """Returns the number of rows, and the answer to QUERY."""
    rows, miles = 0, Counter[str]()
    with csv.CSVWriter(file, flights(0).schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += len(batch)
            for row in pa.table(batch).group_by("carrier").aggregate([("distance", "sum")]).to_pylist():
                miles[row["carrier"]] += row["distance_sum"]
    return rows, miles
