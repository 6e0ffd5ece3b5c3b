"""Our compacted topics, which hold positions that are committed together with records."""

from typing import Literal

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.scan import scan
from reservoir.versions import check_records


def compacted_topic(cluster: Cluster, purpose: str, whose: str) -> Topic:
    name = cluster.own_topic(purpose)
    # Kafka compacts only closed segments, and every start reads the whole topic.
    topic = cluster.ensure_topic(name, 1, {"cleanup.policy": "compact", "segment.bytes": str(4 * 2**20)})
    if (policy := cluster.topic_config(name)["cleanup.policy"]) != "compact":
        raise ReservoirError(
            f"Topic {name} has cleanup.policy={policy}, so Kafka would delete {whose} positions "
            "and rows would be sent twice. Set cleanup.policy=compact on it."
        )
    return topic


def latest_values(
    cluster: Cluster, store: Topic, end: Literal["stable", "newest"] = "newest"
) -> dict[bytes, bytes]:
    """Each key's value. To resume from them, read to the `newest` end, which waits out open transactions:

    1. B writes its position and has not yet committed.
    2. A writes its position, commits and dies.
    3. The last stable offset lies before both, so a reader that stopped there would repeat A's rows.
    """
    oldest, ends = cluster.offsets(store, "oldest"), cluster.offsets(store, end)
    spans = {number: range(oldest[number], stop) for number, stop in ends.items()}
    latest: dict[bytes | None, bytes | None] = {}
    for messages in scan(cluster, store.name, spans):
        check_records(messages)
        latest.update((message.key(), message.value()) for message in messages)
    return {key: value for key, value in latest.items() if key and value}
