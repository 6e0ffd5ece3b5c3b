"""Follows a topic's table on a local disk through commits that only add or compact rows, without opening it."""

from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from reservoir_imp.catalogue.model import Found

_MOST_COMMITS = 200  # beyond these, opening the table is quicker


class _File(msgspec.Struct, rename="camel"):
    data_change: bool = True
    stats: str | None = None


class _Action(msgspec.Struct, rename="camel"):
    add: _File | None = None
    remove: _File | None = None
    meta_data: object = None
    protocol: object = None


class _Statistics(msgspec.Struct, rename="camel"):
    num_records: int


def commit_stamp(table: str, version: int) -> str:
    """Tells a commit from that of the same number in a table that was made anew. Empty if there is no such file."""
    try:
        status = _commit(table, version).stat()
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_mtime_ns} {status.st_size}"


def with_appended(table: str, known: Found) -> Found | None:
    """None if anything else may have happened since. `table` is its folder."""
    if not (known.listed and known.listed.topic and known.rows is not None and not known.problem):
        return None
    rows, updated = known.rows, known.listed.updated
    try:
        for version in count(known.version):
            if not (commit := _commit(table, version + 1)).exists():
                break
            added = _rows_added(commit)
            if added is None or version > known.version + _MOST_COMMITS:
                return None
            if added:
                rows, updated = rows + added, datetime.fromtimestamp(commit.stat().st_mtime_ns / 1e9, UTC)
    except (OSError, msgspec.DecodeError):
        return None
    stamp = commit_stamp(table, version)
    if not known.commit or commit_stamp(table, known.version) != known.commit:
        return None
    return replace(
        known, listed=replace(known.listed, updated=updated), version=version, rows=rows, commit=stamp
    )


def _commit(table: str, version: int) -> Path:
    return Path(f"{table}/_delta_log/{version:020}.json")


def _rows_added(commit: Path) -> int | None:
    rows = 0
    for action in msgspec.json.Decoder(_Action).decode_lines(commit.read_bytes()):
        if action.meta_data or action.protocol or (action.remove and action.remove.data_change):
            return None
        if action.add and action.add.data_change:
            rows += msgspec.json.decode(action.add.stats or "", type=_Statistics).num_records
    return rows
