"""What commands and HTTP say about a project's jobs."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from reservoir.access.principal import OWNER, Principal
from reservoir.errors import NotFound, ReservoirError, suggestion
from reservoir.jobs.history import store
from reservoir.jobs.history.reports import RunReport
from reservoir.jobs.history.webhook import own_webhook
from reservoir.jobs.loader import files_named, find_job, job_files
from reservoir.jobs.model import Job
from reservoir.jobs.schedules.agenda import stored_agenda
from reservoir.jobs.schedules.calendar import times_after
from reservoir.jobs.when import Cron
from reservoir.project import Project


class JobSummary(msgspec.Struct):
    name: str
    state: str  # that of its last run, or "never run", or "broken"
    file: str | None = None  # None for a job that was run from outside `jobs/`, or has been removed
    when: str | None = None
    description: str | None = None
    next_run: datetime | None = None  # of a cron schedule
    owed: int = 0  # runs that are due, and wait for their turn
    problem: str | None = None
    runs: list[RunReport] = []  # the newest first


class NoSuchJob(NotFound):
    pass


def sound_job(project: Project, path: Path) -> Job:
    """The job in a file of `jobs/`. Raises if another file claims its name."""
    job = find_job(project, path.stem)
    own_webhook(job)
    return job


def job_file(project: Project, name: str) -> Path | None:
    return next(iter(files_named(project, name)), None)


def job_name(project: Project, given: str) -> str:
    """Of a job in `jobs/` or in the history, which may be given by its file."""
    known = _names(project)
    for name in (given, Path(given).stem):
        if name in known:
            return name
    hint = suggestion(Path(given).stem, known) or " `reservoir job list` shows those that there are."
    raise NoSuchJob(f"There is no job {given}.{hint}")


def summaries(project: Project, principal: Principal = OWNER) -> list[JobSummary]:
    """Each job that they may see, with its last run. A broken file hides no other."""
    names = _names(project)
    if not principal.unlimited:
        from reservoir.access.jobs import visible_jobs

        names = visible_jobs(project, principal, names)
    return [summary(project, name, 1) for name in names]


def summary(project: Project, name: str, runs: int) -> JobSummary:
    reports = store.runs_of(project, name, runs)
    found = JobSummary(name, reports[0].state if reports else "never run", runs=reports)
    if not (path := job_file(project, name)):
        return found
    found.file = f"jobs/{path.name}"
    try:
        job = sound_job(project, path)
    except ReservoirError as error:
        found.state, found.problem = "broken", str(error)
        return found
    found.when, found.description = str(job.when), job.description
    if job.when.streaming and any(run.state == "running" for run in store.runs_of(project, name, 1000)):
        found.state = "running"  # the worker that began last need not be the one that lives
    if isinstance(job.when.trigger, Cron):
        found.next_run = next(times_after(job.when.trigger, datetime.now(UTC)), None)
    if agenda := stored_agenda(project, name, found.when):
        found.owed, found.problem = len(agenda.owed), agenda.problem
    return found


def _names(project: Project) -> list[str]:
    return sorted({path.stem for path in job_files(project)} | set(store.known_jobs(project)))
