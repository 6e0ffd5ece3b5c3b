"""How fast topics grow, and how far their tables are behind."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.persist.marks import stored_positions
from reservoir.project import Project

_LONGEST_GAP = 30  # seconds between two readings that still give a present rate
_LOG_SECONDS = 0.5  # that one reading may spend in tables' logs


@dataclass(frozen=True)
class Traffic:
    """In offsets, of which each transaction takes one beside its records."""

    per_second: float | None  # since the reading before
    lag: int | None  # not yet stored; None until the table's turn has come


class Meter:
    """For one thread at a time. It opens only the tables that were behind, those that waited longest first."""

    def __init__(self) -> None:
        self._taken, self._ends = 0.0, dict[str, int]()
        self._stored: dict[str, tuple[float, int]] = {}  # by topic id: when we looked, and the positions' sum

    def read(self, project: Project, tables: Mapping[str, str]) -> dict[str, Traffic]:
        """For those topics that exist. `tables` names each topic's table."""
        if not tables:
            return {}
        cluster = project.cluster()
        if not (topics := list(cluster.describe_all(list(tables)).values())):
            return {}
        places = [(topic.name, number) for topic in topics for number in range(topic.partitions)]
        found, now = cluster.offsets_at(places, "stable", "the stored topics"), time.monotonic()
        ends = {one.id: sum(found[one.name, number] for number in range(one.partitions)) for one in topics}
        for topic in sorted(topics, key=lambda topic: self._stored.get(topic.id, (0, 0))):
            if self._lag(topic, ends) != 0 and time.monotonic() < now + _LOG_SECONDS:
                with suppress(ReservoirError):  # the persister reports a table that cannot be read
                    self._stored[topic.id] = now, _stored(project, cluster, topic, tables[topic.name])
        gap = now - self._taken
        rates = {
            id: (ends[id] - end) / gap for id, end in self._ends.items() if id in ends and gap < _LONGEST_GAP
        }
        self._taken, self._ends = now, ends
        return {topic.name: Traffic(rates.get(topic.id), self._lag(topic, ends)) for topic in topics}

    def _lag(self, topic: Topic, ends: Mapping[str, int]) -> int | None:
        return max(0, ends[topic.id] - self._stored[topic.id][1]) if topic.id in self._stored else None


def _stored(project: Project, cluster: Cluster, topic: Topic, table: str) -> int:
    positions = stored_positions(project.lake.table(table).open(), topic.id, range(topic.partitions))
    oldest = cluster.offsets(topic, "oldest") if None in positions.values() else {}
    return sum(oldest[number] if position is None else position for number, position in positions.items())
