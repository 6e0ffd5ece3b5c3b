"""`table delete --purge`: rows leave every version of their table, and all that was made from them.

What identifies the rows is saved before the first of them goes, and every later step is harmless to repeat.
So the next purge of the table finishes one that was killed. The saved values are the last to be erased.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import pyarrow as pa

from reservoir.access.audit import record
from reservoir.access.principal import OWNER
from reservoir.durable import replace_file, sync_folder
from reservoir.erasure.beyond import copies_beyond
from reservoir.erasure.derived import Derived, Family, reject_test
from reservoir.erasure.live_rows import remove_rejects, remove_rows, store_tail, stored_rejects
from reservoir.erasure.local_state import erase_from_state, files_that_mention
from reservoir.erasure.old_versions import cut_from_history
from reservoir.erasure.rewriters import outwait_rewriters, purge_lock
from reservoir.erasure.staged_runs import drop_staged_runs
from reservoir.erasure.table_files import Mask, Test
from reservoir.erasure.traces import Traces, among, mentioning
from reservoir.erasure.tracing import trace
from reservoir.errors import ReservoirError
from reservoir.lake.rejects import table_epochs
from reservoir.lake.rows import POSITION
from reservoir.naming import REJECTS
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.upkeep.deleting import Deletion, survey


@dataclass
class Purge(Deletion):
    in_old_versions: int = 0  # further rows, which had been deleted or replaced already
    rejects: int = 0  # that are stored
    resumed: bool = False  # it also finishes a purge that was stopped
    derived: list[Derived] = field(default_factory=list)
    grants: list[str] = field(default_factory=list)  # a sentence for each that was changed
    not_reached: list[str] = field(default_factory=list)


class _Saved(msgspec.Struct):
    table_id: str
    traces: Traces


def purge(project: Project, table: str, where: str, *, accept: bool) -> Purge:
    """Without `accept`, change nothing. Purges take turns."""
    began = time.time()
    with purge_lock(project):
        if accept:
            store_tail(project, project.lake.table(table).name)
        with survey(project, table, where) as found:
            result = Purge(**vars(found.described(with_sample=not accept)))
            traces, result.in_old_versions = trace(found, where)
        head = project.lake.table(table).snapshot()
        if saved := _saved(project, table):
            if not head or head.table_id != saved.table_id:  # these positions are now other rows'
                saved.traces.ranges.clear()
            traces.extend(saved.traces)
        result.resumed, result.rejects = bool(saved), _count_rejects(project, table, reject_test(traces))
        family = Family(project, table, traces)
        if accept and head:
            with _resumable(project, table, _Saved(head.table_id, traces)):
                _erase(project, result, traces, family, began)
        else:
            result.derived = family.preview()
        result.not_reached = list(_not_reached(project, result, traces, family))
        return result


def _erase(project: Project, result: Purge, traces: Traces, family: Family, began: float) -> None:
    table, hold = result.table, traces.positions().hold
    store_tail(project, table)  # what the survey has seen arrive
    remove_rows(project, table, hold, [*POSITION])
    remove_rejects(project, table, reject_test(traces), "purged")
    if traces.ranges:
        drop_staged_runs(project, [table, *family.names])
    result.derived = family.erase()
    outwait_rewriters(project)
    cut_from_history(project, project.lake.table(table), hold, [*POSITION])
    if (rejects := project.lake.table(table + REJECTS)).snapshot():
        cut_from_history(project, rejects, _old_rejects(project, table, traces))
    drop_profile = plugins("erasure")["profiles"].load()
    for name in (table, *family.names):
        drop_profile(project, name)
    result.grants = erase_from_state(project, traces, began)
    record(project, OWNER, "purge", table, f"{result.rows + result.in_old_versions:,} rows")
    result.deleted = True


def _old_rejects(project: Project, table: str, traces: Traces) -> Test:
    """A purged row may have been a reject once."""
    epochs = table_epochs(project.lake.existing(table + REJECTS).facts, project.lake.existing(table).facts)
    theirs = {
        (stored, partition, start, stop)
        for stored, ours in epochs.items()
        for epoch, partition, start, stop in traces.ranges
        if epoch == ours
    }
    hold, by_key = Traces(theirs).positions().hold, reject_test(traces)
    return lambda rows: hold(rows) | by_key(rows)


def _not_reached(project: Project, result: Purge, traces: Traces, family: Family) -> Iterator[str]:
    table, ours = result.table, reject_test(traces)
    shared = pa.array(traces.shared_keys, pa.binary())

    def doubtful(rows: pa.Table) -> Mask:
        return (among(rows["_key"], shared) | mentioning(rows, traces.all_values())) & ~ours(rows)

    yield from sorted(traces.warnings)
    if count := _count_rejects(project, table, doubtful):
        yield (
            f"{count:,} reject(s) share a key or a value with the purged rows, but may be somebody else's. "
            f"See `reservoir table rejects {table}`."
        )
    yield from (f"Table {each.table}: {each.left}" for each in result.derived if each.left)
    for path in files_that_mention(project, traces) if result.deleted else ():
        yield f"{path} still spells a purged value, as from a document, a comment or a job's own text."
    yield from copies_beyond(project, table, family.names)


def _count_rejects(project: Project, table: str, test: Test) -> int:
    found = stored_rejects(project, table, test)
    return len(found.group_by(POSITION).aggregate([])) if found else 0


@contextmanager
def _resumable(project: Project, table: str, saved: _Saved) -> Iterator[None]:
    replace_file(path := _path(project, table), msgspec.json.encode(saved))
    try:
        yield
    except ReservoirError as error:
        raise ReservoirError(
            f"The purge of {table} is not finished. {error} Then repeat this command."
        ) from None
    shutil.rmtree(path.parent)
    sync_folder(path.parent.parent)


def _saved(project: Project, table: str) -> _Saved | None:
    if table not in project.state.names_in("purges") or not (path := _path(project, table)).exists():
        return None
    return msgspec.json.decode(path.read_bytes(), type=_Saved)


def _path(project: Project, table: str) -> Path:
    return project.state.folder("purges", table) / "traces.json"
