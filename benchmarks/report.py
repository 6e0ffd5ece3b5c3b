"""Medians of the rounds, and how many times better ours are than each peer's."""

import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import median

import psutil

from reservoir_console.output import print_grid


@dataclass(frozen=True)
class Figures:
    records_per_second: float
    records_per_second_per_core: float
    cpu_us_per_record: float
    peak_rss_mb: float
    peak_distinct_mb: float
    first_commit_seconds: float


@dataclass(frozen=True)
class Result:
    workload: str
    contender: str
    software: str
    settings: Mapping[str, str]
    records: int
    rounds: Sequence[Figures]
    median: Figures
    our_advantage: Figures | None  # above 1 where Reservoir is better


def medians(rounds: Sequence[Figures]) -> Figures:
    return Figures(*map(median, zip(*map(astuple, rounds), strict=True)))


def advantage(ours: Figures, theirs: Figures) -> Figures:
    return Figures(
        ours.records_per_second / theirs.records_per_second,
        ours.records_per_second_per_core / theirs.records_per_second_per_core,
        theirs.cpu_us_per_record / ours.cpu_us_per_record,
        theirs.peak_rss_mb / ours.peak_rss_mb,
        theirs.peak_distinct_mb / ours.peak_distinct_mb,
        theirs.first_commit_seconds / ours.first_commit_seconds,
    )


def machine() -> dict[str, object]:
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "cores": os.cpu_count(),
        "memory_mb": psutil.virtual_memory().total // 2**20,
    }


def print_results(results: Sequence[Result]) -> None:
    figures = [
        "records/s",
        "records/s a core",
        "CPU µs a record",
        "summed RSS MB",
        "distinct MB",
        "first commit s",
    ]
    headings = ["workload", "contender", "records", *figures]
    rows = [[result.workload, result.contender, f"{result.records:,}", *_cells(result)] for result in results]
    print_grid(headings, rows, right=range(2, len(headings)))
    print(
        "Medians. Distinct memory counts shared libraries once. In brackets: how many times better Reservoir is."
    )


def _cells(result: Result) -> list[str]:
    decimals = (0, 0, 2, 0, 0, 1)
    cells = [f"{value:,.{places}f}" for value, places in zip(astuple(result.median), decimals, strict=True)]
    if result.our_advantage is None:
        return cells
    return [
        f"{cell} ({ratio:.2f}x)" for cell, ratio in zip(cells, astuple(result.our_advantage), strict=True)
    ]
