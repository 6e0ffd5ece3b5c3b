"""SQL that reads a snapshot's files and its tail, under the stored columns."""

import glob
import json
import os
import re
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.lake.columns import Columns
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder
from reservoir.project import Project
from reservoir.query.showing import SYSTEM_TYPES, stored_sql_type
from reservoir.query.sql import listed, name, text

REMOTE_FILES = "lake://tables/"
_IN_USE = 3600  # a cached file that a query took this lately is not evicted
_REGISTERING = threading.Lock()
_SCHEMA = "MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"
_CHUNK = 8 * 2**20
_OUR_PATH = re.compile(r"_period=[\w-]+/\w[\w.-]*")  # another writer's path might lead out of the cache


def stored_types(columns: Columns) -> dict[str, str]:
    return {**{column.name: stored_sql_type(column.type) for column in columns}, **SYSTEM_TYPES}


def no_rows(columns: Columns) -> str:
    nulls = listed(f"NULL::{kind} AS {name(column)}" for column, kind in stored_types(columns).items())
    return f"SELECT {nulls}, NULL::VARCHAR AS _period WHERE false"


def batch_rows(database: duckdb.DuckDBPyConnection, batches: Sequence[pa.RecordBatch]) -> str:
    rows = pa.Table.from_batches(batches)
    label = f"arrow {id(rows)}"
    database.register(label, rows)
    return f"SELECT * FROM {name(label)}"


def file_rows(
    project: Project,
    database: duckdb.DuckDBPyConnection,
    head: Snapshot,
    files: pa.Table,
    named: bool = False,
) -> str:
    """Only the files that the log names: a crash leaves others lying beside them."""
    folder = Path(head.folder.uri) if head.folder.local else _cached(project, head, files)
    root = glob.escape(str(folder)) if folder else in_place(project, database, head.folder.uri)
    return parquet_rows(root, files["path"].to_pylist(), head.facts.columns, bool(head.facts.job), named)


def parquet_rows(
    root: str, paths: Sequence[str], columns: Columns, numbered: bool, named: bool = False
) -> str:
    """With `numbered`, a row without `_offset` takes its number in its file. `named` adds `"file path"`."""
    kinds = stored_types(columns)
    fields = {column: {"name": column, "type": kind, "default_value": None} for column, kind in kinds.items()}
    # One string parses much faster than a list of thousands.
    schema = f"CAST({text(json.dumps(fields))}::JSON AS {_SCHEMA})"
    names = f"string_split({text(chr(1).join(f'{root}/{path}' for path in paths))}, chr(1))"
    hidden = ['"file path"'] * (not named) + ["file_row_number"] * numbered
    star = f"* EXCLUDE ({listed(hidden)})" if hidden else "*"
    star += " REPLACE (coalesce(_offset, file_row_number) AS _offset)" if numbered else ""
    return (
        f"SELECT {star}, split_part(split_part(\"file path\", '/', -2), '=', 2) AS _period "
        f"FROM read_parquet({names}, schema = {schema}, hive_partitioning = false, filename = 'file path'"
        f"{', file_row_number = true' * numbered})"
    )


def in_place(project: Project, database: duckdb.DuckDBPyConnection, uri: str) -> str:
    """The path by which `database` reads a folder of a remote lake."""
    from reservoir.query.remote_files import LakeFiles

    with _REGISTERING:  # threads may share a database
        if not database.filesystem_is_registered(LakeFiles.protocol):
            database.register_filesystem(LakeFiles(project.lake))
    return REMOTE_FILES + uri.removeprefix(f"{project.lake.folder.uri}/")


def cache_folder(project: Project) -> Path:
    return project.state.folder("cache")


def _cached(project: Project, head: Snapshot, files: pa.Table) -> Path | None:
    """Copy remote files, which never change, to where DuckDB reads fastest. None if they do not fit."""
    folder = cache_folder(project) / head.table_id
    missing = {}
    for path, size in zip(files["path"].to_pylist(), files["size_bytes"].to_pylist(), strict=True):
        try:
            os.utime(folder / path)
        except FileNotFoundError:
            missing[path] = size
    if not missing:
        return folder
    if not all(map(_OUR_PATH.fullmatch, missing)) or not _make_room(project, sum(missing.values())):
        return None
    with head.folder.errors("copy a file to the cache"), ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda path: fetch(head.folder, path, missing[path], folder / path), missing))
    return folder


def fetch(source: Folder, path: str, size: int, copy: Path) -> None:
    """The copy appears whole or not at all."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    draft = copy.with_name(f".{uuid.uuid4().hex}")
    try:
        with source.filesystem.open_input_file(path) as remote, draft.open("wb") as sink:
            if remote.size() != size:
                raise ReservoirError(
                    f"{source.uri}/{path} has {remote.size():,} bytes, but {size:,} were committed. "
                    "Restore it from a backup."
                )
            while sink.tell() < size:
                sink.write(remote.read(_CHUNK))
            sink.flush()
            os.fsync(sink.fileno())
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)


def _make_room(project: Project, needed: int) -> bool:
    room = project.settings.query.cache - needed
    if room < 0:
        return False
    cached = []
    for file in cache_folder(project).glob("*/*/*"):
        try:
            cached.append((file.stat(), file))
        except FileNotFoundError:
            continue  # another query evicted it
    room -= sum(status.st_size for status, _ in cached)
    for status, file in sorted(cached, key=lambda entry: entry[0].st_mtime):
        if room >= 0 or status.st_mtime > time.time() - _IN_USE:
            break
        file.unlink(missing_ok=True)
        room += status.st_size
    return room >= 0
