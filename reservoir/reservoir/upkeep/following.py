"""What was made from a table follows when that loses rows: by recomputing it, or by saying how to."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from reservoir.errors import ReservoirError
from reservoir.jobs.graph import upstream
from reservoir.jobs.launch import launch
from reservoir.jobs.loader import job_files, read_job
from reservoir.jobs.model import Job
from reservoir.jobs.recomputing import forgets_old_rows, incremental_tables, obstacle
from reservoir.jobs.rules import is_periodic, uses_period
from reservoir.jobs.runs import Occasion
from reservoir.jobs.work import Action
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.staleness import behind, watch, watched
from reservoir.lineage import Edge, Node, all_edges, leading_from
from reservoir.naming import is_table_name
from reservoir.project import Project
from reservoir.views import provider_of


@dataclass(frozen=True)
class Follower:
    table: str
    writer: str
    state: Literal["to recompute", "up to date", "needs you"]
    remedy: str | None = None


def announce(project: Project, table: str) -> None:
    """Call before a table loses rows. From that commit on, jobs' tables downstream tell that they are stale."""
    for head, inputs in _downstream(project, table):
        if _is_batch(project, head):
            for source in inputs.difference(watched(head)):
                watch(head, source)


def followers(project: Project, table: str) -> list[Follower]:
    """What `follow` would do, once the table has lost rows."""
    return _each(project, table, lambda head: _planned(project, head))


def follow(project: Project, table: str) -> list[Follower]:
    """Recompute all that is behind and can be, sources first. It is harmless to repeat, and a failure is told."""
    ran: dict[str, str | None] = {}  # each job's error
    return _each(project, table, lambda head: _followed(project, head, table, ran))


def _each(project: Project, table: str, settle: Callable[[Snapshot], Follower]) -> list[Follower]:
    found: dict[str, Follower] = {}
    for head, inputs in _downstream(project, table):
        follower = settle(head)
        first = [name for name in sorted(inputs) if name in found and found[name].remedy]
        if first and not follower.remedy:
            remedy = f"See to {', '.join(first)} first. Then run `reservoir table recompute {table}`."
            follower = replace(follower, state="needs you", remedy=remedy)
        found[head.name] = follower
    return [*found.values(), *(each for each in _streams_of(project, table) if each.table not in found)]


def _followed(project: Project, head: Snapshot, source: str, ran: dict[str, str | None]) -> Follower:
    name, writer, plan = head.name, head.facts.writer, _planned(project, head)
    job, error = _job_of(project, head), None
    head = project.lake.existing(name)  # a run for another of its job's tables may have changed it
    if _is_batch(project, head) and not behind(project.lake, head, watched(head)):
        return Follower(name, writer, "up to date")
    if plan.remedy:
        return plan
    try:
        if views := provider_of(project, name):
            views.refresh(project, name)
        elif job and job.name not in ran:
            ran[job.name] = launch(
                project, job, Occasion(why=f"rows of {source} were deleted, rewound or backfilled")
            ).error
    except ReservoirError as failure:
        error = str(failure)
    if job and behind(project.lake, project.lake.existing(name), watched(head)):
        error = error or ran.get(job.name) or "Its job has run, but an input has changed again."
    if error:
        return Follower(name, writer, "needs you", f"{error} Then run `reservoir table recompute {source}`.")
    return Follower(name, writer, "up to date")


def _planned(project: Project, head: Snapshot) -> Follower:
    remedy = _job_remedy(project, head) if head.facts.job else None
    if head.facts.is_view and not provider_of(project, head.name):
        remedy = f"The project no longer defines its view. Delete {head.folder.uri}."
    return Follower(head.name, head.facts.writer, "needs you" if remedy else "to recompute", remedy)


def _job_remedy(project: Project, head: Snapshot) -> str | None:
    """None if running the job now recomputes the table, and has no other effect that a user could mind."""
    table, job = head.name, _job_of(project, head)
    by_hand = f"If rows must go, use `reservoir table delete {table} --where ...`"
    afresh = (
        f"{by_hand}. To fill it from all that its inputs hold now, delete {head.folder.uri} and run the job."
    )
    if _is_flow(project, head):
        return f"`reservoir flow run` brings it up to date, but keeps its keys and history. {by_hand}."
    if not job:
        return f"Its job has no sound file in jobs/. Run it again. If queries still warn: {afresh}"
    if _streams(job):
        return f"A streaming job does not go back. {by_hand}."
    step, incremental = job.tables[table], incremental_tables(job)
    if table in incremental and (reason := obstacle(project, job)):
        return f"It is not recomputed, since {reason}. {afresh}"
    if table not in incremental and not forgets_old_rows(job, step):
        return f"It keeps the rows of earlier runs. {afresh}"
    if is_periodic(job, step):
        return f"Make the periods again with `reservoir job backfill {job.name} --from ... --to ... --again`."
    harmless = all(name in incremental or forgets_old_rows(job, other) for name, other in job.tables.items())
    if not harmless or any(isinstance(each.work, Action) or uses_period(each) for each in job.steps.values()):
        return f"Its job does other things too. The next run recomputes it: `reservoir job run {job.name}`."
    return None


