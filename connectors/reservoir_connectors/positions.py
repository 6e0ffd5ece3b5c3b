"""How far each connector has got, as records in one compacted topic.

A record is written in the same transaction as the rows that it counts. Its key names no task,
so partitions can be dealt out among tasks in any way.
"""

import msgspec

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.scan import scan


class Key(msgspec.Struct, frozen=True):
    connector: str
    topic: str  # a connector that is pointed at another topic starts afresh there
    partition: str  # the source's


class Progress(msgspec.Struct, frozen=True):
    position: dict[str, int | str]
    rows: int  # sent from this partition so far


def positions_topic(cluster: Cluster) -> Topic:
    name = cluster.own_topic("connect-positions")
    topic = cluster.ensure_topic(name, 1, {"cleanup.policy": "compact"})
    if (policy := cluster.topic_config(name)["cleanup.policy"]) != "compact":
        raise ReservoirError(
            f"Topic {name} has cleanup.policy={policy}, so Kafka would delete the connectors' positions "
            "and rows would be sent twice. Set cleanup.policy=compact on it."
        )
    return topic


def read_positions(cluster: Cluster, store: Topic, connector: str, topic: str) -> dict[str, Progress]:
    """A connector's committed progress, by partition. Fence its former producer first.

    This reads up to the high watermark, waiting out other connectors' open transactions:
    1. B writes its position and has not yet committed.
    2. A writes its position, commits and dies.
    3. The last stable offset lies before both, so a reader that stopped there would repeat A's rows.
    """
    oldest, newest = cluster.offsets(store, "oldest"), cluster.offsets(store, "newest")
    progress: dict[str, Progress] = {}
    for messages in scan(cluster, store.name, {n: range(oldest[n], end) for n, end in newest.items()}):
        for message in messages:
            key = msgspec.json.decode(message.key() or b"", type=Key)
            if (key.connector, key.topic) != (connector, topic):
                continue
            if value := message.value():
                progress[key.partition] = msgspec.json.decode(value, type=Progress)
            else:
                progress.pop(key.partition, None)
    return progress
