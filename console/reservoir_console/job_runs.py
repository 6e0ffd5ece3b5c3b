"""Runs in the foreground, and what is printed about them."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from datetime import UTC, datetime

from reservoir.errors import ReservoirError
from reservoir.jobs.history.reports import RunReport, report_of
from reservoir.jobs.launch import launch, launch_stream
from reservoir.jobs.model import Job
from reservoir.jobs.runs import Occasion, Run
from reservoir.jobs.work import EngineName
from reservoir.progress import note
from reservoir.project import Project
from reservoir.roles import stop_on_signals
from reservoir_console.job_reports import outcome_of
from reservoir_console.output import print_json


def run_once(
    project: Project, job: Job, occasion: Occasion, engine: EngineName | None, as_json: bool
) -> None:
    report = report_of(_launch(project, job, occasion, engine))
    if as_json:
        print_json(report)
    elif report.state != "failed":
        print(outcome_of(report))
    _raise_failure([report])


def run_each(
    project: Project, job: Job, occasions: Iterable[Occasion], engine: EngineName | None, as_json: bool
) -> None:
    """Stops at the first failure."""
    _show((_launch(project, job, occasion, engine) for occasion in occasions), as_json)


def run_due(project: Project, job: Job, engine: EngineName | None, as_json: bool) -> None:
    """One round of the scheduler, for one job."""
    from reservoir.jobs.schedules.timetable import Timetable

    timetable = Timetable(project, job, now := datetime.now(UTC), {})
    timetable.watching_since = timetable.agenda.began  # nobody watches between two calls
    known = timetable.agenda.problem
    if obstacle := timetable.consider(now):
        note(obstacle)
    timed_out = timetable.agenda.problem if timetable.agenda.problem != known else None

    def runs() -> Iterator[Run]:
        while occasion := timetable.take():
            run = _launch(project, job, occasion, engine)
            timetable.done(failed=run.state == "failed")
            yield run

    _show(runs(), as_json)
    if timed_out:
        raise ReservoirError(timed_out)


def run_worker(
    project: Project, job: Job, engine: EngineName | None, until_caught_up: bool, as_json: bool
) -> None:
    stop = stop_on_signals(threading.Event())
    if not until_caught_up:
        note(f"Running {job.name} until Ctrl-C.")
    with printing_aside():
        run = launch_stream(
            project, replace(job, engine=engine or job.engine), stop, until_caught_up=until_caught_up
        )
    if until_caught_up and stop.is_set():
        raise ReservoirError("Stopped before the job had caught up. What it has committed stays.")
    if run and as_json:
        print_json(report_of(run))
    elif run:
        print(outcome_of(report_of(run)))


def _launch(project: Project, job: Job, occasion: Occasion, engine: EngineName | None) -> Run:
    with printing_aside():
        return launch(project, job, occasion, engine=engine)


@contextmanager
def printing_aside() -> Iterator[None]:
    """What a step prints is no result, and nor is what a program prints that it starts."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def _show(runs: Iterable[Run], as_json: bool) -> None:
    reports = []
    for report in map(report_of, runs):
        reports.append(report)
        if report.state == "failed":
            break
        if not as_json:
            print(outcome_of(report), flush=True)
    if as_json:
        print_json(reports)
    elif not reports:
        print("No run is due.")
    _raise_failure(reports[-1:])


def _raise_failure(reports: list[RunReport]) -> None:
    for report in reports:
        if report.state == "failed":
            raise ReservoirError(outcome_of(report))
