"""The oldest unstored record of each partition that is behind."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from reservoir.errors import Unavailable
from reservoir.kafka.cluster import Cluster
from reservoir.kafka.scan import PATIENCE
from reservoir_deploy.monitoring.look import Look

Place = tuple[str, int]  # a topic and a partition
_PEEKING = {
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",  # Kafka may delete it just then
    "fetch.wait.max.ms": 5,
    "fetch.queue.backoff.ms": 5,
    "fetch.max.bytes": 2**22,
    "queued.max.messages.kbytes": 2**12,
}


class Oldest(msgspec.Struct, frozen=True, array_like=True):
    noticed: float  # when we first saw it wait
    stamp: float  # its producer's, which Kafka's retention goes by
    size: int


def oldest_records(
    look: Look, cluster: Cluster, offsets: Mapping[Place, int], topic_ids: Mapping[str, str]
) -> dict[Place, Oldest]:
    """The first record from each offset on, fetched once. Transaction markers and aborted records are none."""
    keys = {place: f"{topic_ids[place[0]]}/{place[1]}/{offset}" for place, offset in offsets.items()}
    known = look.recall("waiting", Oldest)
    found = {place: known[key] for place, key in keys.items() if key in known}
    if wanted := {place: offset for place, offset in offsets.items() if place not in found}:
        for place, message in _first_records(cluster, wanted):
            stamp = message.timestamp()[1] / 1000
            size = len(message) + len(message.key() or b"")
            found[place] = Oldest(look.now, stamp if stamp >= 0 else look.now, size)
    if (kept := {keys[place]: oldest for place, oldest in found.items()}) != known:
        look.keep("waiting", kept)
    return found


def _first_records(cluster: Cluster, offsets: Mapping[Place, int]) -> Iterator[tuple[Place, Message]]:
    """One consumer serves all topics."""
    unanswered = set(offsets)
    with closing(cluster.consumer("scan", _PEEKING)) as consumer, cluster.errors("read the unstored records"):
        consumer.assign([TopicPartition(*place, offset) for place, offset in offsets.items()])
        heard = time.monotonic()
        while unanswered:
            if (message := consumer.poll(0.1)) is None:
                if time.monotonic() - heard > PATIENCE:
                    raise Unavailable(f"Kafka at {cluster.servers} stopped answering.")
                continue
            if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if (place := (message.topic() or "", message.partition() or 0)) in unanswered:
                unanswered.remove(place)
                consumer.pause([TopicPartition(*place)])
                heard = time.monotonic()
                if not error:
                    yield place, message
