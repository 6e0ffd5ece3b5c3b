"""Reading known ranges of a topic, outside any consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from reservoir.errors import Unavailable
from reservoir.kafka.cluster import Cluster

PATIENCE = 15.0
_CONSUMER = {"enable.partition.eof": True, "fetch.wait.max.ms": 5, "fetch.queue.backoff.ms": 5}


def scan(cluster: Cluster, topic: str, spans: Mapping[int, range]) -> Iterator[list[Message]]:
    """Yield the committed records in each partition's span of offsets, in order within a partition."""
    with closing(Scanner(cluster)) as scanner:
        yield from scanner.scan(topic, spans)


class Scanner:
    """Scans that follow each other on one connection. A partition of a scan of several is not scanned again."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._consumer: Consumer | None = None

    def scan(self, topic: str, spans: Mapping[int, range]) -> Iterator[list[Message]]:
        """A partition is done when a record or the end of the partition reaches its span's end.

        Waiting for a last record would hang behind transaction markers.
        """
        cluster, ends = self._cluster, {partition: span.stop for partition, span in spans.items() if span}
        if not ends:
            return
        if self._consumer is None:
            self._consumer = cluster.consumer("scan", _CONSUMER)
        consumer = self._consumer
        with cluster.errors(f"read topic {topic}"):
            consumer.assign([TopicPartition(topic, partition, spans[partition].start) for partition in ends])
            heard, count = time.monotonic(), min(10_000, sum(map(len, spans.values())) + len(ends))
            while ends:
                messages, unfinished = consumer.consume(count, 0.005), set(ends)
                if not messages and time.monotonic() - heard > PATIENCE:
                    raise Unavailable(f"Kafka at {cluster.servers} stopped answering while {topic} was read.")
                if records := _within(messages, ends):
                    yield records
                if ends and (finished := unfinished - ends.keys()):  # or their later records keep coming
                    consumer.pause([TopicPartition(topic, partition) for partition in finished])
                if messages:
                    heard = time.monotonic()

    def close(self) -> None:
        """A later scan connects anew."""
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            consumer.close()


def _within(messages: list[Message], ends: dict[int, int]) -> list[Message]:
    """Keep the records before their partition's end, and strike finished partitions from `ends`."""
    records = []
    for message in messages:
        partition, offset, error = message.partition(), message.offset(), message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if partition not in ends or offset is None:
            continue
        if not error and offset < ends[partition]:
            records.append(message)
        if offset + (not error) >= ends[partition]:
            del ends[partition]
    return records
