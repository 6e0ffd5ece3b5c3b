"""Decides what becomes of a run that was killed or has failed."""

import hashlib
from datetime import UTC, datetime

import duckdb

from reservoir.jobs.journal import Begun, Done, Entry, Failed, Pin
from reservoir.jobs.model import Job
from reservoir.jobs.pins import are_current, have_lost_rows, still_exist
from reservoir.jobs.runs import Occasion
from reservoir.jobs.sql_text import outline
from reservoir.jobs.work import Action, EngineName, Isolated, Sql
from reservoir.project import Project
from reservoir.views import AS_OF

_PURE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")


def run_digest(project: Project, job: Job, engine: EngineName) -> str:
    """Changes with anything but data that a run's staged rows depend on."""
    digest = hashlib.sha256(f"{job.digest} {engine}".encode())
    for path in sorted(
        path for folder in ("views", "vault") for path in (project.root / folder).glob("[!.]*")
    ):
        digest.update(path.name.encode(errors="replace") + path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def is_same(first: Occasion, second: Occasion) -> bool:
    periods = [[moment.timestamp() for moment in each.period or ()] for each in (first, second)]
    return first.key == second.key and periods[0] == periods[1]


def is_recent(project: Project, begun: Begun) -> bool:
    return (datetime.now(UTC) - begun.started).total_seconds() <= project.settings.jobs.resume_within


def objection(
    project: Project,
    database: duckdb.DuckDBPyConnection,
    job: Job,
    digest: str,
    occasion: Occasion,
    found: list[Entry],
) -> str | None:
    """Why the run that wrote the journal `found` must not be resumed."""
    begun, failed = found[0], isinstance(found[-1], Failed)
    assert isinstance(begun, Begun)
    pins = [entry for entry in found if isinstance(entry, Pin)]
    if begun.digest != digest:
        return "the job, its code or a view has changed since"
    if failed and not is_same(begun.occasion, occasion):
        return "it failed, and was for another occasion"
    if not _is_handing_on(job, found) and have_lost_rows(project, pins):
        return "rows that it had read were deleted or rewound since"
    if (
        not failed
        and (is_recent(project, begun) or _is_handing_on(job, found))
        and still_exist(project, pins)
    ):
        return None
    if _reads_outside(job):
        return "what it read from outside the lake may have changed since"
    return None if are_current(project, database, pins) else "its inputs have changed since"


def _is_handing_on(job: Job, found: list[Entry]) -> bool:
    """Its rows may have reached another system, which could not tell those of a new run for the same."""
    last = {name for name, step in job.steps.items() if isinstance(step.work, Action) and step.work.input}
    return bool(last) and job.steps.keys() - last <= {
        entry.step for entry in found if isinstance(entry, Done)
    }


def _reads_outside(job: Job) -> bool:
    works = [step.work for step in job.steps.values()]
    functions = {name for work in works if isinstance(work, Sql) for name in outline(work.select).functions}
    names = {name for step in job.steps.values() for name in step.reads}
    return (
        any(isinstance(work, Action) and not work.input for work in works)
        or any(isinstance(work, Isolated) for work in works)
        or any(name not in _PURE_FUNCTIONS and not name.endswith(AS_OF) for name in functions)
        or any("." in name for name in names)  # as in `FROM 'orders.csv'`
    )
