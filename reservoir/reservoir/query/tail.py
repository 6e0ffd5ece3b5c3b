"""A table's tail: the records that Kafka holds beyond one snapshot's positions."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.records import to_arrow
from reservoir.kafka.scan import scan
from reservoir.lake.columns import Columns, merge
from reservoir.lake.deletions import uncovered
from reservoir.lake.event_time import event_times
from reservoir.lake.facts import Facts
from reservoir.lake.periods import period_name, period_numbers
from reservoir.lake.rejects import REJECT_FACTS
from reservoir.lake.rows import Rows, arrange, merge_all, table_schema, widened
from reservoir.lake.snapshot import Snapshot
from reservoir.naming import table_settings
from reservoir.persist.decoding import Decoded, TopicDecoder
from reservoir.persist.marks import stored_positions
from reservoir.persist.resuming import starts
from reservoir.persist.starting import begun
from reservoir.project import Project
from reservoir.query.reading import Reading

WARM_INTERVAL, WARM_FOR = 0.2, 900.0
WORTH_WARMING = 1000  # records. A query reads fewer in no time
_STALE_AFTER = 10.0
_SMALL_BATCH = 4096


class Tails:
    """Keeps decoded tails between queries, within `query.tail_memory`. Thread-safe."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._tails: dict[str, _Tail] = {}
        self._connected: tuple[object, Cluster] | None = None

    def cluster(self) -> Cluster:
        config = self._project.kafka_config()  # the local broker may have moved or stopped
        if not self._connected or self._connected[0] != config:
            self._connected = (config, self._project.cluster())
        return self._connected[1]

    def read(self, table: str, topic: str) -> Reading:
        """The table's newest snapshot, with the records from its positions to the topic's stable end."""
        tail = self._tails.setdefault(table, _Tail(self._project, table))
        tail.asked = (topic, time.monotonic())
        return self._advance(tail)

    def warm(self) -> None:
        """Read on in the tails that were queried lately, so that the next query has little to fetch."""
        now, tails = time.monotonic(), list(self._tails.values())
        # A tail that was just asked for is kept warm by the queries themselves, which would wait for us.
        for tail in (tail for tail in tails if now >= max(tail.asked[1] + WARM_INTERVAL, tail.due)):
            if now < tail.asked[1] + WARM_FOR:
                with suppress(Exception):  # the next query reports it, and the other tails stay warm
                    if tail.needs_warming(self.cluster()):
                        self._advance(tail)
                    else:
                        tail.due = now + WARM_INTERVAL * max(len(tails), 5)
                    continue
            self._tails.pop(tail.table, None)

    def _advance(self, tail: "_Tail") -> Reading:
        reading = tail.read(self.cluster())
        room: float = self._project.settings.query.tail_memory
        for other in sorted(self._tails.values(), key=lambda one: one.asked[1], reverse=True):
            if (room := room - other.nbytes) < 0 and other is not tail:
                self._tails.pop(other.table, None)
        return reading


@dataclass
class _Held:
    """Decoded records, which stay valid while the topic is the same and the table's facts fit them."""

    facts: Facts
    topic: Topic
    decoder: TopicDecoder
    columns: Columns
    starts: dict[int, int]
    ends: dict[int, int]
    rows: list[pa.RecordBatch] = field(default_factory=list)
    rejects: list[pa.RecordBatch] = field(default_factory=list)

    def fits(self, facts: Facts) -> bool:
        """Whether the table is as it was, or has changed just as storing these records would change it."""
        encoding = self.facts.encoding or self.decoder.encoding
        stored = replace(self.facts.with_topic_id(self.topic.id), columns=self.columns, encoding=encoding)
        return facts in (self.facts, stored)


