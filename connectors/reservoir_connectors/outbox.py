"""Records and positions that reach Kafka together or not at all."""

from collections import deque
from itertools import cycle, repeat
from time import monotonic

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.cluster import Cluster
from reservoir.sources import Batch, Position
from reservoir_connectors.configs import Config
from reservoir_connectors.positions import Key, Progress, positions_topic, read_positions

TRANSACTION_SECONDS = 30
_FULL_BYTES = 16 * 2**20
_FULL_RECORDS = 250_000
_FRAMING_BYTES = 128  # at least what Kafka adds around a lone record


class Outbox:
    """Gathers batches in memory and sends them in one transaction.

    The transaction is open only during `commit`, so a slow source cannot time it out or keep consumers
    waiting. Opening an outbox fences every earlier one of its connector. After a failed commit, close it.
    """

    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._cluster, self._config = cluster, config
        self._store = positions_topic(cluster)
        self._topic = cluster.ensure_topic(config.topic, config.partitions)
        self._turns = cycle(range(self._topic.partitions))
        self._limit = self._read_limit()
        self._producer = cluster.producer(
            {
                "transactional.id": cluster.own_name(f"connect.{config.name}.0"),  # 0 is the task's number
                "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
                "compression.type": "lz4",
                "linger.ms": 50,
                "batch.size": min(self._limit, 1_000_000),
                "batch.num.messages": 100_000,
                "message.max.bytes": 1_000_000_000,  # `add` checks the topic's own limit
                "queue.buffering.max.messages": 0,  # no limit: `due` bounds a transaction
                "delivery.report.only.error": True,
                "retry.backoff.ms": 10,
            }
        )
        with cluster.errors(f"start connector {config.name}"):
            self._producer.init_transactions(10)
        progress = read_positions(cluster, self._store, config.name, config.topic)
        self.positions: dict[str, Position] = {name: made.position for name, made in progress.items()}
        self._rows = {name: made.rows for name, made in progress.items()}
        self.rows_sent = sum(self._rows.values())  # committed, in all runs
        self._empty()

    def add(self, partition: str, batch: Batch, values: pa.Array) -> None:
        """Take a batch's encoded rows and move its position, or raise and take nothing."""
        self._check_size(values, batch.origin)
        if not self._moved:
            self._since = monotonic()
        self._values.append(values)
        self._bytes += values.nbytes
        self._records += len(values) + 1
        self._moved.add(partition)
        self.positions[partition] = batch.resume_at
        self._rows[partition] = self._rows.get(partition, 0) + len(values)

    def due(self) -> bool:
        full = self._bytes >= _FULL_BYTES or self._records >= _FULL_RECORDS
        return full or monotonic() - self._since >= self._config.commit_interval

    def commit(self) -> bool:
        """False if there was nothing to commit."""
        if not self._moved:
            return False
        name, topic, producer = self._config.name, self._topic.name, self._producer
        self._check_topics()
        with self._cluster.errors(f"commit the rows of connector {name}"):
            producer.begin_transaction()
            for values in filter(len, self._values):
                # A batch keeps its order in one partition. `map` keeps the loop over records in C.
                records, turn = values.to_numpy(zero_copy_only=False), next(self._turns)
                deque(map(producer.produce, repeat(topic), records, repeat(None), repeat(turn)), 0)
            for partition in self._moved:
                progress = Progress(dict(self.positions[partition]), self._rows[partition])
                key = msgspec.json.encode(Key(name, topic, partition))
                producer.produce(self._store.name, msgspec.json.encode(progress), key)
            producer.commit_transaction(TRANSACTION_SECONDS)
        self.rows_sent += sum(map(len, self._values))
        self._empty()
        return True

    def close(self) -> None:
        """Drop what is not committed, without waiting for a broker that may be gone."""
        self._producer.purge(blocking=False)
        del self._producer

    def _empty(self) -> None:
        self._values: list[pa.Array] = []
        self._moved: set[str] = set()
        self._bytes = self._records = 0
        self._since = monotonic()

    def _check_topics(self) -> None:
        """A producer would wait for a deleted topic, or let the broker create it with the wrong settings."""
        for topic in (self._topic, self._store):
            now = self._cluster.describe(topic.name)
            if now is None or now.id != topic.id:
                raise Unavailable(f"Topic {topic.name} was deleted. The connector starts again to create it.")

    def _read_limit(self) -> int:
        return int(self._cluster.topic_config(self._topic.name)["max.message.bytes"])

    def _check_size(self, values: pa.Array, origin: str) -> None:
        needed = (pc.max(pc.binary_length(values)).as_py() or 0) + _FRAMING_BYTES
        if needed > self._limit:
            self._limit = self._read_limit()  # it may have been raised since
        if needed > self._limit:
            raise ReservoirError(
                f"A row of {origin} needs a record of {needed:,} bytes, but topic {self._topic.name} takes "
                f"at most {self._limit:,}. Raise the topic's max.message.bytes, and reading goes on from "
                "where it stopped."
            )
