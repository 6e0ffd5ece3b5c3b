"""What the metrics and `status` cost with many tables."""

import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.output import print_grid
from reservoir_deploy.monitoring.exposition import exposition
from reservoir_deploy.monitoring.measuring import measure
from reservoir_deploy.monitoring.metrics import MEASURED, ROWS
from reservoir_deploy.stack import running


@dataclass(frozen=True)
class Cost:
    case: str
    seconds: float
    cpu_seconds: float


@click.command()
@size_option("--tables", 200, "Topics, each with its table.")
@output_option
def scrape(tables: int, output: Path | None) -> None:
    """The cost of a scrape, and of `status`, with many tables."""
    with stopped_project(None) as project, running(project, only=["kafka", "registry", "persister"]):
        note(f"Filling {tables:,} tables.")
        for rows in (tables, 2 * tables):
            _send(project, tables)
            _await_rows(project, rows)
        _scrape(project)  # which loads the code
        shutil.rmtree(project.state.folder("run", "monitoring"))
        costs = [_cost(case, lambda: _scrape(project)) for case in ("first scrape", "scrape, all idle")]
        _send(project, tables)
        costs.append(_cost("scrape, all behind", lambda: _scrape(project)))
        _await_rows(project, 3 * tables)
        status = [sys.executable, "-m", "reservoir_console", "--project", str(project.root), "status"]
        costs.append(_cost("status", lambda: subprocess.run(status, check=True, capture_output=True)))
    rows_shown = [(one.case, f"{one.seconds:.3f}", f"{one.cpu_seconds:.3f}") for one in costs]
    print_grid(["case", "seconds", "CPU seconds"], rows_shown, right=[1, 2])
    save(costs, output)


def _send(project: Project, tables: int) -> None:
    producer = project.cluster().producer({})
    for number in range(tables):
        producer.produce(f"topic_{number}", b'{"id": 1}')
    producer.flush()


def _await_rows(project: Project, rows: int) -> None:
    while sum(one.value for one in measure(project, ["tables"]) if one.metric is ROWS) < rows:
        time.sleep(2)


def _scrape(project: Project) -> None:
    exposition(samples := measure(project))
    if failures := [one.cause for one in samples if one.metric is MEASURED and not one.value]:
        raise ReservoirError(failures[0])


def _cost(case: str, call: Callable[[], object]) -> Cost:
    began, used = time.perf_counter(), _cpu()
    call()
    return Cost(case, time.perf_counter() - began, _cpu() - used)


def _cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
