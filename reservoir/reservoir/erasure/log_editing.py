"""Takes the values of erased rows out of the statistics in a Delta log.

No log file is deleted: a stalled writer would take its number for free, and its commit would be lost.
"""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.lake.marks import checkpoint_path, commit_path
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder
from reservoir.upkeep.delta_log import DeltaLog

_AT_ONCE = 16
Action = dict[str, Any]
Edit = Callable[[Action], Action]  # the fields that change in a file's `add` action


def logged_paths(head: Snapshot) -> set[str]:
    """The files of this version, and of all earlier ones that can still be opened."""
    folder, log = head.folder, DeltaLog(head.folder)
    versions = [number for number in log.commits if number <= head.version]
    with folder.errors("read the log"), ThreadPoolExecutor(_AT_ONCE) as threads:
        paths = set[str]().union(*threads.map(partial(_paths_added, folder), versions))
        if log.oldest_version:
            paths.update(add["path"] for add in _added(_checkpoint(folder, log.oldest_version)) if add)
    return paths


def edit_log(head: Snapshot, edit: Edit) -> None:
    """Apply `edit` to every commit and checkpoint before this version. It is harmless to repeat."""
    folder, log = head.folder, DeltaLog(head.folder)
    with folder.errors("edit the log"):
        for path in log.leftovers(log.commits[head.version]):
            with suppress(FileNotFoundError):
                folder.filesystem.delete_file(path)
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            earlier = (number for number in log.commits if number < head.version)
            list(threads.map(lambda version: _edit_commit(folder, version, edit), earlier))
        for version in (number for number in log.checkpoints if number < head.version):
            _edit_checkpoint(folder, version, edit)


@contextmanager
def replacing(folder: Folder, path: str) -> Iterator[pa.NativeFile]:
    """Readers see the old content or the new. A local file keeps its time, by which upkeep ages the log."""
    draft = f"{path.partition('/')[0]}/.{uuid.uuid4().hex}.tmp"
    with folder.create(draft) as sink:
        yield sink
    if folder.local:
        was = Path(folder.uri, path).stat()
        os.utime(Path(folder.uri, draft), ns=(was.st_atime_ns, was.st_mtime_ns))
    folder.filesystem.move(draft, path)
    folder.sync([path])


def _paths_added(folder: Folder, version: int) -> list[str]:
    actions = map(json.loads, _content(folder, commit_path(version)).splitlines())
    return [action["add"]["path"] for action in actions if "add" in action]


def _edit_commit(folder: Folder, version: int, edit: Edit) -> None:
    lines = _content(folder, commit_path(version)).splitlines()
    edited = [_edited_line(line, edit) for line in lines]
    if edited != lines:
        with replacing(folder, commit_path(version)) as sink:
            sink.write(b"\n".join(edited))


def _edited_line(line: bytes, edit: Edit) -> bytes:
    action = json.loads(line)
    if "add" in action and (changes := edit(action["add"])):
        return json.dumps({"add": action["add"] | changes}).encode()
    if action.get("remove", {}).get("stats"):
        return json.dumps({"remove": action["remove"] | {"stats": None}}).encode()
    return line


def _edit_checkpoint(folder: Folder, version: int, edit: Edit) -> None:
    actions = _checkpoint(folder, version)
    added = _added(actions)
    edited = [
        add and add | changes | {"stats_parsed": None} if add and (changes := edit(add)) else add
        for add in added
    ]
    if edited != added:
        place = actions.schema.get_field_index("add")
        field = actions.schema.field(place)
        with replacing(folder, checkpoint_path(version)) as sink:
            pq.write_table(actions.set_column(place, field, pa.array(edited, field.type)), sink)


def _checkpoint(folder: Folder, version: int) -> pa.Table:
    content = _content(folder, checkpoint_path(version))
    return pq.ParquetFile(pa.BufferReader(content)).read() if content else pa.table({"add": []})


def _added(checkpoint: pa.Table) -> list[Action | None]:
    return list(checkpoint["add"].to_pylist())


def _content(folder: Folder, path: str) -> bytes:
    """Nothing, if upkeep has deleted the file meanwhile."""
    with suppress(FileNotFoundError), folder.filesystem.open_input_file(path) as source:
        return bytes(source.read())
    return b""
