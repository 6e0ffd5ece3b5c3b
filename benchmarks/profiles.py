"""The `profiles` benchmark: column profiles, against ydata-profiling's minimal mode."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import workloads
from benchmarks.clients import require, run_reservoir, timed
from benchmarks.environments import environment
from benchmarks.measure import Command, measure
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.access.principal import OWNER
from reservoir.project import Project
from reservoir_console.output import print_grid
from reservoir_imp.catalogue.profiles import drop_profile, profile_table

PEER = ("ydata-profiling==4.18.4", "pyarrow==27.0.0")
TOLERANCE = 0.03


def _narrow(rows: int) -> pa.Table:
    random = np.random.default_rng(1)
    return pa.table(
        {
            "id": np.arange(rows),
            "customer": random.zipf(1.2, rows) % 1_000_000,
            "amount": random.lognormal(3, 1, rows).round(2),
            "reading": random.normal(size=rows),
        }
    )


def _wide(rows: int) -> pa.Table:
    random, labels = np.random.default_rng(2), pa.array([f"label {number}" for number in range(500)])
    makers: list[Callable[[], object]] = [
        lambda: random.normal(size=rows),
        lambda: random.integers(0, 100, rows),
        lambda: random.integers(0, 10**9, rows),
        lambda: labels.take(random.integers(0, len(labels), rows)),
    ]
    return pa.table({f"c{number}": makers[number % len(makers)]() for number in range(200)})


def _copies(workload: Callable[[int], pa.RecordBatch], rows: int) -> pa.Table:
    batches = [workload(0)]
    batches += map(workload, range(1, -(-rows // len(batches[0]))))
    return pa.Table.from_batches(batches).slice(0, rows)


TABLES: dict[str, tuple[Callable[[int], pa.Table], int]] = {
    "narrow": (_narrow, 3_000_000),
    "flights": (partial(_copies, workloads.flights), 1_000_000),
    "wide": (_wide, 100_000),
    "text": (partial(_copies, workloads.text), 200_000),
}


@dataclass(frozen=True)
class Comparison:
    table: str
    rows: int
    columns: int
    seconds: float  # from Parquet to figures, in a process that has its imports behind it
    peer_seconds: float
    command_seconds: float  # the whole process
    peer_command_seconds: float
    worst_error: float  # of any column's distinct count


@click.command()
@size_option("--percent", 100, "The tables' sizes, in percent of the full ones.")
@size_option("--rounds", 3, "Runs of Reservoir on each table. The median counts.")
@output_option
def profiles(percent: int, rounds: int, output: Path | None) -> None:
    """Profile narrow, wide and text-heavy tables from nothing, and check each column's nulls and distinct count."""
    peer = environment("ydata-profiling", PEER) / "bin" / "python"
    with stopped_project(None) as project:
        results = [
            _compare(project, peer, name, make(rows * percent // 100), rounds)
            for name, (make, rows) in TABLES.items()
        ]
    save(results, output)
    cells = [
        [
            *(one.table, f"{one.rows:,}", one.columns),
            *_against(one.seconds, one.peer_seconds),
            *_against(one.command_seconds, one.peer_command_seconds),
            f"{one.worst_error:.2%}",
        ]
        for one in results
    ]
    timings = ["s", "ydata, s", "times as fast", "whole process, s", "ydata, s", "times as fast"]
    print_grid(["table", "rows", "columns", *timings, "worst distinct"], cells, right=range(1, 10))


def _against(ours: float, theirs: float) -> list[str]:
    return [f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"]


def _compare(project: Project, peer: Path, name: str, rows: pa.Table, rounds: int) -> Comparison:
    file, answer = project.root / f"{name}.parquet", project.root / "answer.json"
    pq.write_table(rows, file)
    run_reservoir(project, "load", file, "--table", name)
    theirs = _run(project, peer, Path(__file__).parent / "jobs" / "ydata_job.py", file, answer)
    ours = _run(project, sys.executable, "-m", "reservoir_console", "table", "profile", name, "--json")
    seconds = []
    for _ in range(rounds):
        drop_profile(project, name)
        took, profile = timed(partial(profile_table, project, OWNER, name))
        seconds.append(took)
    exact = json.loads(answer.read_text())
    nulls = {column: counts[0] for column, counts in exact["counts"].items()}
    require({part.name: part.nulls for part in profile.columns}, nulls, f"The nulls of {name}")
    errors = {
        part.name: abs((part.distinct or 0) / exact["counts"][part.name][1] - 1) for part in profile.columns
    }
    require(
        [column for column in errors if errors[column] > TOLERANCE], [], f"The miscounted columns of {name}"
    )
    return Comparison(
        name,
        len(rows),
        rows.num_columns,
        median(seconds),
        exact["seconds"],
        ours,
        theirs,
        max(errors.values()),
    )


def _run(project: Project, *arguments: str | Path) -> float:
    usage = measure(Command(arguments, {}), log := project.root / "run.log")
    require(usage.status and log.read_text()[-2000:], 0, f"The failure of {arguments[0]}")
    return usage.seconds
