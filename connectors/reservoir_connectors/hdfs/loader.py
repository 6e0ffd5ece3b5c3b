"""Gives `load` the data files at an `hdfs://` or `webhdfs://` URL."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.folder_columns import spelled
from reservoir_connectors.hdfs.source_settings import KEYS, SourceSettings

if TYPE_CHECKING:
    from reservoir_connectors.hdfs.client import Client
    from reservoir_connectors.hdfs.tree import DataFile, Tree

SCHEMES = ("hdfs", "webhdfs", "swebhdfs")


@dataclass(frozen=True)
class HdfsInput:
    name: str
    file: "DataFile"
    tree: "Tree"
    client: "Client"

    def digest(self) -> str:
        """By HDFS's own checksum. Equal files of a sink hold different records, so their names count too."""
        if (checksum := self.client.checksum(self.file.entry.path)) is None:
            raise ReservoirError(f"{self.name} is still being written. Load it once it is closed.")
        place = self.file.entry.name.encode() if self.file.written else spelled(self.file.pairs)
        return hashlib.sha256(checksum.encode() + place).hexdigest()

    def batches(self, known: pa.Schema) -> Iterator[pa.RecordBatch]:
        with self.tree.copy_of(self.file) as copy:
            yield from self.tree.rows(self.file, copy, known)


def connected(source: str, options: Mapping[str, str]) -> tuple["Client", SourceSettings, str]:
    """A client for a URL, its settings, and the URL's path."""
    from reservoir_connectors.hdfs.client import Client

    scheme, _, rest = source.partition("://")
    host, _, path = rest.partition("/")
    settings = KEYS.parse({**options, "store.url": f"{scheme}://{host}"})
    return Client(settings, Path()), settings, settings.path(path)


def find_inputs(source: str, options: Mapping[str, str]) -> Sequence[HdfsInput] | None:
    if source.partition("://")[0] not in SCHEMES:
        return None
    from reservoir_connectors.hdfs.tree import Tree

    client, settings, path = connected(source, options)
    tree = Tree(client, settings, path)
    if not (files := tree.list()):
        raise ReservoirError(
            f"{source} holds no data file. If its files have no usual suffix, set `file.format`."
        )
    return [HdfsInput(settings.url + file.entry.path, file, tree, client) for file in files]
