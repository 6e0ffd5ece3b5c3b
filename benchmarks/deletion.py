"""The `delete` benchmark: `table delete`, against deltalake's own delete on a copy of the same table."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import click
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from benchmarks import workloads
from benchmarks.clients import require, run_reservoir, timed
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.project import Project
from reservoir.upkeep.deleting import delete_rows
from reservoir.upkeep.verify import verify
from reservoir_console.output import print_grid

CONDITIONS = {
    "one row": "id = 1000",
    "one plane, in most files": "tailnum = 'N725MQ'",
    "a third, scattered": "origin = 'JFK'",
    "half a year, whole files": "year = 2013 AND month <= 6",
}


@dataclass(frozen=True)
class Comparison:
    case: str
    rows: int
    deleted: int
    seconds: float
    peer_seconds: float
    cpu_seconds: float
    peer_cpu_seconds: float


@click.command()
@size_option("--copies", 15, "How many years of flights the table holds.")
@size_option("--rounds", 3, "Runs of each contender on each case. The median counts.")
@output_option
def delete(copies: int, rounds: int, output: Path | None) -> None:
    """Delete few and many rows from a table of flights, and check that both contenders leave the same."""
    with stopped_project(None) as project:
        rows = _fill(project, copies)
        results = [_compare(project, rows, case, rounds) for case in CONDITIONS]
    save(results, output)
    cells = [
        [
            *(one.case, f"{one.rows:,}", f"{one.deleted:,}"),
            *(f"{one.seconds:.2f}", f"{one.peer_seconds:.2f}", f"{one.peer_seconds / one.seconds:.1f}"),
            *(f"{one.cpu_seconds:.2f}", f"{one.peer_cpu_seconds:.2f}"),
        ]
        for one in results
    ]
    timings = ["s", "deltalake, s", "times as fast", "CPU s", "deltalake, CPU s"]
    print_grid(["case", "rows", "deleted", *timings], cells, right=range(1, 8))


def _fill(project: Project, copies: int) -> int:
    rows = pa.Table.from_batches(map(workloads.flights, range(copies)))
    pq.write_table(
        rows.append_column("id", pa.array(np.arange(len(rows)))), file := project.root / "in.parquet"
    )
    run_reservoir(project, "load", file, "--table", "flights", "--event-time", "time_hour")
    return len(rows)


def _compare(project: Project, rows: int, case: str, rounds: int) -> Comparison:
    where, lake = CONDITIONS[case], Path(project.lake.folder.uri)
    ours, theirs = [], []
    for number in range(rounds):
        name = f"copy_{list(CONDITIONS).index(case)}_{number}"
        copies = [shutil.copytree(lake / "flights", lake / f"{name}{end}") for end in ("", "_peer")]
        ours.append(_measured(partial(delete_rows, project, name, where, accept=True)))
        theirs.append(_measured(partial(_peer_delete, copies[1], where)))
        left = _content(copies[0])
        require(left, _content(copies[1]), f"What is left after deleting {case}")
        if not number:
            verdict = verify(project, name)
            require((verdict.ok, verdict.deleted), (True, rows - left[0]), f"The proof after deleting {case}")
        for copy in copies:
            shutil.rmtree(copy)
    (seconds, cpu), (peer_seconds, peer_cpu) = (
        map(median, zip(*runs, strict=True)) for runs in (ours, theirs)
    )
    return Comparison(case, rows, rows - left[0], seconds, peer_seconds, cpu, peer_cpu)


def _peer_delete(table: Path, where: str) -> None:
    DeltaTable(table).delete(where)


def _measured(action: Callable[[], object]) -> tuple[float, float]:
    cpu = time.process_time()
    return timed(action)[0], time.process_time() - cpu


def _content(table: Path) -> tuple[int, int]:
    """The number of rows, and a digest of them, by Delta's own list of files."""
    with duckdb.connect() as database:
        files = database.read_parquet(DeltaTable(table).file_uris(), hive_partitioning=False)
        [(count, digest)] = files.aggregate(
            "count(*), sum(hash(id, tailnum, dep_delay, time_hour))"
        ).fetchall()
    return count, digest
