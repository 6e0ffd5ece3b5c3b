"""The copies that a purge cannot reach."""

from collections.abc import Collection, Iterator
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir.jobs.loader import job_files, read_job
from reservoir.jobs.work import Action
from reservoir.lineage import Edge, Node, all_edges, leading_from, leading_to
from reservoir.project import Project
from reservoir.upkeep.trimming import is_compacted

_NAMED = 20
_SOURCES = {"file": "source file", "database": "source database", "index": "source index"}


def copies_beyond(project: Project, table: str, derived: Collection[str]) -> Iterator[str]:
    """A sentence for each, by lineage: whether a copy really holds the rows is not known."""
    edges, ours = edges_with_topics(project), Node("table", table)
    head = project.lake.table(table).snapshot()
    topic = head and head.facts.topic
    start = Node("topic", topic) if topic else ours
    before = {edge.source for edge in leading_to(edges, ours)} - {start}
    after = {edge.target for edge in leading_from(edges, start)} - {start}
    if topic:
        yield f"Kafka topic {topic} {_retention(project, topic)}."
    for node in sorted(before | after):
        if node.kind == "topic":
            yield f"Kafka topic {node.name} {_retention(project, node.name)}."
        elif node.kind == "connector":
            side = (
                "Source connector {} has read them from"
                if node in before
                else "Sink {} has written them to its dead letters or to"
            )
            yield f"{side.format(node.name)} another system. Erase them there."
        elif node.kind == "table" and node in before and node.name not in (table, *derived):
            yield f"Table {node.name}, from which {table} is made, would bring them back. Purge that too."
    for kind, title in _SOURCES.items():
        if names := sorted(node.name for node in before if node.kind == kind):
            more = f", and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
            yield f"The {title}(s) are unchanged: {', '.join(names[:_NAMED])}{more}."
    for path in job_files(project):
        if Node("job", path.stem) in after:
            yield from _held_by_job(path)
    for sandbox in project.state.names_in("sandboxes"):
        yield f"The home of sandbox {sandbox}, in data/sandboxes/{sandbox}, keeps whatever its members saved."
    if project.settings.store.url:
        yield "PostgreSQL's write-ahead log, replicas and backups keep earlier states of the project's store."
    yield (
        "Backups, downloads, other machines' `data/`, and old versions that the disk or store itself keeps. A file "
        "of `reservoir backup` holds logs, grants and sandboxes' work as they were: take a new one, delete the rest."
    )


def edges_with_topics(project: Project) -> list[Edge]:
    """Recorded lineage does not say which topic fills a table, since the table itself does."""
    heads = filter(None, (project.lake.table(name).snapshot() for name in project.lake.names()))
    filled = (
        Edge(Node("topic", head.facts.topic), Node("table", head.name)) for head in heads if head.facts.topic
    )
    return [*all_edges(project), *filled]


def _held_by_job(path: Path) -> Iterator[str]:
    try:
        job = read_job(path)
    except ReservoirError:
        yield f"Job {path.stem} may have handed them to another system: its file cannot be read."
        return
    if job.when.streaming or job.faust:
        yield (
            f"Streaming job {job.name} reads Kafka, so its open windows and the records that it has yet to read "
            "may store them again. If so, purge again once it has passed them."
        )
    for step in job.steps.values():
        if isinstance(step.work, Action) and step.work.input:
            yield f"Step `{step.name}` of job {job.name} has handed rows to another system. Erase them there."


def _retention(project: Project, topic: str) -> str:
    if project.settings.owns_cluster:
        where = " in data/kafka" if project.settings.local_broker else ""
        return (
            f"keeps its records{where}. While it runs, upkeep trims a table's topic 7 days after they "
            "were stored, unless it is compacted or a sink or job has yet to read them"
        )
    try:
        config = project.cluster().topic_config(topic)
    except ReservoirError:
        return "keeps its records until its retention ends"
    if is_compacted(config):
        return "is compacted, and keeps each key's last record until you send a tombstone for it"
    days = int(config["retention.ms"]) / 86_400_000
    return f"keeps its records until its retention ends: {f'{days:g} days' if days >= 0 else 'never'}"
