"""The `memory` benchmark: the peaks of one persister worker with the default budget."""

import json
import sys
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import click
import numpy as np
import pyarrow as pa

from benchmarks.contender import Reservoir
from benchmarks.options import keep_option, output_option, save, size_option
from benchmarks.scratch import scratch_folder, scratch_project
from benchmarks.topics import FilledTopic, filled_topic
from benchmarks.trial import trial
from benchmarks.workloads import ROWS, WORKLOADS, Workload, flights, flights_on
from reservoir.progress import note
from reservoir.project import Project
from reservoir_console.output import print_grid

FLIGHTS = WORKLOADS["flights"]
TINY = replace(FLIGHTS, name="tiny", copy=lambda copy: flights(copy)[:1000])


@dataclass(frozen=True)
class Peaks:
    topic: str
    records: int
    periods: int
    rss_mb: float
    rss_above_tiny_mb: float
    arrow_mb: float
    records_per_second: float


class _ObservedWorker(Reservoir):
    cores = 1

    def __init__(self, report: Path) -> None:
        self.program = (sys.executable, "-P", Path(__file__).with_name("observed.py"), report)


def scattered(periods: int) -> Workload:
    """Flights whose days are drawn at random, so that every day stays open to the end."""

    def copy(number: int) -> pa.RecordBatch:
        return flights_on(np.random.default_rng([3, number]).integers(0, periods, ROWS))

    return replace(FLIGHTS, name=f"scattered{periods}", copy=copy, partition="day")


@click.command()
@size_option("--copies", FLIGHTS.copies, "Copies of the flights in the first topic.")
@size_option("--times", 10, "How many times larger the second topic is.")
@size_option("--periods", 5000, "Days in the scattered topic.")
@size_option("--scattered-copies", 40, f"The size of that topic, in {ROWS:,} records.")
@keep_option
@output_option
def memory(
    copies: int, times: int, periods: int, scattered_copies: int, keep: Path | None, output: Path | None
) -> None:
    """Measure one worker's peak memory on a tiny topic, two large ones, and one scattered over many days."""
    cases = [(FLIGHTS, copies), (FLIGHTS, copies * times), (scattered(periods), scattered_copies)]
    with scratch_project(keep) as project:
        tiny = filled_topic(project, TINY, 1)
        peaks(project, tiny)  # compiling the Avro kernels would raise the baseline
        results = [peaks(project, tiny)]
        for workload, size in cases:
            results.append(peaks(project, filled_topic(project, workload, size), results[0]))
            save(results, output)
    headings = ["topic", "records", "periods", "peak RSS MB", "above tiny MB", "Arrow's peak MB", "records/s"]
    cells = [[name, *(f"{figure:,.0f}" for figure in figures)] for name, *figures in map(astuple, results)]
    print_grid(headings, cells, right=range(1, len(headings)))
    print(f"The budget is {project.settings.persist.memory / 2**20:,.0f} MB of buffers.")


def peaks(project: Project, topic: FilledTopic, tiny: Peaks | None = None) -> Peaks:
    with scratch_folder() as folder:
        speed = trial(_ObservedWorker(folder / "peaks.json"), {}, project, topic, None).records_per_second
        found = json.loads((folder / "peaks.json").read_text())
    note(f"{topic.name}: {found['rss']:,.0f} MB; the output agrees")
    above = found["rss"] - tiny.rss_mb if tiny else 0
    return Peaks(topic.name, topic.records, len(topic.digest), found["rss"], above, found["arrow"], speed)
