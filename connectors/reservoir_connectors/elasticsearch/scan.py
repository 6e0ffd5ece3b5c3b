"""Reads what was written to an index, shard by shard, in the order of the shard's sequence numbers.

Every write takes the next number, so no two tie. Writes finish out of order and become visible later still,
so a scan stops at the *global checkpoint*, up to which all have finished, and refreshes the index first.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from reservoir.errors import ReservoirError, Unavailable
from reservoir.search_cluster.client import Client, Refused, segment
from reservoir_connectors.elasticsearch.source_settings import SourceSettings, listed

_KEEP = "5m"
_LARGEST_PAGE = 10_000  # the server's default limit
_FIRST_PAGE = 100
_PAGE_BYTES = 16 * 2**20
_STATS = ",".join(f"indices.*.shards.*.{part}" for part in ("routing.primary", "seq_no", "commit.user_data"))


@dataclass(frozen=True)
class Index:
    name: str
    history: str  # changes when the numbers start afresh: it was created again, or restored
    checkpoints: dict[str, int]  # by shard
    only: Any = None  # the filter of the alias that it was found by


class _Hits(msgspec.Struct):
    hits: list[msgspec.Raw] = []


class _Page(msgspec.Struct):
    pit_id: str
    timed_out: bool
    hits: _Hits = msgspec.field(default_factory=_Hits)


class _Sorted(msgspec.Struct):
    sort: list[int]


def find_indices(client: Client, pattern: str) -> list[Index]:
    """The open indices that a name, an alias, a data stream or a pattern stands for."""
    stats = client.call("GET", f"/{segment(pattern)}/_stats/docs", level="shards", filter_path=_STATS)
    indices = [_index(name, one["shards"]) for name, one in sorted(stats.get("indices", {}).items())]
    counts = client.call(
        "GET", f"/{segment(pattern)}/_settings/index.number_of_shards", expand_wildcards="open"
    )
    for name, one in counts.items():
        found = next((len(index.checkpoints) for index in indices if index.name == name), 0)
        if found < int(one["settings"]["index"]["number_of_shards"]):
            raise Unavailable(
                f"Some shards of the index {name} are not available. Check the cluster's health."
            )
    if "*" in pattern or all(index.name == pattern or index.name.startswith(".ds-") for index in indices):
        return indices
    aliases = client.call("GET", f"/_alias/{segment(pattern)}")
    return [
        replace(index, only=aliases[index.name]["aliases"][pattern].get("filter"))
        for index in indices
        if index.name in aliases
    ]


def _index(name: str, shards: Any) -> Index:
    primaries = {
        shard: copy
        for shard, copies in sorted(shards.items())
        for copy in copies
        if copy["routing"]["primary"] and "seq_no" in copy and "commit" in copy
    }
    histories = " ".join(copy["commit"]["user_data"]["history_uuid"] for copy in primaries.values())
    checkpoints = {shard: copy["seq_no"]["global_checkpoint"] for shard, copy in primaries.items()}
    return Index(name, hashlib.sha256(histories.encode()).hexdigest()[:16], checkpoints)


class Scan:
    """Making one refreshes the index, so that all up to its checkpoints is visible."""

    def __init__(self, client: Client, index: Index, settings: SourceSettings) -> None:
        self._client, self._index, self._path = client, index, f"/{segment(index.name)}"
        self._most = min(settings.batch_max_rows, _LARGEST_PAGE)
        self._size = min(self._most, _FIRST_PAGE)
        self._fields = {
            "includes": listed(settings.filters_whitelist),
            "excludes": listed(settings.filters_blacklist),
        }
        self._is_opensearch = False
        if client.call("POST", f"{self._path}/_refresh")["_shards"]["failed"]:
            raise Unavailable(f"Some shards of the index {index.name} could not be refreshed.")

    def pages(
        self, shard: str, after: int, filters: Sequence[Any] = ()
    ) -> Iterator[tuple[list[msgspec.Raw], int]]:
        """The hits past a sequence number, each page with the number to go on after. The last may be empty."""
        filters = [*filters, *filter(None, [self._index.only])]
        end, point = self._index.checkpoints[shard], self._open(shard)
        try:
            query = {"bool": {"filter": [{"range": {"_seq_no": {"gt": after, "lte": end}}}, *filters]}}
            while after < end:
                try:
                    page = self._search(point, query, after)
                except Refused as error:
                    if error.status != 404:
                        raise
                    page = self._search(point := self._open(shard), query, after)  # it had expired
                hits, point = page.hits.hits, page.pit_id
                after = (
                    msgspec.json.decode(hits[-1], type=_Sorted).sort[0] if len(hits) == self._size else end
                )
                if hits:
                    self._size = max(min(_PAGE_BYTES * len(hits) // sum(map(len, hits)), self._most), 1)
                yield hits, after
        finally:
            self._close(point)

    def _search(self, point: str, query: Any, after: int) -> _Page:
        body = {
            "pit": {"id": point, "keep_alive": _KEEP},
            "query": query,
            "_source": self._fields,
            "size": self._size,
            "sort": ["_seq_no"],
            "search_after": [after],
            "track_total_hits": False,
        }
        wanted = "pit_id,timed_out,hits.hits._id,hits.hits._source,hits.hits.sort"
        page: _Page = self._client.call(
            "POST", "/_search", body, into=_Page, allow_partial_search_results="false", filter_path=wanted
        )
        if page.timed_out:
            raise Unavailable(f"A search of the index {self._index.name} timed out on the server.")
        return page

    def _open(self, shard: str) -> str:
        """The one request that the two servers spell differently."""
        query = {"keep_alive": _KEEP, "preference": f"_shards:{shard}"}
        if not self._is_opensearch:
            try:
                return str(self._client.call("POST", f"{self._path}/_pit", **query)["id"])
            except Refused as error:
                if error.status not in (400, 405):
                    raise
                self._is_opensearch = True
        return str(self._client.call("POST", f"{self._path}/_search/point_in_time", **query)["pit_id"])

    def _close(self, point: str) -> None:
        with suppress(ReservoirError):  # it expires by itself
            if self._is_opensearch:
                self._client.call("DELETE", "/_search/point_in_time", {"pit_id": [point]})
            else:
                self._client.call("DELETE", "/_pit", {"id": point})
