"""Sampling a stack while work goes on."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from benchmarks.operations.footprint import Sample, sample
from reservoir.progress import note
from reservoir.project import Project

SAMPLE_SECONDS, SAMPLES_PER_NOTE = 5.0, 12
Task = tuple[float, Callable[[], object]]  # the seconds between two turns, and a turn


def watch(project: Project, tasks: Sequence[Task], seconds: float) -> list[Sample]:
    """Repeat each task on a thread of its own for so long. The first to fail ends the run."""
    samples, stop, began = list[Sample](), threading.Event(), time.monotonic()

    def take() -> None:
        samples.append(newest := sample(project))
        if len(samples) % SAMPLES_PER_NOTE == 0:
            before, now = samples[-SAMPLES_PER_NOTE], newest.total()
            cores = (now.cpu_seconds - before.total().cpu_seconds) / (newest.at - before.at)
            note(
                f"Minute {(newest.at - began) / 60:.0f} of {seconds / 60:.0f}: {now.rss_mb:,.0f} MB RSS, "
                f"{now.pss_mb:,.0f} MB PSS, {cores:.2f} cores, {now.handles} handles, {now.threads} threads"
            )

    def repeat(pause: float, turn: Callable[[], object]) -> None:
        while not stop.is_set():
            due = time.monotonic() + pause
            turn()
            stop.wait(due - time.monotonic())

    with ThreadPoolExecutor(len(tasks) + 1) as threads:
        try:
            turns = [threads.submit(repeat, *task) for task in [(SAMPLE_SECONDS, take), *tasks]]
            wait(turns, seconds, FIRST_EXCEPTION)
        finally:
            stop.set()
    for turn in turns:
        turn.result()
    return [*samples, sample(project)]
