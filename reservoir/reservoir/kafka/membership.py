"""Sharing partitions through a consumer group."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from reservoir.kafka.cluster import Cluster

_REMEDIES = {
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "Workers of another version are in it. Stop or upgrade them.",
    KafkaError.INVALID_SESSION_TIMEOUT: "Set `persist.session_timeout` to what the broker allows.",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Grant our Kafka user READ on that group.",
    KafkaError.GROUP_MAX_SIZE_REACHED: "Run fewer workers, or raise the broker's `group.max.size`.",
}
log = logging.getLogger(__name__)


class Membership:
    """Learns which partitions are ours. Its consumer fetches nothing, and its offsets are only advisory."""

    _STRATEGY = "cooperative-sticky"

    def __init__(
        self, cluster: Cluster, group: str, timeout: float, assign: Callable[[Mapping[str, set[int]]], None]
    ) -> None:
        """`assign` is given our partitions, by topic, when they change. It must not raise."""
        session = int(timeout * 1000)
        self._consumer = cluster.consumer(
            group,
            {
                "group.protocol": "classic",
                "partition.assignment.strategy": self._STRATEGY,
                "session.timeout.ms": session,
                "heartbeat.interval.ms": min(500, session // 4),
                "topic.metadata.refresh.interval.ms": 5000,
            },
        )
        self.refusal: str | None = None  # why Kafka keeps us out of the group. The client goes on trying
        self._group = cluster.own_name(group)
        self._assign = assign
        self._topics: list[str] = []
        self._owned: dict[str, set[int]] = {}
        self._advised: dict[str, object] = {}

    def follow(self, topics: list[str]) -> None:
        if topics == self._topics:
            return
        if topics:
            self._consumer.subscribe(topics, on_assign=self._gain, on_revoke=self._lose, on_lost=self._lose)
        else:
            self._consumer.unsubscribe()
            self._owned = {}
            self._add([])  # within a rebalance, no callback would follow
        self._topics = topics

    def poll(self) -> None:
        with suppress(KafkaException):
            event = self._consumer.poll(0)
            if event is not None and (error := event.error()) and (remedy := _REMEDIES.get(error.code())):
                refusal = f"Kafka keeps this worker out of group {self._group}: {error.str()}. {remedy}"
                if not self.refusal:
                    log.warning("%s", refusal)
                self.refusal = refusal

    def advise(self, topic: str, positions: Mapping[int, int | None]) -> None:
        """Show positions to the tools that watch a group's lag, unless this very mapping was shown last."""
        if self._advised.get(topic) is not positions:
            self._advised[topic] = positions
            stored = [TopicPartition(topic, at, offset) for at, offset in positions.items() if offset]
            with suppress(KafkaException):
                self._consumer.commit(offsets=stored, asynchronous=True)

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([])
        self._add(partitions)

    def _add(self, partitions: list[TopicPartition]) -> None:
        self.refusal = None
        for place in partitions:
            self._owned.setdefault(place.topic, set()).add(place.partition)
        self._assign(self._owned)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for place in partitions:
            self._owned.get(place.topic, set()).discard(place.partition)
        self._assign(self._owned)
        consumer.incremental_unassign([])


class SpreadMembership(Membership):
    """Each topic is divided among the members, so that a further member relieves whichever topic is busy.

    The sticky assignor would hand it whole topics. The price is that a rebalance takes back every partition.
    """

    _STRATEGY = "roundrobin"
    _AFTERMATH = 5.0  # seconds for which a rebalance is put down to a change of topics
    _changed_at = float("-inf")

    def follow(self, topics: list[str]) -> None:
        if topics != self._topics:
            self._changed_at = time.monotonic() if topics and self._topics else float("-inf")
        super().follow(topics)

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        self._owned = {}
        self._add(partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """A new topic must not stop all others, so then we go on until we hear what is ours.

        Two may then read one partition for a moment. The table takes only one's commit, and the other reads again.
        """
        if time.monotonic() - self._changed_at > self._AFTERMATH:
            self._assign({})
        consumer.unassign()
