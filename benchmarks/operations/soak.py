"""The `soak` benchmark: whether memory, file handles and threads stay flat under steady mixed work."""

from itertools import groupby
from pathlib import Path

import click

from benchmarks.operations.chart import chart
from benchmarks.operations.drip import Drip, compile_kernels
from benchmarks.operations.flatness import trends
from benchmarks.operations.mixed_work import MixedWork
from benchmarks.operations.trickle import cost_of, new_folder_option, positive
from benchmarks.operations.watching import watch
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from reservoir.errors import ReservoirError
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running


@click.command()
@click.option("--minutes", type=click.FloatRange(min=1), default=30, show_default=True, help="How long.")
@size_option("--topics", 20, "Topics beside the connector's.")
@click.option("--rate", type=positive, default=10, show_default=True, help="Records a second in each topic.")
@click.option(
    "--speed", type=positive, default=1, help="Commit, drop files and ask this many times as often."
)
@click.option(
    "--chart", "svg", type=click.Path(dir_okay=False, path_type=Path), help="Draw the totals as SVG."
)
@new_folder_option
@output_option
def soak(
    minutes: float,
    topics: int,
    rate: float,
    speed: float,
    svg: Path | None,
    keep: Path | None,
    output: Path | None,
) -> None:
    """Run the whole stack under mixed work. Fail if a process grows, or if the data is wrong at the end."""
    if svg:
        svg.touch()  # a bad path should fail now, not after the run
    compile_kernels()
    with stopped_project(keep) as project:
        work = MixedWork(project, speed)
        with running(project):
            work.await_first_file()
            drip = Drip(project, topics, None, rate)
            samples = watch(project, work.tasks(drip), minutes * 60)
            found = list(trends(samples))
            save({"trends": found, "samples": samples}, output)
            if svg:
                svg.write_bytes(chart(samples))
            cells = [
                [process, *(f"{one.before:,.0f} → {one.after:,.0f}" for one in figures)]
                for process, figures in groupby(found, lambda one: one.process)
            ]
            print_grid(["process", "private MB", "handles", "threads"], cells, right=[1, 2, 3])
            print(
                f"Medians of the middle and the last third. It took {cost_of(None, samples).cores:.2f} cores."
            )
            drip.check()
            work.check()
    print("Every record, order and document is stored once.")
    if growing := [f"{one.figure} of {one.process}" for one in found if not one.is_flat]:
        raise ReservoirError(f"Not flat: {', '.join(growing)}.")
    print("Memory, file handles and threads are flat.")
