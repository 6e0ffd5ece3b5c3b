"""The `trickle` benchmark: what the whole stack takes while many topics each get a few records."""

import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

import click

from benchmarks.clients import require
from benchmarks.operations.drip import PATIENCE, Drip, compile_kernels
from benchmarks.operations.footprint import Sample, roles_in
from benchmarks.operations.visitors import SCRAPE_SECONDS, browse, over_http, repeats_in, scrape
from benchmarks.operations.watching import Task, watch
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running

TICK = 0.005
QUERIED = 5  # tables
positive = click.FloatRange(min=0, min_open=True)
new_folder_option = click.option(
    "--keep", type=Path, metavar="DIR", help="Keep the project, with its logs, in this new folder."
)


@dataclass(frozen=True)
class Cost:
    """The highest of the samples; but `cores` is the mean."""

    role: str
    processes: int
    rss_mb: float
    pss_mb: float
    cores: float
    threads: int
    handles: int


@click.command()
@size_option("--topics", 200, "How many topics.")
@click.option("--partitions", type=click.IntRange(min=1), help="Of each topic.  [default: the broker's, 4]")
@click.option("--rate", type=positive, default=1, show_default=True, help="Records a second in each topic.")
@click.option("--minutes", type=positive, default=12, show_default=True, help="How long to measure.")
@click.option("--warm-up", type=positive, default=3, show_default=True, help="The minutes before that.")
@click.option("--visit/--no-visit", default=True, show_default=True, help="Also use the console, once.")
@new_folder_option
@output_option
def trickle(
    topics: int,
    partitions: int | None,
    rate: float,
    minutes: float,
    warm_up: float,
    visit: bool,
    keep: Path | None,
    output: Path | None,
) -> None:
    """Measure the memory and CPU of all our processes, with many topics at a trickle."""
    compile_kernels()
    with stopped_project(keep) as project, running(project):
        drip = Drip(project, topics, partitions, rate)
        tasks: list[Task] = [(TICK, drip.send), (SCRAPE_SECONDS, partial(scrape, project))]
        visits: list[Task] = [(warm_up * 60, partial(_visit, project, topics))] * visit
        watch(project, tasks + visits, warm_up * 60 - 1)
        samples = watch(project, tasks, minutes * 60)
        drip.check()
    results = [cost_of(role, samples) for role in [*roles_in(samples), None]]
    distinct = max(one.distinct_mb for one in samples)
    save({"roles": results, "distinct_mb": distinct, "records": drip.sent}, output)
    cells = [
        [role, count, f"{rss:,.0f}", f"{pss:,.0f}", f"{cores:.3f}", threads, handles]
        for role, count, rss, pss, cores, threads, handles in map(astuple, results)
    ]
    headings = ["role", "processes", "summed RSS MB", "PSS MB", "cores", "threads", "handles"]
    print_grid(headings, cells, right=range(1, len(headings)))
    print(f"With each shared library counted once, {distinct:,.0f} MB are resident.")
    print(
        f"All {drip.sent:,} records of {topics:,} topics with {drip.partitions:,} partitions are stored once."
    )


def cost_of(role: str | None, samples: Sequence[Sample]) -> Cost:
    """Of all roles together if None."""
    totals = [one.total(role) for one in samples]
    return Cost(
        role=role or "total",
        processes=max(sum(role in (None, one.role) for one in each.processes) for each in samples),
        rss_mb=max(one.rss_mb for one in totals),
        pss_mb=max(one.pss_mb for one in totals),
        cores=(totals[-1].cpu_seconds - totals[0].cpu_seconds) / (samples[-1].at - samples[0].at),
        threads=max(one.threads for one in totals),
        handles=max(one.handles for one in totals),
    )


def _visit(project: Project, topics: int) -> None:
    """Open the console and query a few tables, once they are stored."""
    tables, deadline = (
        [f"topic{number}" for number in range(min(topics, QUERIED))],
        time.monotonic() + PATIENCE,
    )
    while not all(project.lake.table(table).open() for table in tables):
        if time.monotonic() > deadline:
            raise ReservoirError("No table was stored. Run again with --keep, and read the persister's log.")
        time.sleep(1)
    browse(project, tables[0])
    for table in tables:
        require(over_http(project, repeats_in(table)), [(0,)], f"The number of repeated rows in {table}")
