"""Where a table begins in its topic. The first to ask resolves `start`, and all others go by its record."""

import time
from contextlib import suppress
from datetime import datetime

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec
from msgspec.structs import replace

from reservoir.catalog import name_clash
from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import TIMEOUT, Cluster, Topic
from reservoir.lake.facts import Facts, Origin
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded, Table
from reservoir.naming import table_of, table_settings
from reservoir.persist.marks import floor_key, partitions_key, position_key
from reservoir.project import Project
from reservoir.start import offsets_in


def begun(project: Project, cluster: Cluster, topic: Topic, head: Snapshot | None) -> Snapshot | None:
    """The topic's table, whose positions are at or beyond its start. `head` is a look at it.

    Nothing is written for a table that starts at `earliest`, or whose name the topic may not have.
    """
    name = head.name if head else table_of(project.settings, topic.name)
    settings, table = table_settings(project.settings, name), project.lake.table(name)
    wanted = Facts(f"topic {topic.name}", settings.event_time, settings.partition)
    if head and head.facts.writer != wanted.writer:
        return head
    if settings.start != "earliest" and not (head and head.facts.topic_ids):
        if not head and name_clash(project, name, topic.name):
            return None
        origin = Origin(str(settings.start), _resolved(cluster, topic, name, settings.start))
        head = table.amend(
            wanted,
            lambda facts: facts if facts.topic_ids else replace(facts, topic_ids=(topic.id,), origin=origin),
        )
    return _positioned(table, head) if head and head.facts.origin else head


def follow_settings(project: Project, head: Snapshot) -> None:
    """Refuse a changed `start`. A table that holds only its start takes a changed event time or period.

    Open the table again afterwards, since that goes through the handle of `head`.
    """
    name, origin = head.name, head.facts.origin
    settings, recorded = table_settings(project.settings, name), origin.setting if origin else "earliest"
    if head.facts.topic_ids and settings.start != recorded:
        raise ReservoirError(
            f'Table {name} began with start = "{recorded}", and cannot change to "{settings.start}". Restore '
            f"the setting under [tables.{name}]. Then `reservoir table rewind {name} --to PARTITION:OFFSET` "
            "reads earlier records, `reservoir load --backfill` adds older history, and `reservoir table delete` "
            "removes rows. Or give the topic a table of another name, which starts afresh."
        )
    wanted = replace(head.facts, event_time=settings.event_time, period=settings.partition)
    if origin and not head.facts.columns and wanted != head.facts and not len(head.files):
        with head.folder.errors("change the event time"):  # Delta refuses this if a rival has added columns
            head.handle.alter.set_table_properties(wanted.properties(), raise_if_not_exists=False)


def _positioned(table: Table, head: Snapshot) -> Snapshot | None:
    """The record and the positions take two commits. Whoever finds only the first makes the second."""
    assert head.facts.origin
    topic_id, offsets = head.facts.topic_ids[0], head.facts.origin.offsets
    if head.mark(first := position_key(topic_id, 0)) is not None:
        return head
    marks = {partitions_key(topic_id): len(offsets)}
    for number, offset in enumerate(offsets):
        marks |= {position_key(topic_id, number): offset, floor_key(topic_id, number): offset}
    note = f"starts at {head.facts.origin.setting}"
    with suppress(Superseded):
        table.commit(Commit(head.table_id, {first: None}, marks, note=note))
    return table.open()


def _resolved(cluster: Cluster, topic: Topic, table: str, start: str) -> tuple[int, ...]:
    oldest, ends = cluster.offsets(topic, "oldest"), cluster.offsets(topic, "stable")
    remedy = f"Correct `start` under [tables.{table}]. Nothing was written."
    if start == "latest":
        offsets = ends
    elif given := offsets_in(start):
        for number, offset in given.items():
            if fault := _fault(topic, number, offset, range(oldest.get(number, 0), ends.get(number, 0))):
                raise ReservoirError(f"Table {table} cannot start at {number}:{offset}: {fault}. {remedy}")
        offsets = oldest | given
    elif (moment := datetime.fromisoformat(start).timestamp()) > time.time():
        raise ReservoirError(f"Table {table} waits for its start, {start}, which is in the future. {remedy}")
    else:
        found = _first_from(cluster, topic, moment)
        offsets = {
            number: end if found[number] < 0 else min(found[number], end) for number, end in ends.items()
        }
    if cluster.describe(topic.name) != topic:
        raise Superseded(f"Topic {topic.name} changed while its start was looked up. Try again.")
    return tuple(offsets[number] for number in range(topic.partitions))


def _fault(topic: Topic, number: int, offset: int, held: range) -> str | None:
    if number >= topic.partitions:
        return f"topic {topic.name} has only the partitions 0 to {topic.partitions - 1}"
    if offset < held.start:
        return f"Kafka no longer holds that offset of {topic.name}[{number}], whose oldest is {held.start}"
    if offset > held.stop:
        return f"Kafka does not hold that offset of {topic.name}[{number}] yet, whose next is {held.stop}"
    return None


def _first_from(cluster: Cluster, topic: Topic, moment: float) -> dict[int, int]:
    """The offset of each partition's first record that is stamped at or after a time; -1 if none is."""
    spec = OffsetSpec.for_timestamp(max(0, round(moment * 1000)))
    asked = {TopicPartition(topic.name, number): spec for number in range(topic.partitions)}
    with cluster.errors(f"look up a time in topic {topic.name}"):
        answers = cluster.admin.list_offsets(asked, request_timeout=TIMEOUT)
        return {at.partition: answer.result().offset for at, answer in answers.items()}
