"""How the lake stands to a backup, and so whether a source may go on from its saved position."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from reservoir.lake.snapshot import Snapshot
from reservoir.naming import table_of
from reservoir.persist.marks import stored_positions
from reservoir.project import Project
from reservoir.query.sql import name
from reservoir_deploy.backup.streams import SavedTopic, Streams


@dataclass(frozen=True)
class Surplus:
    """Rows that a table stored after the backup, which a source would send again."""

    table: str
    topic: str
    rows: int
    where: str


@dataclass(frozen=True)
class Standing:
    lacking: set[str]  # the topics that held records which are now nowhere
    surplus: list[Surplus]

    def repeats(self, topics: Collection[str], prefix: str, known: Collection[str]) -> list[Surplus]:
        """Those of a source with these topics. One that the backup does not know may be any source's that fits."""
        return [
            each
            for each in self.surplus
            if each.topic in topics or (each.topic not in known and each.topic.startswith(prefix))
        ]


def compare(project: Project, streams: Streams, heads: Collection[Snapshot]) -> Standing:
    tables = {
        topic: head
        for head in sorted(
            heads, key=lambda head: head.name == table_of(project.settings, head.facts.topic or "")
        )
        if (topic := head.facts.topic)
    }
    saved = {topic.name: topic for topic in streams.topics}
    surplus = (_surplus(project, topic, head, saved.get(topic)) for topic, head in sorted(tables.items()))
    lacking = {topic.name for topic in streams.topics if _lacks(topic, tables)}
    return Standing(lacking, list(filter(None, surplus)))


def _lacks(topic: SavedTopic, tables: Mapping[str, Snapshot]) -> bool:
    if not topic.has_table:
        return any(topic.ends) and not topic.was_read
    stored = stored_positions(tables.get(topic.name), topic.id, range(len(topic.ends)))
    return any((stored[number] or 0) < end for number, end in enumerate(topic.ends))


def _surplus(project: Project, topic: str, head: Snapshot, saved: SavedTopic | None) -> Surplus | None:
    if saved and saved.id in head.facts.topic_ids:
        epoch = head.facts.topic_ids.index(saved.id)
        ends = " ".join(f"when {number} then {end}" for number, end in enumerate(saved.ends))
        where = f"_epoch > {epoch} or (_epoch = {epoch} and _offset >= case _partition {ends} else 0 end)"
    else:
        where = f"_epoch >= {saved.epochs if saved else 0}"
    if not len(head.files):
        return None
    counted = project.sql(f"select count(*) from {name(head.name)} where {where}", committed=True)
    return Surplus(head.name, topic, rows, where) if (rows := counted[0][0].as_py()) else None
