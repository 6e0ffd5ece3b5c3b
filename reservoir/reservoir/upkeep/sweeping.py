"""Deleting what no version within `lake.history` needs: replaced files, orphans and old log files.

deltalake's own vacuum has one retention for replaced and for staged files, and we need two.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from reservoir.lake.job_tables import is_publishing
from reservoir.lake.lake import Lake
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder
from reservoir.lake.table import STAGING_LIMIT, Table
from reservoir.upkeep.delta_log import DeltaLog, written_at
from reservoir.upkeep.trimming import KEPT_IN_KAFKA

DAY = 86400
LONGEST_QUERY = 3600
ORPHAN_AGE = 2 * STAGING_LIMIT
CHECKPOINT_LAG = 20
# Every writer forgets tombstones and deletes log files by these properties. The values are Delta's defaults.
_TOMBSTONES, _LOG = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
_DEFAULT_DAYS = {_TOMBSTONES: 7, _LOG: 30}
_TOMBSTONES_SINCE = "reservoir.tombstonesSince"  # seconds from 1970; earlier ones may have been forgotten
_DATA_FILE = re.compile(r"_period=[^/]+/[^/]+\.parquet(#\d+)?|_period=[^/]+/\..+\.tmp(\.\w+)?")


def sweep(table: Table, history: float, now: float) -> int:
    """Returns the number of files deleted. It is safe beside writers, queries and other sweeps."""
    if (head := _with_retention(table, history, now)) is None:
        return 0
    log = DeltaLog(table.folder)  # listed after the snapshot was taken, so it has that snapshot's tombstones
    horizon = now - max(history, LONGEST_QUERY)
    doomed = [
        *_needless_data(head, log, horizon, now),
        *log.needless(min(horizon, now - KEPT_IN_KAFKA)),  # trimming reads the positions of that time
        *log.leftovers(now - ORPHAN_AGE),
    ]
    # The log and the files must be this snapshot's, and not those of a table that has taken its place.
    if doomed and ((again := table.open()) is None or again.table_id != head.table_id):
        return 0
    if doomed and head.facts.job and _is_changing(head, head.facts.job):
        return 0
    _delete(table.folder, doomed)
    if head.version - max(log.checkpoints, default=-1) > CHECKPOINT_LAG:  # a writer died before making it
        with table.folder.errors("write a checkpoint"):
            head.handle.create_checkpoint()
    return len(doomed)


def _is_changing(head: Snapshot, job: str) -> bool:
    """While a run is being published, readers need the files before it, and its own may be old orphans."""
    lake = Lake(head.folder.parent)
    return (
        is_publishing(lake, job)
        or (again := lake.table(head.name).open()) is None
        or again.version != head.version
    )


def _with_retention(table: Table, history: float, now: float) -> Snapshot | None:
    """Make Delta remember at least `history`. Its retentions are never shortened."""
    if (head := table.open()) is None:
        return None
    head.require_writable()
    properties = head.handle.metadata().configuration
    kept = {key: _days(properties.get(key, ""), default) for key, default in _DEFAULT_DAYS.items()}
    days = math.ceil(history / DAY)
    if not (raised := {key: f"interval {days} days" for key in kept if kept[key] < days}):
        return head
    table.folder.require_atomic()
    if _TOMBSTONES in raised:
        since = max(now - kept[_TOMBSTONES] * DAY, float(properties.get(_TOMBSTONES_SINCE, 0)))
        raised[_TOMBSTONES_SINCE] = str(int(since))
    with table.folder.errors("lengthen the table's history"):
        head.handle.alter.set_table_properties(raised, raise_if_not_exists=False)
    return table.open()


def _days(interval: str, default: int) -> int:
    """An interval that another program spelled otherwise counts as none, and so is replaced."""
    match = re.fullmatch(r"interval (\d+) days?", interval)
    return int(match[1]) if match else 0 if interval else default


def _needless_data(head: Snapshot, log: DeltaLog, horizon: float, now: float) -> list[str]:
    live = {PurePosixPath(path).name for path in head.paths} if len(head.files) else set()
    spare = [
        entry
        for entry in head.folder.list(recursive=True)
        if entry.is_file and _DATA_FILE.fullmatch(entry.path) and entry.base_name not in live
    ]
    removals = log.removals() if spare else {}
    since = float(head.handle.metadata().configuration.get(_TOMBSTONES_SINCE, 0))

    def needless(name: str, written: float) -> bool:
        if name in removals:
            return removals[name] < horizon
        # No commit takes so old a file. But it may be one whose tombstone Delta forgot too soon.
        return written < now - ORPHAN_AGE and (written > since or since < horizon)

    return [entry.path for entry in spare if needless(entry.base_name, written_at(entry))]


def _delete(folder: Folder, paths: Iterable[str]) -> None:
    files = folder.filesystem
    with folder.errors("delete an old file"):
        for path in paths:
            with suppress(FileNotFoundError):  # another sweep was first
                files.delete_file(path)
