"""What a deletion and a rewind share: a set of positions leaves a table for good."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import duckdb
from msgspec.structs import replace

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.deletions import DELETED, EXPIRED, REMOVED, REVISION, REWOUND, next_revision, record
from reservoir.lake.rejects import table_epochs
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.staleness import SEEN, behind, watched
from reservoir.lake.table import Commit, Superseded, Table
from reservoir.naming import REJECTS
from reservoir.project import Project
from reservoir.query.connecting import connect
from reservoir.query.failures import explained
from reservoir.query.sql import listed
from reservoir.upkeep.cutting import Cutter, ranges_near
from reservoir.upkeep.following import announce
from reservoir.upkeep.rejects import REPLAYS

Marks = tuple[Mapping[str, int | None], Mapping[str, int]]  # to expect, and to set
RACES = 100
_MEMORY = "1GB"  # beyond it, DuckDB spills
_RANGES = '"doomed ranges"'


@contextmanager
def workspace(project: Project, table: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database within bounded memory, whose errors become ours."""
    try:
        with connect(project, OWNER) as database:
            database.execute(f"SET memory_limit = '{_MEMORY}'; SET preserve_insertion_order = false")
            yield database
    except duckdb.Error as error:
        raise explained(error, [table]) from None


def remove_positions(
    project: Project,
    database: duckdb.DuckDBPyConnection,
    head: Snapshot,
    doomed: str,
    note: str,
    *,
    expiry: bool = False,
    settles: bool = True,
) -> int:
    """Delete rows and record their positions, in one commit. Returns how many rows went.

    `doomed` is SQL for the `_epoch`, `_partition`, `_offset` and `_period` of stored rows or rejects, as of
    `head`. A period is null if it is not known. Compaction and appends may go on meanwhile; after another
    deletion or a rewind, this raises `Superseded`. With `expiry`, jobs keep what they made from the rows.
    Without `settles`, a job's table stays out of date.
    """
    table, expect = mended(project, head) if expiry else prepared(project, head), fences(head)
    ranges = ranges_of(database, doomed)
    periods = {period for (period,) in database.sql(f"SELECT DISTINCT _period FROM ({doomed})").fetchall()}
    drop_rejects(project, database, head, ranges)
    marks = advanced(expect, {EXPIRED: 1} if expiry else {REVISION: next_revision(head)})
    if not head.facts.job:  # nothing reads a job's rows again, and its runs may remove any
        marks[DELETED] = record(head, database.sql(ranges).to_arrow_reader())
    else:
        [(count,)] = database.sql(f"SELECT count(*) FROM ({doomed})").fetchall()
        marks[REMOVED] = (head.mark(REMOVED) or 0) + count
        marks |= seen_to(project, head) if settles and not expiry else {}
    cutter = Cutter(ranges_near(database, ranges), None if None in periods else periods)
    return commit_cut(table, head, cutter, expect, note, lambda now: ({}, marks))


def seen_to(project: Project, head: Snapshot) -> dict[str, int]:
    """The marks that end a job's table's warning, since a user has deleted from it what they found wrong."""
    return {SEEN.format(source): at for source, at in behind(project.lake, head, watched(head)).items()}


def prepared(project: Project, head: Snapshot) -> Table:
    """As `mended`, once the tables downstream know to watch this one."""
    announce(project, head.name)
    return mended(project, head)


def mended(project: Project, head: Snapshot) -> Table:
    """The table, raised to the format that knows deleted positions."""
    table = project.lake.table(head.name)
    if not (head.facts.mended or head.facts.job):
        table.amend(head.facts, lambda facts: replace(facts, mended=True))
    return table


def fences(head: Snapshot) -> dict[str, int | None]:
    """The marks that move with every deletion, rewind and replay."""
    return {key: head.mark(key) for key in (REVISION, DELETED, REWOUND, REPLAYS)}


def advanced(expect: Mapping[str, int | None], marks: Mapping[str, int]) -> dict[str, int]:
    """`marks`, and the one that makes a replay of rejects, or a rival of ours, look again."""
    return {**marks, REPLAYS: (expect[REPLAYS] or 0) + 1}


def ranges_of(database: duckdb.DuckDBPyConnection, positions: str) -> str:
    """SQL for the ranges that some rows' positions form. They are worked out once, now."""
    database.execute(f"""
        CREATE OR REPLACE TABLE {_RANGES} AS
        SELECT _epoch, _partition, min(_offset) AS start, max(_offset) + 1 AS stop FROM (
            SELECT _epoch, _partition, _offset,
                _offset - dense_rank() OVER (PARTITION BY _epoch, _partition ORDER BY _offset) AS run
            FROM ({positions})
        ) GROUP BY _epoch, _partition, run ORDER BY ALL
    """)
    return f"FROM {_RANGES}"


def drop_rejects(project: Project, database: duckdb.DuckDBPyConnection, head: Snapshot, ranges: str) -> None:
    """A reject that was replayed stays stored, hidden by its row. It must go first, or it would show again."""
    table = project.lake.table(head.name + REJECTS) if head.facts.topic else None
    if not (table and (rejects := table.open()) and (epochs := table_epochs(rejects.facts, head.facts))):
        return
    theirs = f"""
        SELECT stored::BIGINT AS _epoch, _partition, start, stop FROM ({ranges})
        JOIN (VALUES {listed(map(str, epochs.items()))}) epochs(stored, _epoch) USING (_epoch)
    """
    cutter = Cutter(ranges_near(database, theirs))
    if cutter.cut(rejects).rows:
        commit_cut(table, rejects, cutter, {}, "deleted {rows:,} rejects", lambda now: ({}, {}))


def commit_cut(
    table: Table,
    first: Snapshot,
    cutter: Cutter,
    expect: Mapping[str, int | None],
    note: str,
    marks_for: Callable[[Snapshot], Marks],
) -> int:
    """Cut the newest version until a commit lands. `marks_for` gives what else to expect of it, and to set.

    Returns how many rows went, which is also the note's `{rows}`.
    """
    pending: tuple[Mapping[str, int], int] | None = None
    for _ in range(RACES):
        head = table.open()
        if head is None or head.table_id != first.table_id:
            raise ReservoirError(
                f"Table {table.name} was deleted or replaced meanwhile. Nothing was changed."
            )
        if any(head.mark(key) != value for key, value in expect.items()):
            if pending and _has_landed(head, pending[0]):
                return pending[1]
            raise Superseded(f"Table {table.name} was mended by somebody else meanwhile.")
        cut, (also, marks) = cutter.cut(head), marks_for(head)
        pending = marks, cut.rows
        try:
            told = note.format(rows=cut.rows)
            table.commit(Commit(head.table_id, {**expect, **also}, marks, cut.add, cut.remove, told))
            return cut.rows
        except Superseded:
            continue
    raise Unavailable(f"Other writers keep changing table {table.name}. Nothing was changed: try again.")


def _has_landed(head: Snapshot, marks: Mapping[str, int]) -> bool:
    """A commit may land though we hear of a failure. Files of ranges have random names, which prove it."""
    return any(head.mark(key) == marks[key] for key in (DELETED, REWOUND) if key in marks)
