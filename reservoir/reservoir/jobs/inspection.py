"""`job check`: the mistakes that can be found without running a job, or reading any rows."""

from contextlib import suppress
from datetime import UTC, datetime

import duckdb

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.history.webhook import own_webhook
from reservoir.jobs.loader import find_job, job_files, read_job, require_own_tables
from reservoir.jobs.model import Job, Step
from reservoir.jobs.order import step_order
from reservoir.jobs.sql_text import enclosable, outline
from reservoir.jobs.tables import own_table, wanted_facts
from reservoir.jobs.work import Action, Sql
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations, UnknownName
from reservoir.query.sql import listed, name
from reservoir.words import ModelError

# Other errors may come from the system columns, which a run hides and we do not.
_CERTAIN = ("Referenced column", "does not have a column named", "Function with name")


def mistake_in(project: Project, name_or_path: str) -> str | None:
    """The first that is found."""
    try:
        job = find_job(project, name_or_path)
        own_webhook(job)
        require_own_tables(project, job)
        if not job.when.streaming:
            _inspect(project, job)
        elif not job.faust:
            from reservoir.jobs.streaming.options import read_options

            read_options(job)
    except ReservoirError as error:
        return str(error)
    return None


def written_by(project: Project, job: Job) -> set[str]:
    actions = [step.work for step in job.steps.values() if isinstance(step.work, Action)]
    return {*job.tables, *(str(table) for action in actions for table in action.writes(project))}


def _inspect(project: Project, job: Job) -> None:
    for table, step in job.tables.items():
        own_table(project, step.into or table, wanted_facts(project, job, step, table))
    step_order(project, job)
    promised = written_by(project, job)
    for path in job_files(project):
        with suppress(ReservoirError):
            promised |= written_by(project, read_job(path))
    with connect(project, OWNER) as database:
        relations = Relations(project, database, committed=False, prune=True)
        bound: set[str] = set()
        for step in job.steps.values():
            earlier = {str(other.name) for other in job.inputs(step)}
            there = [
                _is_there(relations, step, label, promised) for label in step.reads if label not in earlier
            ]
            if all(there) and earlier <= bound and _binds(relations, step, earlier):
                bound.add(step.name)


def _is_there(relations: Relations, step: Step, label: str, promised: set[str]) -> bool:
    """False for what a run may yet bring about."""
    try:
        relations.binding(lambda: relations.database.sql(f"FROM {name(label)}"))
    except UnknownName as unknown:
        if unknown.label not in promised:
            raise ModelError(step.name, f"Step `{step.name}`: {unknown}") from None
        return False
    except (ReservoirError, duckdb.Error):
        return False
    return True


def _binds(relations: Relations, step: Step, earlier: set[str]) -> bool:
    """Whether the step's columns are now known, as those of the view `step NAME`."""
    if not isinstance(step.work, Sql) or step.columns or outline(step.work.select).pivots:
        return False
    inputs = listed(f"{name(other)} AS (FROM {name(f'step {other}')})" for other in earlier)
    select = (
        f"{'WITH ' * bool(earlier)}{inputs} FROM ({enclosable(step.work.select, (datetime.now(UTC),) * 2)})"
    )
    try:
        relations.database.execute(f"CREATE VIEW {name(f'step {step.name}')} AS {select}")
    except duckdb.Error as error:
        if any(words in str(error) for words in _CERTAIN):
            raise ModelError(step.work.select, str(error).partition("\n\nLINE")[0]) from None
        return False
    return True
