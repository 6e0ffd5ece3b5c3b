"""Records and positions that reach Kafka together or not at all."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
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
_FULL_BYTES = 12 * 2**20
_FULL_RECORDS = 150_000
_FRAMING_BYTES = 128  # at least what Kafka adds around a lone record


@dataclass
class _Parcel:
    """What one transaction holds."""

    values: list[pa.Array] = field(default_factory=list)
    progress: dict[str, Progress] = field(default_factory=dict)
    rows: int = 0
    size: int = 0
    since: float = 0  # when its first batch came


class Outbox:
    """Gathers one transaction's batches in memory while another thread commits the one before.

    A transaction begins only when all its records are at hand, so a slow source cannot time it out or
    keep consumers waiting. Opening an outbox fences every earlier one of its connector.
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
                "queue.buffering.max.messages": 0,  # no limit: a parcel has its own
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
        self._parcel = _Parcel()
        self._in_flight: Future[int] | None = None

    def add(self, partition: str, batch: Batch, values: pa.Array) -> None:
        """Take a batch's encoded rows and move its position, or raise and take nothing."""
        self._check_size(values, batch.origin)
        self.positions[partition] = batch.resume_at
        self._rows[partition] = self._rows.get(partition, 0) + len(values)
        parcel = self._parcel
        parcel.since = parcel.since or monotonic()
        parcel.values.append(values)
        parcel.progress[partition] = Progress(dict(batch.resume_at), self._rows[partition])
        parcel.rows += len(values)
        parcel.size += values.nbytes

    def send_if_due(self, on_commit: Callable[[], None]) -> None:
        """Start a commit if enough has gathered. After an error here or in `flush`, close the outbox."""
        parcel = self._parcel
        is_full = parcel.size >= _FULL_BYTES or parcel.rows >= _FULL_RECORDS
        if is_full or monotonic() - parcel.since >= self._config.commit_interval:
            self._send(on_commit)

    def flush(self, on_commit: Callable[[], None]) -> None:
        """Return when all that was added is committed."""
        self._send(on_commit)
        self._land(on_commit)

    def close(self) -> None:
        """Drop what is not committed, without waiting for a broker that may be gone."""
        self._producer.purge(blocking=False)

    def _send(self, on_commit: Callable[[], None]) -> None:
        self._land(on_commit)
        if self._parcel.progress:
            parcel, self._parcel, self._in_flight = self._parcel, _Parcel(), Future()
            # A daemon, unlike an executor's thread, lets the process exit while a dead broker holds it up.
            threading.Thread(target=self._carry, args=(parcel, self._in_flight), daemon=True).start()

    def _land(self, on_commit: Callable[[], None]) -> None:
        if self._in_flight:
            self.rows_sent += self._in_flight.result()
            self._in_flight = None
            on_commit()

    def _carry(self, parcel: _Parcel, outcome: Future[int]) -> None:
        try:
            self._check_topics()
            with self._cluster.errors(f"commit the rows of connector {self._config.name}"):
                self._commit(parcel)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(parcel.rows)

    def _commit(self, parcel: _Parcel) -> None:
        topic, producer = self._topic.name, self._producer
        producer.begin_transaction()
        for values in filter(len, parcel.values):
            # A batch keeps its order in one partition. `map` keeps the loop over records in C.
            records, turn = values.to_numpy(zero_copy_only=False), next(self._turns)
            deque(map(producer.produce, repeat(topic), records, repeat(None), repeat(turn)), 0)
        for partition, progress in parcel.progress.items():
            key = msgspec.json.encode(Key(self._config.name, topic, partition))
            producer.produce(self._store.name, msgspec.json.encode(progress), key)
        producer.commit_transaction(TRANSACTION_SECONDS)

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
