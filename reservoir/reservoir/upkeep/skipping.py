"""`table skip`: accepting the loss of offsets that Kafka deleted before they were stored."""

from dataclasses import dataclass

from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Facts, Gap
from reservoir.lake.table import Commit, Superseded
from reservoir.persist.marks import position_key
from reservoir.project import Project
from reservoir.upkeep.tables import topic_table


@dataclass(frozen=True)
class Skip:
    table: str
    topic: str
    gap: Gap
    oldest: int  # the first offset that Kafka still holds
    accepted: bool


def skip(project: Project, name: str, partition: int, to: int, *, accept: bool) -> Skip:
    """Move a position over deleted offsets, and never over a record. Without `accept`, change nothing."""
    head, topic_name = topic_table(project, name, "offsets to skip")
    cluster = project.cluster()
    topic = cluster.describe(topic_name)
    if topic is None or topic.id not in head.facts.topic_ids:
        raise ReservoirError(
            f"The topic {topic_name} that filled table {name} is gone, so there is nothing to skip. "
            "A new topic of that name is stored from its start."
        )
    if partition >= topic.partitions:
        raise ReservoirError(
            f"Topic {topic_name} has no partition {partition}. Its partitions are 0 to {topic.partitions - 1}."
        )
    key, oldest = position_key(topic.id, partition), cluster.offsets(topic, "oldest", [partition])[partition]
    start = _lost_from(f"{topic_name}[{partition}]", head.mark(key), to, oldest)
    gap = Gap(head.facts.topic_ids.index(topic.id), partition, start, to)
    if accept:
        # The gap comes first, so that a crash cannot leave a moved position with no record of the loss.
        table = project.lake.table(name)
        table.amend(head.facts, lambda facts: _with_gap(facts, gap))
        note = f"skipped offsets {start}-{to - 1} of {topic_name}[{partition}], a loss that was accepted"
        try:
            table.commit(Commit(head.table_id, {key: start}, {key: to}, note=note))
        except Superseded:
            if project.lake.existing(name).mark(key) != to:
                table.amend(head.facts, lambda facts: replace(facts, gaps=_others(facts, gap)))
                raise
    return Skip(name, topic_name, gap, oldest, accept)


def _lost_from(place: str, position: int | None, to: int, oldest: int) -> int:
    if position is None or position >= oldest:
        raise ReservoirError(
            f"Nothing of {place} is lost: the table reads on from offset {position or oldest}, and Kafka "
            f"holds everything from {oldest}. Nothing was changed."
        )
    if not position < to <= oldest:
        raise ReservoirError(
            f"Only offsets {position}-{oldest - 1} of {place} are lost, and Kafka holds those after them. "
            f"Use --to {oldest}. Nothing was changed."
        )
    return position


def _with_gap(facts: Facts, gap: Gap) -> Facts:
    return replace(facts, gaps=(*_others(facts, gap), gap))


def _others(facts: Facts, gap: Gap) -> tuple[Gap, ...]:
    """Without any attempt at the same gap, wherever that was to end."""
    return tuple(other for other in facts.gaps if replace(other, stop=gap.stop) != gap)
