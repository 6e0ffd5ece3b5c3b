"""Where to read a topic on from."""

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic


class OffsetsExpired(ReservoirError):
    def __init__(self, table: str, topic: str, partition: int, wanted: int, oldest: int) -> None:
        super().__init__(
            f"Table {table} lacks offsets {wanted}-{oldest - 1} of {topic}[{partition}], and Kafka has deleted "
            f"them. To accept the loss and go on, run `reservoir table skip {table} --partition {partition} "
            f"--to {oldest} --yes`; to prevent another, raise the topic's retention.ms."
        )


def starts(cluster: Cluster, topic: Topic, table: str, stored: dict[int, int | None]) -> dict[int, int]:
    """Where to read on from. Refuses a position that the topic no longer holds."""
    oldest, newest = (cluster.offsets(topic, end, stored) for end in ("oldest", "newest"))
    for partition, position in stored.items():
        if position is not None and position < oldest[partition]:
            raise OffsetsExpired(table, topic.name, partition, position, oldest[partition])
        if position is not None and position > newest[partition]:
            raise ReservoirError(
                f"Table {table} has stored {topic.name}[{partition}] up to offset {position}, but Kafka's log "
                f"now ends at {newest[partition]}: the broker has lost records, and will reuse their offsets. "
                "Restore the broker, or delete and re-create the topic, which starts a new epoch."
            )
    return {number: oldest[number] if position is None else position for number, position in stored.items()}
