"""Persisting without end: workers share topics through a consumer group."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition

from reservoir.errors import ReservoirError
from reservoir.lineage import Node, record
from reservoir.persist.worker import GROUP, Worker
from reservoir.project import Project
from reservoir.roles import Duty

DISCOVERY_INTERVAL = 1.0
log = logging.getLogger(__name__)


class Membership:
    """Learns which partitions are ours. Its consumer fetches nothing, and its offsets are only advisory."""

    def __init__(self, project: Project, worker: Worker) -> None:
        session = int(project.settings.persist.session_timeout * 1000)
        self._consumer = project.cluster().consumer(
            GROUP,
            {
                "group.protocol": "classic",
                "partition.assignment.strategy": "cooperative-sticky",
                "session.timeout.ms": session,
                "heartbeat.interval.ms": min(500, session // 4),
                "topic.metadata.refresh.interval.ms": 5000,
            },
        )
        self._worker = worker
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
        self._topics = topics

    def poll(self) -> None:
        with suppress(KafkaException):
            self._consumer.poll(0)
        for topic, writer in self._worker.writers.items():
            if self._advised.get(topic) is not writer.committed:
                self._advised[topic] = writer.committed
                stored = [
                    TopicPartition(topic, at, offset) for at, offset in writer.committed.items() if offset
                ]
                with suppress(KafkaException):
                    self._consumer.commit(offsets=stored, asynchronous=True)

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([])
        for place in partitions:
            self._owned.setdefault(place.topic, set()).add(place.partition)
        self._worker.assign(self._owned)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        for place in partitions:
            self._owned.get(place.topic, set()).discard(place.partition)
        self._worker.assign(self._owned)
        consumer.incremental_unassign([])


def _trace(project: Project, topic: str, table: str) -> None:
    """Note lineage. The store may be locked by a suspended worker, or full: records never wait for it."""
    try:
        record(project, Node("topic", topic), Node("table", table))
    except ReservoirError as error:
        log.warning("The lineage of table %s is not noted until the next start. %s", table, error)


def persist_forever(
    project: Project,
    duty: Duty,
    choose: Callable[[list[str]], list[str]],
    on_records: Callable[[int], None] = lambda count: None,
) -> None:
    """Store the topics that `choose` picks from the cluster's, until told to stop."""
    cluster = project.cluster()
    worker = Worker(project, cluster, duty.report)
    membership = Membership(project, worker)
    traced: set[str] = set()
    discovered = float("-inf")
    duty.ready()
    try:
        while not duty.stop.is_set():
            if time.monotonic() - discovered >= DISCOVERY_INTERVAL:
                try:
                    membership.follow(choose(cluster.topic_names()))
                    duty.report("Kafka", None)
                except ReservoirError as error:
                    duty.report("Kafka", str(error))
                discovered = time.monotonic()
            membership.poll()
            worker.step()
            on_records(worker.records)
            for topic in worker.writers.keys() - traced:
                edge = (project, topic, worker.writers[topic].target.name)
                threading.Thread(target=_trace, args=edge, daemon=True).start()
                traced.add(topic)
    finally:
        worker.assign({})
        membership.close()
        worker.close()
