"""Writes records to Elasticsearch or OpenSearch. Writing one twice is harmless."""

import logging
import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from reservoir.arrays import present
from reservoir.bad_records import isolate
from reservoir.errors import ReservoirError, Unavailable
from reservoir.records import Place, Records
from reservoir.search_cluster.client import Client, Refused
from reservoir.sinks import Context, Offsets, Sink
from reservoir_connectors.elasticsearch import bulk, sink_settings
from reservoir_connectors.elasticsearch.mappings import add_mappings
from reservoir_connectors.elasticsearch.versions import Versions

log = logging.getLogger(__name__)

# The server forgets a delete's version after a minute, and then lets an older record bring the document back.
_NEW_INDEX = {"settings": {"index.gc_deletes": "1h"}}
_INDEX_NAME = re.compile(r'(?![_+-]|\.\.?$)[^\\/*?"<>|\s,#:]{1,255}')
_TOMBSTONE = "The value is null. Set `behavior.on.null.values` to `delete` or `ignore`."


class SearchSink(Sink):
    KEYS = sink_settings.KEYS
    parse = KEYS.parse

    def __init__(self, settings: sink_settings.SinkSettings, context: Context) -> None:
        self._settings, self._context = settings, context
        self._client = Client(settings.server, context.root)
        self._prepared: set[tuple[str, pa.DataType]] = set()
        self._dropped = 0

    @classmethod
    def most_tasks(cls, settings: sink_settings.SinkSettings) -> int:
        return 1024

    def open(self, places: Sequence[Place]) -> Offsets:
        self._versions = Versions(self._client, self._context.name, places)
        return self._versions.offsets()

    def write(self, records: Records) -> None:
        from reservoir_connectors.elasticsearch.documents import bulk_items

        assert records.place
        settings, offsets = self._settings, np.asarray(records.offset)
        versions, suffix = self._versions.assign(records), self._versions.suffix(records.place)

        def items_of(some: Records) -> tuple[Records, pa.Array, pa.Array]:
            own = versions[np.searchsorted(offsets, np.asarray(some.offset))]
            return some, *bulk_items(some, own, suffix, settings)

        index = settings.index(records.topic)
        invalid = partial(self._reject, droppable=settings.drop_invalid_message)
        if not _INDEX_NAME.fullmatch(index):  # a transform may have taken it from the record
            invalid(records, dict.fromkeys(range(len(records)), f"No index can be named {index!r}."))
            return
        for some, ids, items in isolate(items_of, self._without_tombstones(records), invalid):
            self._prepare(index, some)
            if refused := bulk.send(self._client, index, ids, items, settings):
                self._reject(some, refused, settings.behavior_on_malformed_documents in ("warn", "ignore"))

    def commit(self, offsets: Offsets, final: bool) -> Offsets:
        self._versions.save(offsets)
        return offsets

    def figures(self) -> Mapping[str, int]:
        return {"dropped": self._dropped} if self._dropped else {}

    def close(self) -> None:
        self._client.close()

    def _without_tombstones(self, records: Records) -> Records:
        """But for those that delete. One without a key, or whose key is ignored, has nothing to delete."""
        kept, behavior = present(records.value), self._settings.behavior_on_null_values
        if behavior == "fail" and not kept.all():
            self._context.reject(records, dict.fromkeys(np.flatnonzero(~kept).tolist(), _TOMBSTONE))
        if (
            behavior == "delete"
            and records.key is not None
            and not self._settings.ignores_keys(records.topic)
        ):
            kept = kept | present(records.key)
        return records if kept.all() else records.take(np.flatnonzero(kept))

    def _reject(self, records: Records, reasons: Mapping[int, str], droppable: bool) -> None:
        """Dead letters are made wherever errors are tolerated. Otherwise `droppable` records are logged."""
        try:
            self._context.reject(records, reasons)
        except ReservoirError as error:
            if isinstance(error, Unavailable) or not droppable:
                raise
            self._dropped += len(reasons)
            assert records.offset is not None
            log.warning(
                "Dropped %d records of %s, from offset %s.",
                len(reasons),
                records.topic,
                records.offset[min(reasons)],
            )

    def _prepare(self, index: str, records: Records) -> None:
        """Create the index, and map the fields that are new to it. A data stream's template does both."""
        settings, kind = self._settings, records.value.type
        if settings.streams or (index, kind) in self._prepared:
            return
        self._client.create_index(index, _NEW_INDEX)
        if not settings.schema_ignore and records.topic not in settings.topic_schema_ignore:
            try:
                add_mappings(self._client, index, kind)
            except Refused as error:
                log.warning("%s The server guesses the mappings of new fields.", error)
        self._prepared.add((index, kind))
