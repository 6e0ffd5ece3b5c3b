"""The `sandbox` benchmark: from approval to a running cell, and reading inside against outside."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median

import click
import pyarrow as pa
from pyarrow import parquet

from benchmarks.clients import require, run_reservoir, timed
from benchmarks.notebooks import kernel
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from benchmarks.workloads import flights
from reservoir.access.principal import OWNER
from reservoir.project import Project
from reservoir_console.output import print_grid
from reservoir_deploy.sandbox.control import notebook_link
from reservoir_deploy.stack import stop

PACKAGE = "scikit-learn"
# The same program runs on both sides. Its first reading includes its imports.
READER = """
import json, sys, time
import reservoir
seconds = []
for _ in range(int(sys.argv[2]) + 1):
    start = time.perf_counter()
    rows = reservoir.open(sys.argv[1]).sql("SELECT * FROM flights")
    seconds.append(time.perf_counter() - start)
import pyarrow.compute as pc
print(json.dumps([seconds, [len(rows), rows.column_names, pc.sum(rows["distance"]).as_py()]]))
"""


@click.command()
@size_option("--rows", 1_000_000, "Flights to read.")
@size_option("--rounds", 5, "Timed runs of each.")
@output_option
def sandbox(rows: int, rounds: int, output: Path | None) -> None:
    """Time approval to a notebook's first answer, and reading granted rows inside and outside."""
    with stopped_project(None) as project:
        miles = _load(project, rows)
        try:
            runs = {
                "approval to a cell's answer": [_approve(project, f"s{n}", rows) for n in range(rounds + 1)]
            }
            run_reservoir(project, "sandbox", "start", "s0")
            reader = ["-c", READER, str(project.root), str(rounds)]
            outside, expected = json.loads(subprocess.check_output([sys.executable, *reader]))
            inside, found = json.loads(
                run_reservoir(project, "sandbox", "exec", "s0", "--", "python", *reader)
            )
        finally:
            stop(project)
    require([expected[0], expected[2]], [rows, miles], "The answer outside")
    require(found, expected, "The answer inside")
    runs |= {f"read {rows:,} rows outside": outside, f"read {rows:,} rows inside": inside}
    save(
        [{"step": name, "first_seconds": first, "seconds": later} for name, (first, *later) in runs.items()],
        output,
    )
    cells = [[name, f"{median(later):.3f}", f"{first:.3f}"] for name, (first, *later) in runs.items()]
    print_grid(["step", "median s", "first run s"], cells, right=[1, 2])
    print(f"Inside takes {median(inside[1:]) / median(outside[1:]):.2f} times as long as outside.")


def _load(project: Project, rows: int) -> int:
    """Returns the miles flown."""
    table = pa.Table.from_batches(map(flights, range(rows // len(flights(0)) + 1)))[:rows]
    parquet.write_table(table, file := project.root / "flights.parquet")
    run_reservoir(project, "load", file, "--table", "flights")
    return int(table["distance"].to_numpy().sum())


def _approve(project: Project, name: str, rows: int) -> float:
    run_reservoir(
        project, "sandbox", "request", name, "--table", "flights", "--package", PACKAGE, "--cpu", "2"
    )
    approving, _ = timed(partial(run_reservoir, project, "sandbox", "approve", name))
    answering, count = timed(partial(_first_cell, project, name))
    require(count, f"{rows}\n", "The cell's answer")
    run_reservoir(project, "sandbox", "stop", name)
    return approving + answering


def _first_cell(project: Project, name: str) -> str:
    with kernel(notebook_link(project, OWNER, name), project.state.secrets().token) as run:
        return run(
            "import reservoir, sklearn; print(reservoir.open().sql('SELECT count(*) FROM flights')[0][0])"
        )
