"""What a backup knows of Kafka: no rows, but all that is needed to go on with an empty broker."""

from msgspec import Struct

from reservoir_connectors.cluster.entries import Entry
from reservoir_connectors.positions import Key, Progress


class SavedTopic(Struct, frozen=True):
    name: str
    id: str
    config: dict[str, str]  # what differs from the broker's defaults
    ends: list[int]  # by partition, at the moment of the sources' positions
    epochs: int  # how many topics of this name its table knew
    has_table: bool
    was_read: bool  # whether it has sinks or jobs, and they had passed `ends`
    records: list[tuple[int, bytes, bytes]]  # of a Faust table's changelog: partition, key and value


class Streams(Struct, frozen=True):
    own_ids: dict[str, str] = {}  # of our internal topics, by which a restore knows that they have survived
    schemas: list[tuple[bytes, bytes]] = []
    connectors: dict[str, Entry] = {}
    positions: list[tuple[Key, Progress]] = []
    fills: dict[str, list[str]] = {}  # each source's topics
    topics: list[SavedTopic] = []
