"""Sends bulk requests until every item is stored, outdated or refused."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.avro.buffers import spans_of
from reservoir.errors import ReservoirError, Unavailable
from reservoir.records import Indices
from reservoir.search_cluster.client import Client, Refused, may_pass, reason_of, segment
from reservoir_connectors.converters.columns import pick
from reservoir_connectors.elasticsearch.sink_settings import SinkSettings

_LONGEST_WAIT = 5.0
# These come with status 400 too, but no document is at fault.
_OF_THE_INDEX = (
    "index_closed",
    "invalid_index_name",
    "validation_exception",
    "op_type",
    "no write index",
    "pipeline with id",
)


def send(
    client: Client, index: str, ids: pa.Array, items: pa.Array, settings: SinkSettings
) -> dict[int, str]:
    """Returns why the server refused some items, by their index. Those of one id take effect in order."""
    bulk = _Bulk(client, index, ids, items, settings)
    requests = list(_requests(np.asarray(pc.binary_length(items)), settings))
    if len(requests) == 1 or settings.write_method == "upsert" or settings.external_version_header:
        list(map(bulk.deliver, requests))
    else:  # our versions never tie, so the order of arrival does not matter
        with ThreadPoolExecutor(settings.max_in_flight_requests) as pool:
            list(pool.map(bulk.deliver, requests))
    return bulk.refused


def _requests(sizes: Indices, settings: SinkSettings) -> Iterator[Indices]:
    ends, start = np.cumsum(sizes), 0
    room = settings.bulk_size_bytes if settings.bulk_size_bytes > 0 else ends[-1]
    while start < len(sizes):
        fitting = int(np.searchsorted(ends, ends[start] - sizes[start] + room, "right"))
        stop = min(max(fitting, start + 1), start + settings.batch_size)
        yield np.arange(start, stop)
        start = stop


class _Bulk:
    def __init__(
        self, client: Client, index: str, ids: pa.Array, items: pa.Array, settings: SinkSettings
    ) -> None:
        self._client, self._index, self._ids, self._items, self._settings = (
            client,
            index,
            ids,
            items,
            settings,
        )
        self.refused: dict[int, str] = {}

    def deliver(self, pending: Indices) -> None:
        for attempt in range(self._settings.max_retries + 1):
            if attempt:
                time.sleep(
                    min(self._settings.retry_backoff_ms / 1000 * 2 ** min(attempt - 1, 16), _LONGEST_WAIT)
                )
            try:
                busy = self._attempt(pending)
            except Refused as error:
                return self._divide(pending, error)
            if not busy:
                return None
            pending = self._again(pending, busy)
        raise Unavailable(f"The index {self._index} is not taking documents: {next(iter(busy.values()))}.")

    def _attempt(self, pending: Indices) -> dict[int, str]:
        """Returns why some items must be tried again."""
        data, offsets = spans_of(pick(self._items, pending))
        path, wanted = f"/{segment(self._index)}/_bulk", "errors,items.*.status,items.*.error"
        reply = self._client.call("POST", path, data[offsets[0] : offsets[-1]].tobytes(), filter_path=wanted)
        if len(reply.get("items", ())) != len(pending):
            raise ReservoirError(f"The answer to POST {path} is not a search server's. Check the address.")
        busy: dict[int, str] = {}
        for number, item in zip(pending.tolist(), reply["items"], strict=True) if reply["errors"] else ():
            ((verb, outcome),) = item.items()
            if "error" in outcome:
                self._judge(number, verb, outcome, busy)
        return busy

    def _judge(self, number: int, verb: str, outcome: Any, busy: dict[int, str]) -> None:
        status, reason = outcome["status"], reason_of(outcome["error"])
        if may_pass(status) or (status, verb) == (409, "update"):
            busy[number] = reason
        elif status == 400 and ("parsing" in reason or not any(sign in reason for sign in _OF_THE_INDEX)):
            self.refused[number] = f"The index {self._index} refused the document: {reason}."
        elif status != 409:  # which means that this record, or a newer one, is there already
            raise ReservoirError(f"The index {self._index} takes no documents: {reason}. Nothing is lost.")

    def _again(self, pending: Indices, busy: dict[int, str]) -> Indices:
        """The busy items, and all after them with the same id, which must not be overtaken."""
        waiting, again = set(), []
        for number, name in zip(pending.tolist(), self._ids.take(pending).to_pylist(), strict=True):
            if number in busy or (name in waiting and number not in self.refused):
                waiting.add(name)
                again.append(number)
        return np.array(again)

    def _divide(self, pending: Indices, error: Refused) -> None:
        """One item that is too large, or that cannot be parsed, fails its whole request."""
        if error.status != 413 and not (error.status == 400 and "pars" in str(error)):
            raise error
        if len(pending) == 1:
            self.refused[int(pending[0])] = str(error)
            return
        for half in np.array_split(pending, 2):
            self.deliver(half)
