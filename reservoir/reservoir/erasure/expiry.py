"""`[tables.T] retain`: whole periods expire, but never sooner than a user has confirmed."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.lake.event_time import FIRST_INSTANT
from reservoir.lake.periods import period_name, period_numbers
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded
from reservoir.naming import REJECTS, table_settings
from reservoir.project import Project, open_project

CONFIRMED = "reservoir/retain/seconds"  # the shortest retention that may be applied; 0 for none


@dataclass
class Expiry:
    table: str
    retain: float | None  # seconds, as set
    confirmed: bool = False
    keeps_from: str | None = None  # the first period that stays
    periods: dict[str, int] = field(default_factory=dict)  # the rows of those before it
    rejects: int = 0
    expired: bool = False


def retain(project: Project, table: str, now: float, *, accept: bool) -> Expiry:
    """What the setting costs now. With `accept` that goes, and upkeep goes on expiring by itself."""
    head, seconds = project.lake.existing(table), table_settings(project.settings, table).retain
    if head.facts.is_view or table.endswith(REJECTS):
        raise ReservoirError(f"{table} follows the table that it is made from. Set `retain` for that one.")
    if seconds is None:
        return Expiry(table, None)
    if accept:
        _confirm(project, head, int(seconds))
    found = _expire(project, table, seconds, now, accept)
    found.confirmed = accept or 0 < (head.mark(CONFIRMED) or 0) <= seconds
    return found


def expire(project: Project, head: Snapshot, now: float) -> int:
    """Upkeep's part. Returns how many rows went, or raises if the setting awaits its confirmation."""
    table, confirmed = head.name, head.mark(CONFIRMED) or 0
    if not confirmed and table_settings(project.settings, table).retain is None:
        return 0
    # The file may have changed since this process started, and a retention that was lengthened must hold at once.
    seconds = int(table_settings(open_project(project.root).settings, table).retain or 0)
    if confirmed and (not seconds or seconds > confirmed):
        _confirm(project, head, confirmed := seconds)
    rows = sum(_expire(project, table, confirmed, now, True).periods.values()) if confirmed else 0
    if seconds != confirmed:
        raise ReservoirError(
            f"`retain` of table {table} is new or shorter, and is not applied until you confirm it. "
            f"`reservoir table retain {table}` shows what would go."
        )
    return rows


def _confirm(project: Project, head: Snapshot, seconds: int) -> None:
    if (head.mark(CONFIRMED) or 0) != seconds:
        note = f"retains periods for {seconds / 86400:g} days" if seconds else "retains all periods"
        project.lake.table(head.name).commit(Commit(head.table_id, {}, {CONFIRMED: seconds}, note=note))


def _expire(project: Project, table: str, seconds: float, now: float, accept: bool) -> Expiry:
    from reservoir.erasure.live_rows import remove_rejects, stored_rejects
    from reservoir.erasure.table_files import Mask

    head = project.lake.existing(table)
    period = head.facts.period
    first = int(period_numbers(np.array([max(int((now - seconds) * 1e6), FIRST_INSTANT)]), period)[0])
    found = Expiry(table, seconds, keeps_from=period_name(first, period), expired=accept)

    def is_old(rejects: pa.Table) -> Mask:
        return np.asarray(
            period_numbers(rejects["_timestamp"].cast(pa.int64()).fill_null(0).to_numpy(), period) < first
        )

    found.rejects = len(stored_rejects(project, table, is_old) or ())
    for file in _before(head, period_name(first, period)).to_pylist():
        name = file["partition._period"]
        found.periods[name] = found.periods.get(name, 0) + file["num_records"]
    if accept and found.periods:
        _remove_periods(project, table, period_name(first, period))
    if accept and found.rejects:
        remove_rejects(project, table, is_old, "expired")
    return found


def _before(head: Snapshot, first: str) -> pa.Table:
    import pyarrow.compute as pc

    if not len(head.files):
        return head.files
    return head.files.filter(pc.less(head.files["partition._period"], first)).sort_by("partition._period")


def _remove_periods(project: Project, table: str, first: str) -> None:
    from reservoir.lake.job_tables import is_publishing
    from reservoir.query.scans import file_rows
    from reservoir.upkeep.removal import RACES, remove_positions, workspace

    for _ in range(RACES):
        head = project.lake.existing(table)
        if head.facts.job and is_publishing(project.lake, head.facts.job):
            break
        if not len(files := _before(head, first)):
            return
        with workspace(project, table) as database, suppress(Superseded):
            doomed = f"SELECT _epoch, _partition, _offset, _period FROM ({file_rows(project, database, head, files)})"
            note = f"expired {{rows:,}} rows of periods before {first}"
            remove_positions(project, database, head, doomed, note, expiry=True)
            return
    raise ReservoirError(f"Others are changing table {table}, so nothing has expired yet. Try again.")
