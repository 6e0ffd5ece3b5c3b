"""The folder that one run writes, on local disk or wherever deltalake reaches."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from deltalake.fs import DeltaStorageHandler
from pyarrow import dataset, fs


class Lake:
    def __init__(self, parent: str, name: str) -> None:
        self.uri = f"{parent}/{name}"
        self._name = name
        if "://" in parent:
            self._files = fs.PyFileSystem(DeltaStorageHandler(parent))
        else:
            self._files = fs.SubTreeFileSystem(parent, fs.LocalFileSystem())

    def parquet_rows(self, table: str) -> Iterator[pa.RecordBatch]:
        """The rows of a folder of Parquet files with Hive's partitions. Hidden files are left out."""
        files = dataset.dataset(f"{self._name}/{table}", filesystem=self._files, partitioning="hive")
        yield from files.to_batches()

    def read(self, path: str) -> bytes:
        with self._files.open_input_file(f"{self._name}/{path}") as file:
            return bytes(file.read())

    def written_at(self, path: str) -> float:
        return float(self._files.get_file_info(f"{self._name}/{path}").mtime_ns / 1e9)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self._files.delete_dir(self._name)
