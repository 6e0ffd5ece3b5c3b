"""The files of a table's Delta log, for what deltalake does not tell: their ages, and the tombstones."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import pyarrow.parquet as pq

from reservoir.lake.marks import LOG, checkpoint_path, commit_path, marks_at
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder

_VERSIONED = re.compile(r"(\d{20})\.(json|crc|checkpoint\.parquet)")
# What a lost race or a crash leaves on HDFS, and on a local disk.
_LEFTOVER = re.compile(r"\..+\.tmp(\.\w+)?|.+#\d+")


__all__ = ["LOG", "DeltaLog", "all_marks", "commit_path", "has_commit", "written_at"]


def has_commit(folder: Folder, version: int) -> bool:
    with folder.errors("read the log"):
        return bool(folder.filesystem.get_file_info(commit_path(version)).is_file)


def all_marks(head: Snapshot) -> dict[str, int]:
    return marks_at(head.folder, head.version)


def written_at(entry: Any) -> float:
    """Seconds from 1970, of a pyarrow FileInfo."""
    return float(entry.mtime_ns / 1e9)


class DeltaLog:
    """One listing of the log."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._entries = [entry for entry in folder.list(LOG) if entry.is_file]
        self.commits: dict[int, float] = {}  # when each was written, by version
        self.checkpoints: list[int] = []
        for entry in self._entries:
            if match := _VERSIONED.fullmatch(entry.base_name):
                if match[2] == "json":
                    self.commits[int(match[1])] = written_at(entry)
                elif match[2] != "crc":
                    self.checkpoints.append(int(match[1]))

    @property
    def oldest_version(self) -> int:
        """The oldest that can still be opened."""
        return 0 if 0 in self.commits else min(self.checkpoints, default=0)

    def version_at(self, time: float) -> int | None:
        """The version that was the newest at that time; None if the log does not reach back so far."""
        later = min((version for version, made in self.commits.items() if made > time), default=None)
        version = max(self.commits, default=-1) if later is None else later - 1
        return version if version >= self.oldest_version else None

    def needless(self, horizon: float) -> list[str]:
        """The files that no version since `horizon` needs, oldest first."""
        version = self.version_at(horizon) or 0
        base = max((number for number in self.checkpoints if number <= version), default=0)
        found = (_VERSIONED.fullmatch(entry.base_name) for entry in self._entries)
        return sorted(f"{LOG}/{match[0]}" for match in found if match and int(match[1]) < base)

    def leftovers(self, horizon: float) -> list[str]:
        old = (entry.base_name for entry in self._entries if written_at(entry) < horizon)
        return [f"{LOG}/{name}" for name in old if _LEFTOVER.fullmatch(name)]

    def removals(self) -> dict[str, float]:
        """When each file was last removed from the table, by base name, as far back as Delta keeps that."""
        removed: dict[str, float] = {}
        with self._folder.errors("read the log"):
            for action in self._remove_actions():
                # One without a time is kept until Delta forgets it.
                time = (action.get("deletionTimestamp") or float("inf")) / 1000
                removed[PurePosixPath(action["path"]).name] = time
        return removed

    def _remove_actions(self) -> Iterator[dict[str, Any]]:
        files = self._folder.filesystem
        base = max(self.checkpoints, default=-1)
        if base >= 0:
            with files.open_input_file(checkpoint_path(base)) as source:
                actions = pq.ParquetFile(source).read(["remove.path", "remove.deletionTimestamp"])
            yield from actions["remove"].drop_null().to_pylist()
        for version in range(base + 1, max(self.commits, default=-1) + 1):
            with files.open_input_file(commit_path(version)) as source:
                lines = source.read().splitlines()
            yield from (action["remove"] for action in map(json.loads, lines) if "remove" in action)
