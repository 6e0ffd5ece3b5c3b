"""Which tables there are, and how far each has come."""

from collections.abc import Iterable
from datetime import UTC, datetime

from reservoir.errors import ReservoirError
from reservoir.lake.facts import Gap
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Table
from reservoir.naming import REJECTS, is_table_name, table_settings
from reservoir.persist.marks import complete_until, partition_count, stored_positions
from reservoir.project import Project

Positions = dict[tuple[int, int], int]  # the next offset to store, by epoch and partition


def with_rejects(project: Project, names: Iterable[str]) -> list[Table]:
    """These tables and their tables of rejects, any of which may not exist."""
    return [
        project.lake.table(name + suffix)
        for name in names
        for suffix in ("", REJECTS)
        if is_table_name(name + suffix)
    ]


def topic_table(project: Project, name: str, lacking: str) -> tuple[Snapshot, str]:
    """A table and the name of its topic. `lacking` is what other tables do not have."""
    head = project.lake.existing(name)
    if head.facts.topic is None:
        raise ReservoirError(f"No topic writes table {name}, so it has no {lacking}. Name a topic's table.")
    return head, head.facts.topic


def positions(head: Snapshot) -> Positions:
    return {
        (epoch, number): position
        for epoch, topic_id in enumerate(head.facts.topic_ids)
        for number, position in stored_positions(
            head, topic_id, range(partition_count(head, topic_id))
        ).items()
        if position is not None
    }


def accepted_gaps(head: Snapshot, reached: Positions) -> list[Gap]:
    """A gap is recorded before the position moves over it, and counts only once that has happened."""
    return [gap for gap in head.facts.gaps if gap.stop <= reached.get((gap.epoch, gap.partition), 0)]


def is_complete(project: Project, table: str, until: datetime | float) -> bool:
    """Whether every interval that ends by `until` is complete: a time, UTC if it has no zone, or seconds.

    False while the table does not exist. It needs no broker.
    """
    if project.lake.table(table).snapshot() is None:
        return False
    head, _ = topic_table(project, table, "way to tell whether more rows will come")
    if isinstance(until, datetime):
        until = until.replace(tzinfo=until.tzinfo or UTC).timestamp()
    reached = complete_until(head, table_settings(project.settings, table).lateness)
    return reached is not None and until <= reached
