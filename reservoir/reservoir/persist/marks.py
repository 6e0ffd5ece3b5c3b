"""How far a table has stored its topic, by the marks that are committed with its rows."""

from collections.abc import Iterable, Mapping
from itertools import takewhile

from reservoir.lake.snapshot import Snapshot

HISTORY = -1  # the epoch of backfilled rows that have no position in the topic
HISTORY_ROWS = "reservoir/backfill/rows"  # how many there have been, and so the next one's offset


def position_key(topic_id: str, partition: int) -> str:
    """Its mark is the next offset to store."""
    return f"reservoir/position/{topic_id}/{partition}"


def floor_key(topic_id: str, partition: int) -> str:
    """Its mark, if any, is the offset before which `start` has left records out."""
    return f"reservoir/floor/{topic_id}/{partition}"


def seen_key(topic_id: str, partition: int) -> str:
    """Its mark is a time, in milliseconds: all that the partition held then is stored."""
    return f"reservoir/seen/{topic_id}/{partition}"


def partitions_key(topic_id: str) -> str:
    """Its mark is the topic's number of partitions."""
    return f"reservoir/partitions/{topic_id}"


def reopened_key(period: str) -> str:
    """Its mark is the last time, in milliseconds, that rows came for an interval already complete."""
    return f"reservoir/reopened/{period}"


def stored_positions(
    head: Snapshot | None, topic_id: str, partitions: Iterable[int]
) -> dict[int, int | None]:
    return {number: head.mark(position_key(topic_id, number)) if head else None for number in partitions}


def floors(head: Snapshot | None, topic_id: str) -> dict[int, int]:
    """For each partition of which records were left out, the first offset that was not."""
    if not (head and head.facts.origin and head.facts.topic_ids[0] == topic_id):
        return {}
    numbers = range(len(head.facts.origin.offsets))
    return {number: floor for number in numbers if (floor := head.mark(floor_key(topic_id, number)))}


def partition_count(head: Snapshot, topic_id: str) -> int:
    return head.mark(partitions_key(topic_id)) or 0


def complete_until(head: Snapshot, lateness: float, newer: Mapping[str, int] | None = None) -> float | None:
    """Seconds from 1970: every interval that ends by then is complete. None if none is known to be.

    `newer` has the marks that were committed after `head`.
    """
    if not head.facts.topic_ids:
        return None
    topic_id, newer = head.facts.topic_ids[-1], newer or {}
    count = newer.get(partitions_key(topic_id)) or partition_count(head, topic_id)
    keys = (seen_key(topic_id, number) for number in range(count))
    seen = list(takewhile(bool, (newer.get(key) or head.mark(key) or 0 for key in keys)))
    return min(seen) / 1000 - lateness if 0 < len(seen) == count else None
