"""How far each connector has got, as records in one compacted topic.

A source's record is written in the same transaction as the rows that it counts. Its key names no task,
so partitions can be dealt out among tasks in any way.
"""

import uuid
from collections.abc import Mapping

import msgspec
from confluent_kafka import Producer

from reservoir.errors import Unavailable
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.compacted import compacted_topic, latest_values
from reservoir.kafka.sending import TRANSACTION_SECONDS, fence
from reservoir.sources import Position
from reservoir.versions import HEADERS
from reservoir_connectors.configs import Config

POSITIONS = "connect-positions"
_COUNTS = "#tasks"  # in place of a topic: the record says that tasks of this count may be running
_COLUMNS = "#columns"  # likewise: the record holds the columns that a source has given


class Key(msgspec.Struct, frozen=True):
    connector: str
    topic: str  # the config's, so a source that is pointed at another topic starts afresh there
    partition: str  # the source's, or a sink's `topic:number`

    @property
    def is_position(self) -> bool:
        return self.topic not in (_COUNTS, _COLUMNS)


class Progress(msgspec.Struct, frozen=True):
    position: dict[str, int | str]
    rows: int  # taken from this partition so far


class Claim:
    """The sole right to move the positions of task `number` of `count`. Making one fences all rivals.

    A task of the same number and count is fenced by its transactional id. For other counts:
    1. Each task announces its count, and then reads those announced.
    2. So of two tasks that start together, at least one sees the other, and fences all tasks of that count.
    3. It then withdraws that count, and goes on only if nobody has withdrawn its own.
    """

    def __init__(self, cluster: Cluster, config: Config, number: int, count: int) -> None:
        self._cluster, self._config = cluster, config
        self.store = positions_topic(cluster)
        self.producer = self._fence(number, count)
        own = Key(config.name, _COUNTS, str(count))
        found = _read(cluster, self.store, config.name)
        if own not in found:
            self.commit({own: Progress({}, 0)})
            found = _read(cluster, self.store, config.name)
        if others := [key for key in found if key.topic == _COUNTS and key != own]:
            for other in (int(key.partition) for key in others):
                for rival in range(other):
                    self._fence(rival, other)
            self.commit(dict.fromkeys(others))
            found = _read(cluster, self.store, config.name)
        if own not in found:
            raise Unavailable(f"Connector {config.name} was fenced by a run with another number of tasks.")
        self.progress = _own(found, config)
        self.columns_key = Key(config.name, _COLUMNS, config.topic)
        self.columns: Position | None = (
            found[self.columns_key].position if self.columns_key in found else None
        )

    def key(self, partition: str) -> Key:
        return Key(self._config.name, self._config.topic, partition)

    def write(self, changes: Mapping[Key, Progress | None]) -> None:
        """Add to the open transaction."""
        for key, progress in changes.items():
            self.producer.produce(
                self.store.name,
                msgspec.json.encode(progress) if progress else None,
                msgspec.json.encode(key),
                headers=HEADERS,
            )

    def commit(self, changes: Mapping[Key, Progress | None]) -> None:
        with self._cluster.errors(f"store the positions of connector {self._config.name}"):
            self.producer.begin_transaction()
            self.write(changes)
            self.producer.commit_transaction(TRANSACTION_SECONDS)

    def _fence(self, number: int, count: int) -> Producer:
        task = f"{number}/{count}" if count > 1 else "0"
        name = self._config.name
        return fence(self._cluster, f"connect.{name}.{task}", f"start connector {name}")


def positions_topic(cluster: Cluster) -> Topic:
    return compacted_topic(cluster, POSITIONS, "the connectors'")


def sink_partition(topic: str, number: int) -> str:
    return f"{topic}:{number}"


def sink_place(partition: str) -> tuple[str, int]:
    topic, _, number = partition.rpartition(":")
    return topic, int(number)


def stored_positions(cluster: Cluster, config: Config) -> dict[str, Position]:
    """A connector's committed positions, by partition. A sink's has `offset` and its topic's `topic.id`."""
    progress = _own(_read(cluster, positions_topic(cluster), config.name), config)
    return {
        name: made.position
        for name, made in progress.items()
        if "offset" in made.position or not config.is_sink
    }


def alter_positions(cluster: Cluster, config: Config, changes: Mapping[str, Position | None]) -> None:
    """Fence the connector's tasks, and set these positions. None starts a partition from its beginning."""
    _alter(cluster, config, _claim_all(cluster, config), changes)


def clear_positions(cluster: Cluster, config: Config) -> None:
    claim = _claim_all(cluster, config)
    _alter(cluster, config, claim, dict.fromkeys(claim.progress))
    if claim.columns:
        claim.commit({claim.columns_key: None})


def _claim_all(cluster: Cluster, config: Config) -> Claim:
    return Claim(cluster, config, 0, 1)


def _alter(cluster: Cluster, config: Config, claim: Claim, changes: Mapping[str, Position | None]) -> None:
    altered: dict[Key, Progress | None] = {}
    for partition, position in changes.items():
        rows = claim.progress[partition].rows if position and partition in claim.progress else 0
        if config.is_sink:
            # A new epoch voids the offsets that the destination holds.
            topic = cluster.describe(sink_place(partition)[0])
            position = {**(position or {}), "topic.id": topic.id if topic else "", "reset": uuid.uuid4().hex}
        altered[claim.key(partition)] = None if position is None else Progress(dict(position), rows)
    claim.commit(altered)


def _own(found: Mapping[Key, Progress], config: Config) -> dict[str, Progress]:
    return {key.partition: made for key, made in found.items() if key.topic == config.topic}


def _read(cluster: Cluster, store: Topic, connector: str) -> dict[Key, Progress]:
    latest = latest_values(cluster, store)
    keyed = ((msgspec.json.decode(key, type=Key), value) for key, value in latest.items())
    return {
        key: msgspec.json.decode(value, type=Progress) for key, value in keyed if key.connector == connector
    }
