"""The `freshness` benchmark: how soon a query through the console shows a record of a busy topic."""

import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.clients import console, require
from benchmarks.options import output_option, save, size_option
from benchmarks.scratch import stopped_project
from benchmarks.topics import PARTITIONS, Feed, declare_table
from benchmarks.workloads import WORKLOADS, flights
from reservoir.errors import ReservoirError
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir_console.output import print_grid
from reservoir_deploy.stack import running

TOPIC = "flights"
_FIGURES = "count(*) AS flights, sum(distance) AS miles, avg(dep_delay) AS delay"
QUERIES = {
    "recent": f"SELECT carrier, _partition, min(_offset) AS first, {_FIGURES} FROM flights "
    "WHERE _timestamp > now() - INTERVAL 10 SECONDS GROUP BY ALL",
    "whole": f"SELECT carrier, _partition, {_FIGURES} FROM flights GROUP BY ALL",
}
PRIMER = 1000  # records that are sent and seen before the clock starts
TICK = 0.005
PROBE_EVERY = 101  # records; being odd, it visits each partition in turn
PATIENCE = 60.0
Probe = tuple[float, int]  # when a record was handed to the producer, and its number
Answer = tuple[float, Sequence[int]]  # when it had arrived, and the records that it showed of each partition


@dataclass(frozen=True)
class Freshness:
    p50_ms: float
    p99_ms: float
    max_ms: float
    records_per_second: float
    probes: int
    queries: int
    median_query_ms: float
    commits: int


@click.command()
@click.option(
    "--rate", type=click.IntRange(min=1000), default=50_000, show_default=True, help="Records a second."
)
@size_option("--seconds", 100, "How long to send them.")
@output_option
def freshness(rate: int, seconds: int, output: Path | None) -> None:
    """Time records from the producer to a query's answer, with the whole stack up."""
    results = {name: _run(sql, rate, seconds) for name, sql in QUERIES.items()}
    save(results, output)
    cells = [
        [
            figure.name.replace("_", " "),
            *(f"{getattr(result, figure.name):,.0f}" for result in results.values()),
        ]
        for figure in fields(Freshness)
    ]
    print_grid(["figure", *results], cells, right=[1, 2])


def _run(sql: str, rate: int, seconds: int) -> Freshness:
    total = PRIMER + rate * seconds
    with stopped_project(None) as project:
        declare_table(project, TOPIC, "time_hour", "month")
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write('[persist]\nmemory = "2GB"\n')  # a full buffer would commit sooner than every 30 s
        with running(project), console(project) as ask:
            probes, answers = _observe(project, lambda: ask(sql), rate, total)
            commits = _commits(project)
    p50, p99, worst = np.percentile(delays(probes, answers), [50, 99, 100]) * 1000
    return Freshness(
        p50_ms=float(p50),
        p99_ms=float(p99),
        max_ms=float(worst),
        records_per_second=(total - PRIMER) / (probes[-1][0] - probes[0][0] + TICK),
        probes=len(probes),
        queries=len(answers),
        median_query_ms=float(np.median(np.diff([arrived for arrived, _ in answers]))) * 1000,
        commits=commits,
    )


def delays(probes: Sequence[Probe], answers: Sequence[Answer]) -> list[float]:
    """For each probe, the seconds until the first answer that shows it had arrived."""
    shown = np.array([counts for _, counts in answers]).T
    return [
        answers[int(np.searchsorted(shown[number % PARTITIONS], number // PARTITIONS, "right"))][0] - handed
        for handed, number in probes
    ]


class Checker:
    """Each answer must cover an unbroken run of each partition, which ends no sooner than the last did."""

    def __init__(self, distances: NDArray[np.int64], total: int) -> None:
        sent = np.resize(distances, total)
        self._miles = [np.concatenate([[0], np.cumsum(sent[at::PARTITIONS])]) for at in range(PARTITIONS)]
        self._before = [0] * PARTITIONS

    def counts(self, rows: Sequence[Mapping[str, Any]]) -> list[int]:
        """How many records of each partition exist, as far as this answer shows."""
        firsts = [
            min((row.get("first", 0) for row in rows if row["_partition"] == at), default=0)
            for at in range(PARTITIONS)
        ]
        counts, miles = list(firsts), [0] * PARTITIONS
        for row in rows:
            counts[row["_partition"]] += row["flights"]
            miles[row["_partition"]] += row["miles"]
        for at, (count, sums) in enumerate(zip(counts, self._miles, strict=True)):
            if not self._before[at] <= count < len(sums):
                raise ReservoirError(
                    f"A query showed {count:,} records of partition {at}. The one before it showed "
                    f"{self._before[at]:,}, and {len(sums) - 1:,} are sent in all."
                )
            require(
                miles[at],
                int(sums[count] - sums[firsts[at]]),
                f"The sum over {count:,} records of partition {at}",
            )
        self._before = counts
        return counts


def _observe(
    project: Project, ask: Callable[[], Any], rate: int, total: int
) -> tuple[list[Probe], list[Answer]]:
    feed, batch = Feed(project, TOPIC, WORKLOADS["flights"]), flights(0)
    checker = Checker(batch["distance"].to_numpy(), total)
    feed.send(batch[:PRIMER])
    require(sum(checker.counts(ask())), PRIMER, "The number of records at the start")
    # Leaving this block kills the producer, so a wrong answer ends the run at once.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        sending = pool.apply_async(_send, (project.root, feed.encode(batch), rate, total))
        deadline = time.monotonic() + 2 * total / rate + PATIENCE
        answers: list[Answer] = []
        while not answers or sum(answers[-1][1]) < total:
            rows = ask()
            answers.append((time.monotonic(), checker.counts(rows)))
            if sending.ready():
                sending.get()  # raises if the producer failed
            if time.monotonic() > deadline:
                raise ReservoirError(f"Only {sum(answers[-1][1]):,} of {total:,} records became visible.")
        probes = sending.get()
    return probes, [answer for answer in answers if answer[0] > probes[0][0]]


def _send(root: Path, values: list[bytes], rate: int, total: int) -> list[Probe]:
    """Record n goes to partition n % PARTITIONS. After a stall it catches up, so that the rate holds."""
    producer = (
        open_project(root)
        .cluster()
        .producer({"compression.type": "lz4", "enable.idempotence": True, "queue.buffering.max.messages": 0})
    )
    producer.list_topics(TOPIC, timeout=PATIENCE)
    probes: list[Probe] = []
    sent, start = PRIMER, time.monotonic()
    while sent < total:
        now = time.monotonic()
        due = min(total, PRIMER + int((now - start + TICK) * rate))
        probes += [(now, number) for number in range(sent + -sent % PROBE_EVERY, due, PROBE_EVERY)]
        for number in range(sent, due):
            producer.produce(TOPIC, values[number % len(values)], None, number % PARTITIONS)
        sent = due
        producer.poll(0)
        time.sleep(TICK - (time.monotonic() - start) % TICK)
    producer.flush()
    return probes


def _commits(project: Project) -> int:
    """Those that stored records."""
    head = project.lake.table(TOPIC).open()
    history = head.handle.history() if head else []
    return sum(str(commit.get("userMetadata")).startswith("stored") for commit in history)
