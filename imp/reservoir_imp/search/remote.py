"""The index on Elasticsearch or OpenSearch. It needs no analyser, script or plug-in of theirs."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from reservoir.errors import ReservoirError, Unavailable
from reservoir.search_cluster.client import Client, Refused, may_pass, reason_of, segment
from reservoir.search_cluster.server import Server, Tls, check_urls
from reservoir_imp.search.index import (
    FACETS,
    Damaged,
    Found,
    Match,
    Progress,
    Record,
    Tags,
    facets_of,
    terms_aggregations,
)

TIMEOUT_SECONDS = 60
BULK_BYTES = 5 * 2**20
_MARK = "reservoir"  # the key in `_meta` that shows an index to be ours, and holds its progress
_SETTINGS = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}  # one shard: one set of statistics
_LAYOUT = {
    "mappings": {
        "_meta": {_MARK: ""},
        "_source": {"includes": ["stored"]},
        "dynamic": False,
        "properties": {
            "text": {"type": "text", "analyzer": "whitespace"},
            "spellings": {"type": "text", "analyzer": "whitespace", "index_options": "docs", "norms": False},
            "tags": {"type": "keyword", "doc_values": False},
            "time": {"type": "long"},
            **{facet: {"type": "keyword", "index": False} for facet in FACETS},
        },
    },
}


class RemoteIndex:
    def __init__(self, url: str, name: str) -> None:
        check_urls("search.url", (url,))
        self._client = Client(Server((url,), "", "", "", Tls(), TIMEOUT_SECONDS), Path())
        self._name, self._path = name, f"/{segment(name)}"

    def progress(self) -> Progress | None:
        try:
            return msgspec.json.decode(self._mark() or "", type=Progress)
        except msgspec.DecodeError:
            return None

    def clear(self) -> None:
        if self._mark() is not None:
            self._client.call("DELETE", self._path)
        # Since 3.0, OpenSearch's BM25 lacks the factor k1 + 1 that all others have, except under this name.
        scaled = {**_SETTINGS, "similarity": {"default": {"type": "LegacyBM25"}}}
        try:
            self._client.call("PUT", self._path, {"settings": scaled, **_LAYOUT})
        except Refused:
            self._client.call("PUT", self._path, {"settings": _SETTINGS, **_LAYOUT})

    def write(self, changes: Iterable[tuple[str, Record | None]], progress: Progress) -> None:
        bulk = bytearray()
        for id, record in changes:
            bulk += _bulk_lines(id, record)
            if len(bulk) >= BULK_BYTES:
                self._send(bulk)
        self._send(bulk)
        self._call("POST", "/_refresh")
        self._call("PUT", "/_mapping", {"_meta": {_MARK: msgspec.json.encode(progress).decode()}})

    def frequencies(self, terms: Sequence[str], required: Sequence[Tags]) -> tuple[int, list[int]]:
        filters = [{"match_all": {}}, *({"term": {"text": term}} for term in terms)]
        body = {"size": 0, "query": _query(Match(required)), "aggs": {"n": {"filters": {"filters": filters}}}}
        total, *counts = (one["doc_count"] for one in self._search(body)["aggregations"]["n"]["buckets"])
        return total, counts

    def find(self, match: Match, limit: int, facets: Sequence[str]) -> Found:
        body = {"size": limit, "query": _query(match), "aggs": terms_aggregations(facets)}
        reply = self._search(body if match.scores else {**body, "sort": [{"time": "desc"}]})
        best = [(hit["_score"] or 0.0, hit["_source"]["stored"]) for hit in reply["hits"]["hits"]]
        return Found(best, facets_of(reply.get("aggregations", {})))

    def _mark(self) -> str | None:
        """None if there is no index."""
        try:
            [found] = self._call("GET", "/_mapping").values()
        except Damaged:
            return None
        if (mark := found["mappings"].get("_meta", {}).get(_MARK)) is None:
            raise ReservoirError(
                f"The search server has an index `{self._name}` that Reservoir did not lay out. "
                "Delete that index, or set `search.url` to another server."
            )
        # The server makes an index by itself if ours is deleted during a write.
        return str(mark) if found["mappings"].get("dynamic") == "false" else ""

    def _search(self, body: dict[str, Any]) -> Any:
        body = {**body, "track_total_hits": False}
        return self._call("POST", "/_search", body, allow_partial_search_results="false")

    def _call(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        try:
            return self._client.call(method, self._path + path, body, **query)
        except Refused as error:
            if error.status == 404:
                raise Damaged(str(error)) from None
            raise

    def _send(self, bulk: bytearray) -> None:
        if not bulk:
            return
        reply = self._call("POST", "/_bulk", bytes(bulk), filter_path="items.*.error,items.*.status")
        bulk.clear()
        for item in reply["items"]:
            [outcome] = item.values()
            if "error" in outcome:
                kind = Unavailable if may_pass(outcome["status"]) else ReservoirError
                raise kind(
                    f"The search server refused an entry for `{self._name}`: {reason_of(outcome['error'])}. "
                    "Nothing is lost: the next update sends it again."
                )


def _bulk_lines(id: str, record: Record | None) -> bytes:
    if not record:
        return msgspec.json.encode({"delete": {"_id": id}}) + b"\n"
    fields = msgspec.structs.asdict(record)
    return msgspec.json.Encoder().encode_lines([{"index": {"_id": id}}, fields.pop("facets") | fields])


def _query(match: Match) -> dict[str, Any]:
    musts = [
        *({"terms": {"tags": list(tags)}} for tags in match.required),
        *map(_phrase, match.phrases),
    ]
    shoulds = [
        *({"term": {"text": {"value": term, "boost": by}}} for term, by in match.terms.items()),
        *({"prefix": {"spellings": {"value": start, "boost": by}}} for start, by in match.prefixes.items()),
        *({"terms": {"tags": list(tags), "boost": by}} for tags, by in match.bonuses),
        *({"constant_score": {"filter": _phrase(terms), "boost": by}} for terms, by in match.wordings),
    ]
    return {"bool": {"filter": musts, "should": shoulds, "minimum_should_match": int(bool(shoulds))}}


def _phrase(terms: Sequence[str]) -> dict[str, Any]:
    return {"match_phrase": {"text": " ".join(terms)}}
