"""The place where a lake's files lie: a local folder, HDFS or S3."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from reservoir.durable import sync_folder
from reservoir.errors import ReservoirError, Unavailable

# Without these, a dead or frozen server blocks a call for minutes.
_DEFAULTS = {
    "hdfs": {"dfs.client.failover.max.attempts": "2", "ipc.client.rpc-timeout.ms": "10000"},
    "s3": {"conditional_put": "etag", "max_retries": "3", "retry_timeout": "20s"},
}


class Folder:
    """A folder of the lake. A file written through it is durable once `sync` has returned."""

    def __init__(self, uri: str, options: Mapping[str, object]) -> None:
        scheme = urlsplit(uri).scheme if "://" in uri else ""
        if scheme and scheme not in _DEFAULTS:
            remedy = (
                "hdfs:// and the name node's RPC port" if "hdfs" in scheme else "a folder, hdfs:// or s3://"
            )
            raise ReservoirError(
                f"{scheme}:// cannot be a lake, since we cannot commit to it atomically. "
                f"Set `lake.uri` to {remedy}."
            )
        self.uri = uri
        self.scheme = scheme
        given = {
            key: str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in options.items()
        }
        self.options = {**_DEFAULTS.get(scheme, {}), **given}
        self._remote: Any = None

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.uri}/{name}", self.options)

    @property
    def local(self) -> bool:
        return not self.scheme

    @property
    def filesystem(self) -> Any:
        """A pyarrow file system whose paths are relative to this folder."""
        from pyarrow import fs

        if self.local:
            return fs.SubTreeFileSystem(self.uri, fs.LocalFileSystem())
        if self._remote is None:
            from deltalake.fs import DeltaStorageHandler

            self._remote = fs.PyFileSystem(DeltaStorageHandler(self.uri, self.options))
        return self._remote

    def list(self, inner: str = "", recursive: bool = False) -> list[Any]:
        """A pyarrow FileInfo for each entry; none if the folder does not exist."""
        from pyarrow import fs

        selector = fs.FileSelector(inner, allow_not_found=True, recursive=recursive)
        with self.errors("list files"):
            return list(self.filesystem.get_file_info(selector))

    @contextmanager
    def create(self, path: str) -> Iterator[pa.NativeFile]:
        if not self.local:
            with self.filesystem.open_output_stream(path) as remote:
                yield remote
            return
        file = Path(self.uri, path)
        file.parent.mkdir(exist_ok=True)
        try:
            with pa.OSFile(str(file), "w") as raw, pa.BufferedOutputStream(raw, 2**20) as sink:
                yield sink
                sink.flush()
                os.fsync(raw.fileno())
        except BaseException:
            file.unlink(missing_ok=True)  # on a full disk, each retry would leave another stump
            raise

    def sync(self, paths: Iterable[str]) -> None:
        if self.local:
            for folder in {Path(self.uri), *(Path(self.uri, path).parent for path in paths)}:
                sync_folder(folder)

    @contextmanager
    def errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (ReservoirError, MemoryError):
            raise
        except Exception as error:  # deltalake raises plain Exception for some failures of the store
            cause = " ".join(str(error).split())
            raise Unavailable(
                f"Could not {action} in {self.uri}: {cause}. Check the lake with `reservoir doctor`."
            ) from error
