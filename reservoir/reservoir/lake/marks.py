"""Reading marks from a table's Delta log. deltalake replays the whole log for each one that it is asked for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from reservoir.lake.storage import Folder

LOG = "_delta_log"


def commit_path(version: int) -> str:
    return f"{LOG}/{version:020}.json"


def checkpoint_path(version: int) -> str:
    return f"{LOG}/{version:020}.checkpoint.parquet"


class _Transaction(msgspec.Struct, rename="camel"):
    app_id: str
    version: int


class _Action(msgspec.Struct):
    txn: _Transaction | None = None


_actions_in = msgspec.json.Decoder(_Action).decode_lines


class Marks(NamedTuple):
    """Those of one version, as far as its log has been read, newest commit first."""

    found: Mapping[str, int]
    unread: int  # the newest version that has not been read; -1 once all marks are found

    def reaching(self, folder: Folder, key: str | None) -> "Marks":
        """Read on until the key is found, or else until all are. Raises FileNotFoundError at a gap in the log."""
        found, version = self
        while version >= 0 and key not in found:
            files = folder.filesystem
            if files.get_file_info(checkpoint_path(version)).is_file:
                found, version = {**_in_checkpoint(files, version), **found}, -1
            else:
                found, version = {**_in_commit(files, version), **found}, version - 1
        return Marks(found, version)


def marks_at(folder: Folder, version: int) -> dict[str, int]:
    """In one pass, back to the last checkpoint. The log is not listed, so its length costs nothing."""
    with folder.errors("read the log"):
        return dict(Marks({}, version).reaching(folder, None).found)


def _in_commit(files: Any, version: int) -> dict[str, int]:
    with files.open_input_file(commit_path(version)) as source:
        return {one.txn.app_id: one.txn.version for one in _actions_in(source.read()) if one.txn}


def _in_checkpoint(files: Any, version: int) -> dict[str, int]:
    import pyarrow.parquet as pq

    with files.open_input_file(checkpoint_path(version)) as source:
        actions = pq.ParquetFile(source, pre_buffer=False).read(["txn"], use_threads=False)
    return {one["appId"]: one["version"] for one in actions["txn"].drop_null().to_pylist()}
