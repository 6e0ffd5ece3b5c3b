"""Whether Kafka's retention or compaction could overtake the persister."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow.compute as pc

from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.records import to_arrow
from reservoir.kafka.scan import scan
from reservoir.naming import table_of
from reservoir.persist.marks import stored_positions
from reservoir.persist.resuming import OffsetsExpired
from reservoir.project import Project
from reservoir.units import in_words
from reservoir.upkeep.trimming import is_compacted

OUTAGE = 86400  # the persister should be able to stand still for this long, and lose nothing
LEAST_BYTES = 2**30
_SAMPLE = 100


@dataclass(frozen=True)
class Backlog:
    """What is not stored yet."""

    age: float = 0  # of its oldest record, by the timestamp that Kafka's retention goes by
    size: float = 0  # in the partition where it is largest; estimated, and before compression


def retention_risks(project: Project, cluster: Cluster, name: str, now: float) -> Iterator[str]:
    """A sentence or two for each way in which a topic could lose records that its table lacks."""
    if (topic := cluster.describe(name)) is None:
        return
    table, config = table_of(project.settings, name), cluster.topic_config(name)
    oldest, ends = (cluster.offsets(topic, end) for end in ("oldest", "stable"))
    stored = stored_positions(project.lake.table(table).open(), topic.id, ends)
    for number, position in stored.items():
        if position is not None and position < oldest[number]:
            yield str(OffsetsExpired(table, name, number, position, oldest[number]))
    if any(risks(name, config, Backlog(float("inf"), float("inf")))):  # else no backlog could matter
        spans = {number: range(max(stored[number] or 0, oldest[number]), end) for number, end in ends.items()}
        yield from risks(name, config, _backlog(cluster, topic, spans, now))


def risks(topic: str, config: Mapping[str, str], backlog: Backlog) -> Iterator[str]:
    """A limit is at risk if it is small, or if the backlog has used half of it."""
    waited = (
        f"its oldest unstored record is {in_words(backlog.age)} old" if backlog.size else "none waits now"
    )
    time_wanted = max(OUTAGE, 2 * backlog.age)
    if is_compacted(config) and (lag := int(config["min.compaction.lag.ms"]) / 1000) < time_wanted:
        yield (
            f"Kafka may compact records of {topic} after {in_words(lag)}, and {waited}: the table could miss "
            f"a key's earlier values and its deletion. Raise min.compaction.lag.ms to {time_wanted * 1000:.0f}."
        )
    if "delete" not in config["cleanup.policy"]:
        return
    if 0 <= (kept := int(config["retention.ms"]) / 1000) < time_wanted:
        yield (
            f"Kafka keeps records of {topic} for {in_words(kept)}, and {waited}. Keep the persister "
            f"running, and raise retention.ms to {time_wanted * 1000:.0f} or more."
        )
    if 0 <= (room := int(config["retention.bytes"])) < (room_wanted := max(LEAST_BYTES, 2 * backlog.size)):
        yield (
            f"Kafka keeps {room / 2**20:,.1f} MB of each partition of {topic}, and about "
            f"{backlog.size / 2**20:,.1f} MB of one are not stored yet. Keep the persister running, and "
            f"raise retention.bytes to {room_wanted:.0f} or more."
        )


def allowances(config: Mapping[str, str], backlog: Backlog, waited: float) -> Iterator[tuple[float, float]]:
    """For each limit, how long Kafka keeps a record and how much of that is used up.

    By size, the backlog is taken to grow on as it has while it `waited`.
    """
    if "delete" not in config["cleanup.policy"]:
        return
    if (kept := int(config["retention.ms"]) / 1000) >= 0:
        yield kept, backlog.age
    if (room := int(config["retention.bytes"])) >= 0 and backlog.size:
        yield room / backlog.size * waited, waited


def _backlog(cluster: Cluster, topic: Topic, spans: Mapping[int, range], now: float) -> Backlog:
    first, count, size = now, 0, 0
    for messages in scan(cluster, topic.name, {number: span[:_SAMPLE] for number, span in spans.items()}):
        records = to_arrow(messages)
        if (stamp := pc.min(records["_timestamp"]).value) is not None:
            first = min(first, stamp / 1e6)
        count, size = count + len(records), size + records.nbytes
    return Backlog(now - first, size / max(count, 1) * max(map(len, spans.values())))