def _downstream(project: Project, table: str) -> Iterator[tuple[Snapshot, set[str]]]:
    """Each stored table that is made from this one, after its sources, with those of them that it reads."""
    edges = all_edges(project)
    inputs: dict[str, set[str]] = {}
    heads: dict[str, Snapshot] = {}
    for source in (reached := [table]):  # it grows meanwhile
        for head in _made_from(project, edges, Node("table", source)):
            if head.name != table and _may_read(project, head, source):
                reached += [head.name] * (head.name not in heads)
                heads[head.name] = head
                inputs.setdefault(head.name, set()).add(source)
    with suppress(CycleError):  # jobs that read each other's tables go as they were found
        reached = list(TopologicalSorter(inputs).static_order())
    return ((heads[name], inputs[name]) for name in reached if name != table)


def _made_from(project: Project, edges: list[Edge], source: Node) -> Iterator[Snapshot]:
    """The tables of the views and jobs that have read this. Lineage also remembers those that are gone."""
    readers = {edge.target for edge in edges if edge.source == source}
    written = {
        edge.target: edge.source for edge in edges if edge.source in readers and edge.source.kind == "job"
    }
    for node in sorted(readers | written.keys()):
        head = (
            project.lake.table(node.name).snapshot()
            if node.kind == "table" and is_table_name(node.name)
            else None
        )
        if head and (Node("job", head.facts.job) in readers if head.facts.job else head.facts.is_view):
            yield head


def _may_read(project: Project, head: Snapshot, source: str) -> bool:
    """Lineage knows what a job reads, but not for which of its tables."""
    if (theirs := project.lake.table(source).snapshot()) and theirs.facts.writer == head.facts.writer:
        return False
    if not (job := _job_of(project, head)):
        return True
    steps = upstream(job, job.tables[head.name])
    names = {name for step in steps for name in step.reads if name not in job.steps or name == step.name}
    others = {name for name in names - job.tables.keys() if is_table_name(name) and name != source}
    plain = {
        name for name in others if (other := project.lake.table(name).snapshot()) and not other.facts.is_view
    }
    return names != plain or any(isinstance(step.work, Action) for step in steps)


def _streams_of(project: Project, table: str) -> list[Follower]:
    """The tables that got the same records by way of the topic."""
    head = project.lake.table(table).snapshot()
    if not (head and head.facts.topic):
        return []
    edges = [edge for edge in all_edges(project) if Node("table", table) not in (edge.source, edge.target)]
    nodes = {edge.target for edge in leading_from(edges, Node("topic", head.facts.topic))}
    names = sorted(node.name for node in nodes if node.kind == "table" and is_table_name(node.name))
    remedy = (
        "It reads topic {}, which is unchanged. If rows must go, use `reservoir table delete {} --where ...`."
    )
    return [
        Follower(name, other.facts.writer, "needs you", remedy.format(head.facts.topic, name))
        for name in names
        if (other := project.lake.table(name).snapshot()) and not other.facts.is_view
    ]


def _job_of(project: Project, head: Snapshot) -> Job | None:
    """The job in `jobs/` that still writes this table."""
    with suppress(ReservoirError):
        for path in job_files(project) if head.facts.job else ():
            if path.stem == head.facts.job and head.name in (job := read_job(path)).tables:
                return job
    return None


def _is_batch(project: Project, head: Snapshot) -> bool:
    """Whether a job writes it whose runs record which revisions they have caught up with."""
    job = _job_of(project, head)
    return bool(head.facts.job) and not (job and _streams(job)) and not _is_flow(project, head)


def _is_flow(project: Project, head: Snapshot) -> bool:
    """A flow runs as a job whose file it writes there."""
    return (project.state.folder("flows") / f"{head.facts.job}.yml").is_file()


def _streams(job: Job) -> bool:
    return bool(job.when.streaming or job.faust)
