"""Each job's last runs, and whether one is overdue."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import takewhile
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir.jobs.history.reports import RunReport
from reservoir.jobs.history.store import KEPT_RUNS, runs_of
from reservoir.jobs.loader import job_files
from reservoir.jobs.overview import sound_job
from reservoir.jobs.runs import Occasion
from reservoir.jobs.schedules.agenda import Agenda, stored_agenda
from reservoir.jobs.schedules.calendar import times_after
from reservoir.jobs.schedules.keepers import worker_part
from reservoir.jobs.when import Cron
from reservoir_deploy.monitoring import metrics as m
from reservoir_deploy.monitoring.look import Look
from reservoir_deploy.monitoring.metrics import Sample

_GOOD = ("succeeded", "skipped")
_NEVER = float("-inf")


def measure(look: Look) -> Iterator[Sample]:
    yield m.OVERDUE_LIMIT(look.project.settings.monitoring.overdue)
    for path in {path.stem: path for path in job_files(look.project)}.values():
        runs = _since_last_success(look, path.stem)
        yield from _history(path.stem, runs)
        yield from _schedule(look, path, runs)


def _since_last_success(look: Look, name: str) -> list[RunReport]:
    """The newest first, and at least back to that one."""
    for limit in (3, KEPT_RUNS):
        runs = runs_of(look.project, name, limit)
        if len(runs) < limit or any(run.state in _GOOD for run in runs):
            break
    return runs


def _failures(runs: Sequence[RunReport]) -> list[RunReport]:
    """Since the last success. A new attempt clears nothing, or a job that fails often would never be overdue."""
    return [run for run in takewhile(lambda run: run.state not in _GOOD, runs) if run.state == "failed"]


def _history(name: str, runs: Sequence[RunReport]) -> Iterator[Sample]:
    yield m.JOB_RUNNING(bool(runs) and runs[0].state == "running", name)
    yield m.JOB_RUNS(max((run.number for run in runs), default=0), name)
    if runs:
        yield m.JOB_DURATION(runs[0].seconds, name)
    if good := next((run for run in runs if run.state in _GOOD), None):
        yield m.JOB_SUCCESS(good.started.timestamp() + good.seconds, name)


def _schedule(look: Look, path: Path, runs: Sequence[RunReport]) -> Iterator[Sample]:
    name, failed = path.stem, next(iter(_failures(runs)), None)
    try:
        when = sound_job(look.project, path).when
    except ReservoirError as error:
        yield m.JOB_FAILING(True, name)
        if any(run.why != Occasion().why for run in runs):
            cause = f"Its schedule is paused, as its file is broken: {error}"
            yield m.OVERDUE(max(0, look.now - path.stat().st_mtime), name, cause=cause)
        return
    if when.streaming:  # its runs never succeed, so only the scheduler knows whether it has recovered
        parts = [name, *(worker_part(name, number) for number in range(1, when.workers))]
        problem = next(filter(None, (look.problem("jobs", part) for part in parts)), "")
        yield m.JOB_FAILING(bool(problem), name)
        yield m.STREAM_FAILING(bool(problem), name, cause=problem)
        return
    yield m.JOB_FAILING(failed is not None, name)
    if not (when.trigger and (agenda := stored_agenda(look.project, name, str(when)))):
        return
    began = look.running_since("jobs")
    if isinstance(when.trigger, Cron):
        due = _due_by_clock(when.trigger, agenda, runs, began or _NEVER)
    else:
        due = _due_by_tables(agenda, runs, began or _NEVER)
    cause = f"Run {failed.number} failed: {failed.error}" if failed else agenda.problem or ""
    yield m.JOB_OWED(len(agenda.owed), name)
    yield m.OVERDUE(
        0 if due is None else max(0, look.now - due),
        name,
        cause=cause or ("" if began else "The scheduler is not running."),
    )


def _due_by_clock(cron: Cron, agenda: Agenda, runs: Sequence[RunReport], began: float) -> float | None:
    """The first time after the start of the last run that succeeded or is going on. `began` is the scheduler's."""
    failures = _failures(runs)
    starts = (run.started for run in runs if run.state in _GOOD or (run.state == "running" and not failures))
    if (due := next(times_after(cron, max([agenda.began, *starts]).astimezone(UTC)), None)) is None:
        return None
    is_made_up = (cron.catch_up or agenda.running) and not failures
    return max(due.timestamp(), began if is_made_up else _NEVER)


def _due_by_tables(agenda: Agenda, runs: Sequence[RunReport], began: float) -> float | None:
    """Since when a job that tables set off has failed, waited in vain for a period, or waited for its turn."""
    if failures := [run.started for run in _failures(runs) if run.started >= agenda.began]:
        return min(failures).timestamp()
    if runs and runs[0].state == "running":
        return None
    last = runs[0].started.timestamp() + runs[0].seconds if runs else agenda.began.timestamp()
    if agenda.problem:
        return last
    if agenda.owed or agenda.running:
        return max(last, began, *(seen.at.timestamp() for seen in agenda.seen.values()))
    return None
