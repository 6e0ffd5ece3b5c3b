"""Gives `load` the indices at a URL such as `elasticsearch://host:9200/index` or `opensearch+https://...`."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.search_cluster.client import Client
from reservoir_connectors.elasticsearch.scan import Index, Scan, find_indices
from reservoir_connectors.elasticsearch.source_settings import KEYS, SourceSettings
from reservoir_connectors.providers import resolve

_SCHEME = re.compile(r"(elasticsearch|opensearch)(?:\+(https?))?://")
_REST = re.compile(r"(?:([^:]*)(?::(.*))?@)?(\[[^]]+\]|[^:/@]+)(?::([0-9]+))?/([^/?]+)/?", re.DOTALL)
_FOR_TABLES = {"fieldname_converter": "nop", "dates.as.timestamps": "true"}


@dataclass(frozen=True)
class IndexInput:
    kind = "index"

    name: str  # holds no user and no password
    index: Index
    client: Client
    settings: SourceSettings

    def digest(self) -> str:
        """Changes with every write, up to the moment at which the index was found."""
        return hashlib.sha256(
            f"{self.index.history} {sorted(self.index.checkpoints.items())} {self.index.only}".encode()
        ).hexdigest()

    def batches(self, known: pa.Schema) -> Iterator[pa.RecordBatch]:
        from reservoir_connectors.elasticsearch.hits import HitReader

        scan = Scan(self.client, self.index, self.settings)
        reader = HitReader(self.client, self.index.name, self.settings)
        for shard in sorted(self.index.checkpoints):
            for hits, _ in scan.pages(shard, -1):
                groups, rejects = reader.read(hits)
                if rejects:
                    raise ReservoirError(
                        f"A document of {self.name} cannot be stored: {rejects[0].reason.rstrip('.')}. "
                        "Name the field in the option `filters.json_cast` to keep it as text."
                    )
                yield from (rows for _, rows in groups)


def find_inputs(source: str, options: Mapping[str, str]) -> Sequence[IndexInput] | None:
    if not (scheme := _SCHEME.match(source)):
        return None
    if not (parts := _REST.fullmatch(source, scheme.end())):
        raise ReservoirError(f"Name an index as {scheme[0]}HOST:PORT/INDEX.")
    names = ("es.user", "es.password", "es.host", "es.port", "index.names")
    given = {name: unquote(part) for name, part in zip(names, parts.groups(), strict=True) if part}
    settings = KEYS.parse(
        {**_FOR_TABLES, "es.scheme": scheme[2] or "http", **given, **resolve(options, Path())[0]}
    )
    client = Client(settings.server, Path())
    indices = {index.name: index for name in settings.index_names for index in find_indices(client, name)}
    where = f"{scheme[1]}://{settings.es_host}:{settings.es_port}"
    if not indices:
        raise ReservoirError(f"No index at {where} matches {given['index.names']}.")
    return [IndexInput(f"{where}/{name}", index, client, settings) for name, index in indices.items()]
