"""Records and positions that reach Kafka together or not at all."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from time import monotonic

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.sending import TRANSACTION_SECONDS, Sender
from reservoir.naming import topic_fault
from reservoir.records import Records
from reservoir.sources import Position
from reservoir_connectors.configs import Config
from reservoir_connectors.positions import Claim, Progress
from reservoir_connectors.standstill import Standstill
from reservoir_connectors.topic_rules import rule_for

_FULL_BYTES = 24 * 2**20
_FULL_RECORDS = 300_000


@dataclass
class _Parcel:
    """What one transaction holds."""

    records: list[Records] = field(default_factory=list)
    progress: dict[str, Progress] = field(default_factory=dict)
    columns: Position | None = None
    rows: int = 0
    size: int = 0
    since: float = 0  # when its first batch came


class Outbox:
    """Gathers one transaction's batches in memory while another thread commits the one before.

    A transaction begins only when all its records are at hand, so a slow source cannot time it out or
    keep consumers waiting. Opening an outbox fences every earlier one of its task.
    """

    def __init__(
        self, cluster: Cluster, config: Config, number: int, count: int, standstill: Standstill
    ) -> None:
        self._cluster, self._config, self._standstill = cluster, config, standstill
        self._sender = Sender(cluster, self._ensure_topic)
        if config.topic and not config.chain:  # a transform may route every record elsewhere
            self._sender.topic(config.topic)
        self._claim = Claim(cluster, config, number, count)
        self._taken = dict(self._claim.progress)
        self.committed = dict(self._taken)
        self.positions: dict[str, Position] = {name: made.position for name, made in self._taken.items()}
        self.columns = self._claim.columns
        self._parcel = _Parcel()
        self._in_flight: Future[_Parcel] | None = None

    @property
    def topics(self) -> set[str]:
        return self._sender.names

    def add(self, encoded: Sequence[Records], origin: str) -> None:
        """Take records whose keys and values are bytes, or raise and take none."""
        for records in filter(len, encoded):
            self._sender.check_size(records, origin)
        parcel = self._parcel
        parcel.since = parcel.since or monotonic()
        for records in filter(len, encoded):
            parcel.records.append(records)
            parcel.rows += len(records)
            parcel.size += sum(
                column.nbytes
                for column in (records.value, records.key, records.headers)
                if column is not None
            )

    def move(self, partition: str, position: Position, rows: int) -> None:
        """Set a position, past `rows` more rows, in the transaction that holds what was last added."""
        before = self._taken.get(partition)
        progress = Progress(dict(position), rows + (before.rows if before else 0))
        self.positions[partition] = position
        if progress != before:
            self._taken[partition] = self._parcel.progress[partition] = progress

    def keep_columns(self, columns: Position) -> None:
        """Store a source's columns, in the transaction that holds what was last added."""
        self.columns = self._parcel.columns = columns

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
        self._claim.producer.purge(blocking=False)

    def _send(self, on_commit: Callable[[], None]) -> None:
        self._land(on_commit)
        parcel, self._parcel = self._parcel, _Parcel()
        if parcel.progress or parcel.records:
            self._in_flight = Future()
            # A daemon, unlike an executor's thread, lets the process exit while a dead broker holds it up.
            threading.Thread(target=self._carry, args=(parcel, self._in_flight), daemon=True).start()

    def _land(self, on_commit: Callable[[], None]) -> None:
        if self._in_flight:
            self.committed |= self._in_flight.result().progress
            self._in_flight = None
            on_commit()

    def _carry(self, parcel: _Parcel, outcome: Future[_Parcel]) -> None:
        try:
            topics = {self._sender.topic(records.topic) for records in parcel.records}
            self._sender.check_topics((*topics, self._claim.store), "connector")
            with (
                self._standstill.passing(),
                self._cluster.errors(f"commit the rows of connector {self._config.name}"),
            ):
                self._commit(parcel)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(parcel)

    def _commit(self, parcel: _Parcel) -> None:
        producer = self._claim.producer
        producer.begin_transaction()
        for records in parcel.records:
            self._sender.produce(producer, records)
        self._claim.write({self._claim.key(name): progress for name, progress in parcel.progress.items()})
        if parcel.columns:
            self._claim.write({self._claim.columns_key: Progress(dict(parcel.columns), 0)})
        producer.commit_transaction(TRANSACTION_SECONDS)

    def _ensure_topic(self, name: str) -> Topic:
        if fault := topic_fault(name):
            raise ReservoirError(f"{fault} A RegexRouter transform can rename it.")
        rule = rule_for(self._config.topic_rules, name)
        return self._cluster.ensure_topic(name, rule.partitions, rule.topic_config, rule.replication_factor)
