"""The upkeep that runs by itself."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from reservoir.erasure.expiry import expire
from reservoir.erasure.rewriters import require_no_stopped_purge, rewriting
from reservoir.errors import ReservoirError
from reservoir.lake.table import Table
from reservoir.naming import is_table_name
from reservoir.project import Project
from reservoir.roles import Duty
from reservoir.upkeep.compaction import Stopped, compact
from reservoir.upkeep.delta_log import has_commit
from reservoir.upkeep.sweeping import sweep
from reservoir.upkeep.tables import with_rejects
from reservoir.upkeep.trimming import trim

ROUND_INTERVAL = 30.0
SWEEP_INTERVAL = 3600.0
RETRY_INTERVAL = 300.0
TURNS = 8  # changed tables that a round visits, beside those that are due or far ahead
FAR_AHEAD = 60  # commits
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Visit:
    version: int | None  # -1 if there was no table; None if its upkeep failed
    due: float  # when to come again, even if it has not changed
    at: float


class Chores:
    """Holds no lock, since each chore is safe beside a second copy of itself."""

    def __init__(self, project: Project, duty: Duty, only: str | None = None) -> None:
        self._project = project
        self._duty = duty
        self._only = only
        self._visits: dict[str, _Visit] = {}
        self._failing: set[str] = set()

    def round(self, now: float) -> None:
        """An idle table costs one look for its next commit. A table that fails does not hold up the others.

        Changed tables take turns, so that many of them are each compacted less often, and in larger steps.
        """
        with self._reporting("purge"):
            require_no_stopped_purge(self._project)
        with self._reporting("lake"):
            turns = TURNS
            for table in sorted(self._tables(), key=self._last_visit):
                if self._duty.stop.is_set():
                    return
                before = self._visits.get(table.name)
                if not before or now >= before.due:
                    self._visit(table, now, now)
                elif _has_moved(table, before.version, 1 if turns > 0 else FAR_AHEAD):
                    turns -= 1
                    self._visit(table, now, before.due)

    def _last_visit(self, table: Table) -> float:
        return self._visits[table.name].at if table.name in self._visits else 0

    def _tables(self) -> list[Table]:
        lake = self._project.lake
        if self._only:
            return with_rejects(self._project, [self._only])
        folders = (entry.base_name for entry in lake.folder.list() if not entry.is_file)
        return [lake.table(name) for name in sorted(folders) if is_table_name(name)]

    def _visit(self, table: Table, now: float, due: float) -> None:
        self._visits[table.name] = _Visit(None, now + RETRY_INTERVAL, now)
        with self._reporting(table.name), rewriting(self._project):
            if (head := table.open()) is None:
                self._visits[table.name] = _Visit(-1, now + RETRY_INTERVAL, now)
                return
            if now >= due:  # first, since this frees the space that compaction may need
                self._clear_out(table, now)
                with self._reporting(f"expiry of {table.name}"):
                    if expired := expire(self._project, head, now):
                        log.info("Expired %d rows of %s", expired, table.name)
            if (done := compact(table, now, stop=self._duty.stop)).files_removed:
                log.info("Merged %d files of %s into %d", done.files_removed, table.name, done.files_added)
            self._visits[table.name] = _Visit(head.version, now + SWEEP_INTERVAL if now >= due else due, now)

    def _clear_out(self, table: Table, now: float) -> None:
        if deleted := sweep(table, self._project.settings.lake.history, now):
            log.info("Deleted %d old files of %s", deleted, table.name)
        with self._reporting(f"topic of {table.name}"):
            if trimmed := trim(self._project, table, now):
                log.info("Trimmed %d offsets from the topic of %s", trimmed, table.name)

    @contextmanager
    def _reporting(self, part: str) -> Iterator[None]:
        try:
            yield
        except Stopped:
            return
        except Exception as error:
            unexpected = None if isinstance(error, ReservoirError | OSError) else error
            log.warning("Upkeep of %s waits: %s", part, error, exc_info=unexpected)
            self._failing.add(part)
            self._duty.report(part, str(error))
        else:
            if part in self._failing:
                self._failing.remove(part)
                self._duty.report(part, None)


def _has_moved(table: Table, version: int | None, commits: int) -> bool:
    return version is not None and has_commit(table.folder, version + commits)


def keep_up(project: Project, duty: Duty, only: str | None = None) -> None:
    """Look after every table, or `only` one and its rejects, until told to stop."""
    chores = Chores(project, duty, only)
    while not duty.stop.is_set():
        chores.round(time.time())
        duty.stop.wait(ROUND_INTERVAL)


@contextmanager
def upkeep_beside(project: Project, table: str) -> Iterator[None]:
    """Look after one table from a thread, until the block ends."""
    duty = Duty()
    thread = threading.Thread(target=keep_up, args=(project, duty, table), name="upkeep")
    thread.start()
    try:
        yield
    finally:
        duty.stop.set()
        thread.join()
