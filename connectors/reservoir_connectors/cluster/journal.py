"""A compacted topic of one partition, followed in memory."""

import threading
import time
from typing import Literal

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.scan import PATIENCE
from reservoir.versions import check_records


class Journal:
    """Any thread may use it. Reading creates nothing."""

    def __init__(self, cluster: Cluster, purpose: str) -> None:
        self.name = cluster.own_topic(purpose)
        self._cluster = cluster
        self._lock = threading.Lock()
        self._topic: Topic | None = None
        self._consumer: Consumer | None = None
        self._position = 0
        self._latest: dict[bytes, bytes] = {}

    def create(self) -> None:
        # Kafka compacts only closed segments, and every command reads the whole topic.
        self._cluster.ensure_topic(self.name, 1, {"cleanup.policy": "compact", "segment.bytes": str(2**20)})
        if (policy := self._cluster.topic_config(self.name)["cleanup.policy"]) != "compact":
            raise ReservoirError(
                f"Topic {self.name} has cleanup.policy={policy}, so Kafka would delete what it holds about "
                "connectors. Set cleanup.policy=compact on it."
            )

    def read(self, end: Literal["stable", "newest"] = "stable") -> dict[bytes, bytes]:
        """Each key's latest committed value. `newest` waits for open transactions to end."""
        topic = self._cluster.describe(self.name)
        stop = self._cluster.offsets(topic, end, [0])[0] if topic else 0
        with self._lock:
            if topic != self._topic:
                self._restart(topic)
            try:
                with self._cluster.errors(f"read topic {self.name}"):
                    self._read_up_to(stop)
            except ReservoirError:
                self._restart(topic)
                raise
            return dict(self._latest)

    def close(self) -> None:
        with self._lock:
            self._restart(None)

    def _restart(self, topic: Topic | None) -> None:
        if self._consumer:
            self._consumer.close()
        self._topic, self._consumer, self._position, self._latest = topic, None, 0, {}

    def _read_up_to(self, stop: int) -> None:
        heard = time.monotonic()
        while self._position < stop:
            check_records(messages := self._follow().consume(10_000, 0.002))
            for message in messages:
                error, key, value = message.error(), message.key() or b"", message.value()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                # The end of the partition counts, since a transaction's marker is no record.
                self._position, heard = (message.offset() or 0) + (not error), time.monotonic()
                if not error and value:
                    self._latest[key] = value
                elif not error:
                    self._latest.pop(key, None)
            if time.monotonic() - heard > PATIENCE:
                raise Unavailable(
                    f"Kafka at {self._cluster.servers} stopped answering while {self.name} was read."
                )

    def _follow(self) -> Consumer:
        if not self._consumer:
            assert self._topic
            oldest = self._cluster.offsets(self._topic, "oldest", [0])[0]
            settings = {"enable.partition.eof": True, "fetch.wait.max.ms": 100}
            self._consumer = self._cluster.consumer("scan", settings)
            self._consumer.assign([TopicPartition(self.name, 0, oldest)])
        return self._consumer
