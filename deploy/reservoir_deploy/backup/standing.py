"""How the lake stands to a backup, and so whether its positions and its record of jobs still hold."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from reservoir.access.origins import untraced_marker
from reservoir.access.traces import traces_of
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import table_of
from reservoir.persist.marks import stored_positions
from reservoir.project import Project
from reservoir.query.sql import name
from reservoir.versions import NewerFormat
from reservoir_deploy.backup.streams import SavedTopic, Streams


@dataclass(frozen=True)
class Verdict:
    """Why a source must wait for the user."""

    reason: str
    afresh: bool  # its saved position would skip records


@dataclass(frozen=True)
class _Surplus:
    """Rows that a table stored after the backup, which a source would send again."""

    table: str
    rows: int
    where: str


def lake_heads(project: Project) -> Iterator[Snapshot]:
    """A table that is damaged or another program's counts as missing."""
    for table in project.lake.names():
        try:
            if head := project.lake.table(table).open():
                yield head
        except (Unavailable, NewerFormat):
            raise
        except ReservoirError:
            pass


def jobs_beyond(project: Project, heads: Collection[Snapshot], backup: datetime) -> set[str]:
    """The jobs that have written since a backup, and of which the project no longer knows what they read."""
    jobs = set()
    for head in heads:
        if (job := head.facts.job) and not (
            traces_of(project, job) or untraced_marker(project, job).exists()
        ):
            with head.folder.errors("read the log"):
                if next(iter(head.handle.history(1)))["timestamp"] > backup.timestamp() * 1000:
                    jobs.add(job)
    return jobs


def judge(
    project: Project, streams: Streams, heads: Collection[Snapshot], sources: Mapping[str, str]
) -> dict[str, Verdict]:
    """Of these sources, each given with its config's topic, those that cannot simply go on."""
    by_claim = sorted(heads, key=lambda head: head.name == table_of(project.settings, head.facts.topic or ""))
    tables = {topic: head for head in by_claim if (topic := head.facts.topic)}
    saved = {topic.name: topic for topic in streams.topics}
    verdicts = {}
    for source, own in sorted(sources.items()):
        # A topic that the backup does not know may be any source's whose `topic` is its prefix, or empty.
        filled = streams.fills.get(source, ())
        guessed = {topic for topic in tables.keys() - saved.keys() - {own, *filled} if topic.startswith(own)}
        if lacking := [topic for topic in filled if topic in saved and _lacks(saved[topic], tables)]:
            verdicts[source] = Verdict(_would_skip(source, lacking), afresh=True)
            continue
        sure, unsure = (
            [
                found
                for topic in sorted(topics)
                if (found := _surplus(project, tables[topic], saved.get(topic)))
            ]
            for topics in ({own, *filled} & tables.keys(), guessed)
        )
        if sure or unsure:
            verdicts[source] = Verdict(_would_repeat(source, sure, unsure), afresh=False)
    return verdicts


def _would_skip(source: str, topics: list[str]) -> str:
    return (
        f"Source {source} is paused, and has no position: records that it had sent to {', '.join(topics)} are "
        f"in neither Kafka nor the lake. `reservoir connect resume {source}` sends all that it still has, also "
        "what its tables hold already. If the lake is only missing, put it back and restore again."
    )


def _would_repeat(source: str, sure: list[_Surplus], unsure: list[_Surplus]) -> str:
    """Only a name ties the `unsure` tables to the source, so no command that empties them is offered."""
    deletes = (f"`reservoir table delete {one.table} --where {shlex.quote(one.where)}`" for one in sure)
    repeats = (
        f" {sum(one.rows for one in sure):,} rows were stored after the backup, and it would send them again. "
        f"If they are all its own and it still has them, run {' and '.join(deletes)}. "
        "Otherwise take away what it has sent since, or accept the repeats."
    )
    doubts = (
        f" Tables {', '.join(one.table for one in unsure)} began after the backup. If it fills one of them, "
        "it would repeat that table's rows, so delete those first."
    )
    return (
        f"Source {source} is paused.{repeats * bool(sure)}{doubts * bool(unsure)} "
        f"Then `reservoir connect resume {source}`."
    )


def _lacks(topic: SavedTopic, tables: Mapping[str, Snapshot]) -> bool:
    if not topic.has_table:
        return any(topic.ends) and not topic.was_read
    stored = stored_positions(tables.get(topic.name), topic.id, range(len(topic.ends)))
    return any((stored[number] or 0) < end for number, end in enumerate(topic.ends))


def _surplus(project: Project, head: Snapshot, saved: SavedTopic | None) -> _Surplus | None:
    if saved and saved.id in head.facts.topic_ids:
        epoch = head.facts.topic_ids.index(saved.id)
        ends = " ".join(f"when {number} then {end}" for number, end in enumerate(saved.ends))
        where = f"_epoch > {epoch} or (_epoch = {epoch} and _offset >= case _partition {ends} else 0 end)"
    else:
        where = f"_epoch >= {saved.epochs if saved else 0}"
    if not len(head.files):
        return None
    # What the source sends again comes in a later epoch, and must stay even if the user deletes only afterwards.
    where = f"_epoch < {len(head.facts.topic_ids)} and ({where})"
    counted = project.sql(f"select count(*) from {name(head.name)} where {where}", committed=True)
    return _Surplus(head.name, rows, where) if (rows := counted[0][0].as_py()) else None
