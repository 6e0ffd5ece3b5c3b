"""Cheap signs that a table or a file has changed."""

import hashlib
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from reservoir.naming import REJECTS, is_table_name
from reservoir.project import Project

_TICK_NS = 20_000_000  # a file system dates all changes within one tick of its clock alike


def digest(value: object) -> str:
    return hashlib.blake2b(msgspec.msgpack.encode(value), digest_size=12).hexdigest()


def file_stamps(paths: Iterable[str | Path]) -> dict[str, str]:
    """By path, for those that exist. Any change after the call returns gives another stamp."""
    stamps, newest = {}, 0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (thrice as fast, and it runs for each table)
        except OSError:
            continue
        stamps[str(path)] = f"{status.st_ino} {status.st_ctime_ns} {status.st_size}"
        newest = max(newest, status.st_ctime_ns)
    if abs(time.time_ns() - newest) < _TICK_NS:
        time.sleep(_TICK_NS / 1e9)
    return stamps


def is_remote(project: Project) -> bool:
    return "://" in project.lake_uri()


def table_stamps(project: Project) -> dict[str, str]:
    """By table. A stamp changes with each commit."""
    if is_remote(project):
        names = project.lake.names()
        with ThreadPoolExecutor(16) as threads:
            return dict(
                zip(names, threads.map(lambda name: _remote_stamp(project, name), names), strict=True)
            )
    logs = table_logs(project)
    return {logs[log]: stamp for log, stamp in file_stamps(logs).items()}


def table_logs(project: Project) -> dict[str, str]:
    """The folders that hold the commits of a local lake, each with its table."""
    lake = project.lake_uri()
    folders = os.listdir(lake) if Path(lake).is_dir() else []  # noqa: PTH208
    logs = {f"{lake}/{name}/_delta_log": name for name in folders if is_table_name(name)}
    return {log: name for log, name in logs.items() if not name.endswith(REJECTS) and os.access(log, os.F_OK)}


def _remote_stamp(project: Project, name: str) -> str:
    files = project.lake.folder.list(f"{name}/_delta_log")
    return digest(sorted((file.path, file.mtime_ns) for file in files))