class _Tail:
    def __init__(self, project: Project, table: str) -> None:
        self.table = table
        self.asked = ("", 0.0)  # for which topic, and when
        self.due = 0.0  # when to see again whether it needs warming
        self.nbytes = 0
        self._project = project
        self._lock = threading.Lock()
        self._held: _Held | None = None
        self._read_at = 0.0

    def read(self, cluster: Cluster) -> Reading:
        with self._lock:  # snapshots are taken in turn, so that none needs records which another has let go
            while True:
                head = self._project.lake.table(self.table).snapshot()
                facts = head.facts if head else self._first_facts()
                if not facts.topic or (topic := cluster.describe(facts.topic)) is None:
                    self._held, self.nbytes = None, 0
                    return Reading.of_files(self.table, head)
                if (started := begun(self._project, cluster, topic, head)) and started is not head:
                    head, facts = started, started.facts
                held, self._held = self._resume(cluster, topic, head, facts), None
                self._extend(cluster, held)
                if cluster.describe(topic.name) == topic:
                    self._held, self._read_at = held, time.monotonic()
                    self.nbytes = sum(batch.get_total_buffer_size() for batch in (*held.rows, *held.rejects))
                    has_begun = head and (facts.columns or not facts.origin)
                    empty = not (has_begun or held.rows or held.rejects)
                    columns = merge((), held.decoder.announced_fields()) if empty else held.columns
                    rows, rejects = map(uncovered(head).without, (held.rows, held.rejects))
                    return Reading(self.table, head, columns, tuple(rows), tuple(rejects))

    def needs_warming(self, cluster: Cluster) -> bool:
        """Whether many records have come, or many have long been held that the table may have stored by now."""
        if not (held := self._held):
            return False
        since = held.starts if time.monotonic() > self._read_at + _STALE_AFTER else held.ends
        return sum(cluster.offsets(held.topic, "stable").values()) - sum(since.values()) >= WORTH_WARMING

    def _first_facts(self) -> Facts:
        settings = table_settings(self._project.settings, self.table)
        return Facts(f"topic {self.asked[0]}", settings.event_time, settings.partition)

    def _resume(self, cluster: Cluster, topic: Topic, head: Snapshot | None, facts: Facts) -> _Held:
        stored = stored_positions(head, topic.id, range(topic.partitions))
        first = starts(cluster, topic, self.table, stored)
        held = self._held
        if (
            not held
            or held.topic != topic
            or not held.fits(facts)
            or any(first[at] < held.starts[at] for at in first)
        ):
            decoder = TopicDecoder(self._project, topic.name, self.table, facts.encoding)
            return _Held(facts, topic, decoder, facts.columns, first, first)
        held.facts = facts
        if first != held.starts:
            held.rows, held.rejects = _from(held.rows, first), _from(held.rejects, first)
            held.starts, held.ends = first, {at: max(first[at], held.ends[at]) for at in first}
        return held

    def _extend(self, cluster: Cluster, held: _Held) -> None:
        """Read up to the stable end."""
        limits = self._project.settings.query
        ends = {at: max(end, held.ends[at]) for at, end in cluster.offsets(held.topic, "stable").items()}
        if (length := sum(ends.values()) - sum(held.starts.values())) > limits.max_tail:
            raise self._too_long(f"{length:,} records", "max_tail")
        decoded, size = Decoded(), sum(batch.get_total_buffer_size() for batch in held.rows)
        for messages in scan(cluster, held.topic.name, {at: range(held.ends[at], ends[at]) for at in ends}):
            more = held.decoder.decode(to_arrow(messages))
            decoded.extend(more)
            if (size := size + more.nbytes) > limits.tail_memory:
                raise self._too_long(f"over {limits.tail_memory / 2**20:,.0f} MB of records", "tail_memory")
        columns = merge_all(held.columns, decoded.rows)
        if columns != held.columns and held.rows:
            older = widened(pa.Table.from_batches(held.rows), table_schema(columns))
            held.rows = [batch for batch in older.to_batches() if len(batch)]
        epoch = held.facts.with_topic_id(held.topic.id).topic_ids.index(held.topic.id)
        _append(held.rows, arranged(decoded.rows, columns, held.facts, epoch))
        _append(held.rejects, arranged(decoded.rejects, REJECT_FACTS.columns, REJECT_FACTS, epoch))
        held.columns, held.ends = columns, ends

    def _too_long(self, size: str, setting: str) -> ReservoirError:
        return ReservoirError(
            f"Kafka holds {size} that table {self.table} has not stored yet, which is more than "
            f"`query.{setting}` allows. Store them with `reservoir persist {self.asked[0]} --until-caught-up`."
        )


def arranged(batches: list[Rows], columns: Columns, facts: Facts, epoch: int) -> Iterable[pa.RecordBatch]:
    """The rows as they would lie in the table, with their `_period`."""
    for rows in batches:
        batch = arrange(rows, columns, epoch)
        numbers = period_numbers(event_times(batch, columns, facts.event_time), facts.period)
        periods, indices = np.unique(numbers, return_inverse=True)
        names = pa.array([period_name(number, facts.period) for number in periods.tolist()])
        yield batch.append_column("_period", names.take(indices))


def _append(batches: list[pa.RecordBatch], more: Iterable[pa.RecordBatch]) -> None:
    """A trickle would leave thousands of tiny batches, so neighbours that are small are joined."""
    for batch in more:
        if (
            batches
            and len(batches[-1]) + len(batch) <= _SMALL_BATCH
            and batch.nbytes + batches[-1].nbytes < 2**22
        ):
            batch = pa.concat_batches([batches.pop(), batch])
        batches.append(batch)


def _from(batches: list[pa.RecordBatch], first: Mapping[int, int]) -> list[pa.RecordBatch]:
    floors = np.array([first[number] for number in range(len(first))])
    kept = []
    for batch in batches:
        wanted = batch["_offset"].to_numpy() >= floors[batch["_partition"].to_numpy()]
        if wanted.any():
            kept.append(batch if wanted.all() else batch.filter(wanted))
    return kept
