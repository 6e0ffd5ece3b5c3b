"""Sends each document of some indices, and sends it again when it changes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from reservoir.errors import ReservoirError
from reservoir.records import Records
from reservoir.search_cluster.client import Client, Refused
from reservoir.sources import Batch, Context, Json, Position, Source
from reservoir_connectors.elasticsearch import source_settings
from reservoir_connectors.elasticsearch.scan import Index, Scan, find_indices
from reservoir_connectors.elasticsearch.source_settings import SourceSettings

_BACKING = re.compile(r"\.ds-(.+?)(?:-\d{4}\.\d\d\.\d\d)?-\d{6}")
_IMPORTED = ("position", "position_secondary")


class SearchSource(Source):
    """A partition is an index. Its position holds the index's `history`, and a sequence number for each shard."""

    KEYS = source_settings.KEYS
    parse = KEYS.parse
    NEEDS_TOPIC = False

    def __init__(self, settings: SourceSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._client = Client(settings.server, context.root)
        self._indices: dict[str, tuple[Index, str]] = {}  # each with the name that its topic takes
        self._absent: list[str] = []

    @classmethod
    def most_tasks(cls, settings: SourceSettings) -> int:
        return 1 if len(settings.index_names) == 1 and not settings.index_prefix else 1024

    def partitions(self) -> Sequence[str]:
        self._indices, self._absent, prefix = {}, [], self._settings.index_prefix
        for index in find_indices(self._client, f"{prefix}*") if prefix else ():
            if (name := _shown(index)).startswith(prefix.partition("*")[0]):  # an alias may have matched
                self._add(index, name)
        for name in self._settings.index_names:
            try:
                found = find_indices(self._client, name)
            except Refused as error:
                if error.status != 404:
                    raise
                self._absent.append(name)
                continue
            for index in found:
                self._add(index, _shown(index) if "*" in name else name)
        return list(self._indices)

    def read(self, partition: str, start: Position | None) -> Iterator[Batch]:
        from reservoir_connectors.elasticsearch.hits import HitReader

        index, name = self._indices[partition]
        at = _position(index, start)
        behind = [shard for shard, end in sorted(index.checkpoints.items()) if int(at.get(shard, -1)) < end]
        if behind:
            scan, reader = (
                Scan(self._client, index, self._settings),
                HitReader(self._client, partition, self._settings),
            )
        topic = self._context.topic or self._settings.topic_prefix + re.sub(
            r"[^\w.-]", "_", name, flags=re.ASCII
        )
        for shard in behind:
            for hits, after in scan.pages(shard, int(at.get(shard, -1)), self._past_import(at)):
                groups, rejects = reader.read(hits)
                at = {**at, shard: after}
                records = [Records(topic, rows.to_struct_array(), ids) for ids, rows in groups]
                yield Batch(records, at, f"the index {partition}", rejects)
        if "position" in at:
            yield Batch([], {part: value for part, value in at.items() if part not in _IMPORTED})

    def problems(self) -> Sequence[str]:
        return [f"The index {name} does not exist yet. It is read once it does." for name in self._absent]

    def rest(self) -> float:
        return self._settings.poll_interval_ms / 1000

    def close(self) -> None:
        self._client.close()

    @classmethod
    def to_connect(cls, settings: SourceSettings, partition: str, position: Position) -> tuple[Json, Json]:
        return {"index": partition}, position

    @classmethod
    def from_connect(
        cls, settings: SourceSettings, partition: Json, offset: Json | None
    ) -> tuple[str, Position | None]:
        if set(partition) != {"index"}:
            raise ReservoirError(f'The partition {partition} is not of the form {{"index": "NAME"}}.')
        if offset and "position" in offset and not settings.incrementing_field_name:
            raise ReservoirError(
                f"The offset {offset} is a value of some field. Set `incrementing.field.name`."
            )
        return partition["index"], offset and {
            part: value for part, value in offset.items() if value is not None
        }

    def _add(self, index: Index, name: str) -> None:
        if (other := self._indices.setdefault(index.name, (index, name))[1]) != name:
            raise ReservoirError(
                f"The index {index.name} would be read both as {other} and as {name}. Give each a connector."
            )

    def _past_import(self, at: Position) -> list[Any]:
        """The first pass after an import leaves out what the original connector had sent."""
        if "position" not in at:
            return []
        first, second = (
            self._settings.incrementing_field_name,
            self._settings.incrementing_secondary_field_name,
        )
        later: list[Any] = [{"range": {first: {"gt": at["position"]}}}]
        if second and "position_secondary" in at:
            tie = [{"term": {first: at["position"]}}, {"range": {second: {"gt": at["position_secondary"]}}}]
            later.append({"bool": {"filter": tie}})
        return [{"bool": {"should": later}}]


def _shown(index: Index) -> str:
    """Its data stream's name, if it backs one."""
    return backing[1] if (backing := _BACKING.fullmatch(index.name)) else index.name


def _position(index: Index, start: Position | None) -> Position:
    """An index that was created again or restored is read from its start."""
    if not start or start.get("history", index.history) != index.history:
        return {"history": index.history}
    return {**start, "history": index.history}
