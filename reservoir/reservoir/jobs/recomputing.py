"""When a run makes a job's incremental tables again, since rows that they were made from are gone."""

from collections.abc import Iterable, Mapping

from reservoir.jobs.graph import downstream, upstream
from reservoir.jobs.increments import has_read
from reservoir.jobs.journal import Pin
from reservoir.jobs.model import Job, Step
from reservoir.jobs.rules import is_periodic
from reservoir.jobs.tables import REPLACED
from reservoir.jobs.work import Action
from reservoir.lake.deletions import EXPIRED, REVISION, mending_mark, next_revision
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.staleness import SEEN, behind, watched
from reservoir.naming import is_table_name
from reservoir.project import Project


def incremental_tables(job: Job) -> list[str]:
    """Those that a step with `incremental` feeds."""
    return [table for table, step in job.tables.items() if _increments(upstream(job, step))]


def to_recompute(project: Project, job: Job) -> tuple[str, ...]:
    """The tables that the next run fills from the start: all the incremental ones, or none."""
    tables = incremental_tables(job)
    heads = filter(None, (project.lake.table(table).snapshot() for table in tables))
    due = any(_behind(project, job, head) for head in heads)
    return tuple(tables) if due and not obstacle(project, job) else ()


def obstacle(project: Project, job: Job) -> str | None:
    """Why filling the incremental tables from the start would repeat or lose something."""
    for step in job.steps.values():
        for other in downstream(job, step) if step.incremental else ():
            if isinstance(other.work, Action):
                return f"its step `{other.name}` would hand every row on again"
            if other.into and is_periodic(job, other):
                return f"its step `{other.name}` makes one period at a time"
    for source in _increments(job.steps.values()) - job.tables.keys():
        head = project.lake.table(source).snapshot()
        if head and (mending_mark(head, EXPIRED) or (head.facts.job and head.mark(REPLACED))):
            return f"{source} no longer has all the other rows that it has read"
    return None


def forgets_old_rows(job: Job, step: Step) -> bool:
    """Whether each run makes the step's table, or a period of it, from its inputs alone."""
    reads_back = any(
        name in job.tables and (name not in job.steps or name == source.name)
        for source in upstream(job, step)
        for name in source.reads
    )
    replaces = step.mode == "replace" or (step.mode == "append" and is_periodic(job, step))
    return replaces and not reads_back


def revision_marks(
    project: Project, job: Job, head: Snapshot, pins: Mapping[str, Pin], afresh: bool
) -> dict[str, int]:
    """What a run's commit to this table says of its inputs' revisions, and of its own."""
    missed = _behind(project, job, head)
    read = {label: pin.revision for label, pin in pins.items() if pin.revision and label not in job.tables}
    if afresh or not len(head.files) or forgets_old_rows(job, job.tables[head.name]):
        seen = {source: number for source, number in missed.items() if source not in pins} | read
        own = {REVISION: next_revision(head)} if missed or afresh else {}
    else:
        seen, own = {source: number for source, number in read.items() if source not in missed}, {}
    return {SEEN.format(source): number for source, number in seen.items() if is_table_name(source)} | own


def _behind(project: Project, job: Job, head: Snapshot) -> dict[str, int]:
    read = (source for source in _increments(upstream(job, job.tables[head.name])) if has_read(head, source))
    return behind(project.lake, head, {*watched(head), *read} - job.tables.keys())


def _increments(steps: Iterable[Step]) -> set[str]:
    return {str(table) for step in steps for table in step.incremental if is_table_name(table)}
