"""Document versions under which the newer record wins, whatever order they arrive in.

Offsets order one partition and timestamps order two, so a version is a record's timestamp, raised where
needed to exceed the version before it in its partition. Its low bits leave room to count within a millisecond.
That running maximum, the *clock*, is stored with each partition's offset, so a replay or a zombie gives
every record the version that it had the first time.
"""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from reservoir.avro.buffers import Vector
from reservoir.errors import Unavailable
from reservoir.records import Place, Records
from reservoir.search_cluster.client import Client, Refused, reason_of
from reservoir.sinks import Offsets

log = logging.getLogger(__name__)

INDEX = "reservoir-sink-positions"
_COUNTING_BITS = 20
_DAY_MS = 86_400_000
_SETTINGS = {
    "settings": {"index.hidden": True, "number_of_shards": 1, "auto_expand_replicas": "0-1"},
    "mappings": {"dynamic": False},
}


@dataclass(frozen=True)
class Mark:
    epoch: str
    offset: int = -1  # none yet
    clock: int = 0
    first_topic_id: str = ""


def versions_after(clock: int, timestamps: Vector, offsets: Vector) -> Vector:
    """Never below the offsets, which the original connector used as versions."""
    believable = timestamps <= time.time() * 1000 + _DAY_MS  # one stray date must not outrank all to come
    times = np.where(believable, timestamps.clip(0), 0)
    own = np.maximum((times << _COUNTING_BITS) + offsets % 2**_COUNTING_BITS, offsets)
    steps = np.arange(len(own))
    return np.maximum.accumulate(np.maximum(own - steps, clock + 1)) + steps


class Versions:
    def __init__(self, client: Client, name: str, places: Sequence[Place]) -> None:
        self._client, self._name = client, name
        self._may_store = True
        self._stored = self._load(places)
        self._marks = {
            place: self._stored.get(place, Mark(place.epoch, -1, 0, place.topic_id)) for place in places
        }
        self._clocks: dict[Place, int] = {}

    def offsets(self) -> Offsets:
        return {place: mark.offset for place, mark in self._stored.items() if mark.epoch == place.epoch}

    def suffix(self, place: Place) -> str:
        """Keeps the ids of a topic that was created again apart from those of the first."""
        return "" if self._marks[place].first_topic_id == place.topic_id else f"+{place.topic_id}"

    def assign(self, records: Records) -> Vector:
        assert records.place
        place, offsets = records.place, np.asarray(records.offset)
        times = (
            np.zeros_like(offsets)
            if records.timestamp is None
            else np.asarray(records.timestamp.fill_null(0))
        )
        clock, cut = self._clocks.get(place, 0), int(np.searchsorted(offsets, self._new_from(place)))
        old = versions_after(clock, times[:cut], offsets[:cut])
        new = versions_after(max(clock, self._marks[place].clock, *old[-1:]), times[cut:], offsets[cut:])
        versions = np.concatenate([old, new])
        self._clocks[place] = int(versions[-1])
        return versions

    def save(self, offsets: Offsets) -> None:
        for place, offset in offsets.items():
            before = self._marks[place]
            mark = replace(
                before, epoch=place.epoch, offset=offset, clock=max(self._clocks.get(place, 0), before.clock)
            )
            if offset >= self._new_from(place) and mark != before and self._may_store:
                self._store(place, mark)
                self._marks[place] = mark

    def _new_from(self, place: Place) -> int:
        """Records before this offset were written once already: a user has set the sink back."""
        mark = self._marks[place]
        return mark.offset if replace(place, epoch=mark.epoch).topic_id == place.topic_id else 0

    def _id(self, place: Place) -> str:
        return hashlib.sha256(f"{self._name}/{place.topic}/{place.partition}".encode()).hexdigest()

    def _load(self, places: Sequence[Place]) -> dict[Place, Mark]:
        try:
            self._client.create_index(INDEX, _SETTINGS)
            found = self._client.call("POST", f"/{INDEX}/_mget", {"ids": list(map(self._id, places))})["docs"]
        except Refused as error:
            self._do_without(error)
            return {}
        if failed := next((one["error"] for one in found if "error" in one), None):
            raise Unavailable(f"Cannot read the index {INDEX}: {reason_of(failed)}.")
        return {
            place: Mark(**one["_source"]) for place, one in zip(places, found, strict=True) if one["found"]
        }

    def _store(self, place: Place, mark: Mark) -> None:
        try:
            self._client.call("PUT", f"/{INDEX}/_doc/{self._id(place)}", asdict(mark))
        except Refused as error:
            self._do_without(error)

    def _do_without(self, error: Refused) -> None:
        if error.status not in (403, 404):
            raise error
        self._may_store = False
        log.warning(
            "%s Without that index, a timestamp that goes back across a restart loses its update.", error
        )
