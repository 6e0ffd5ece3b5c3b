"""Keeps the ledger true under `up`: at once where the system reports a change, and everywhere now and then."""

import time
from collections.abc import Callable, Iterable

from reservoir.project import Project
from reservoir.roles import Duty
from reservoir_imp.folders import own_data, read_folders, reserve_names, shown
from reservoir_imp.stages.changes import Changes
from reservoir_imp.stages.disk import mark
from reservoir_imp.stages.ledger import Ledger, open_ledger
from reservoir_imp.stages.scan import EVERYWHERE, reconcile, survey, with_displaced
from reservoir_imp.stages.territory import Territory

FULL_SCAN = 10.0  # seconds. A network share reports nothing that other hosts do
REST = 50  # times as long as a full scan took, if that is longer


class Watcher:
    def __init__(self, current: Callable[[], Project], duty: Duty) -> None:
        self._current, self._duty = current, duty
        self.changes = Changes(own_data(current()))
        self.unseen: list[str] = []  # folders that were away at the last full scan
        self._marks: dict[str, tuple[str, str | None]] = {}  # each folder's department and identity
        self._blind: dict[str, str] = {}  # why a folder has no watch
        self._reported: dict[str, str] = {}
        self._due = 0.0

    def scan_changes(self) -> None:
        if paths := self.changes.settled():
            with open_ledger(project := self._current()) as ledger:
                self._scan(ledger, Territory(project, ledger), paths)

    def scan_everything(self) -> None:
        """Does nothing unless it is time, or a folder has come, gone or been replaced."""
        folders = read_folders(project := self._current())
        marks = {str(path): (department, mark(str(path))) for department, path in folders.watched.items()}
        if marks == self._marks and time.monotonic() < self._due:
            return
        reserve_names(project)
        self._rewatch(marks)
        with open_ledger(project) as ledger:
            territory = Territory(project, ledger)
            took = self._scan(ledger, territory, [EVERYWHERE])
        self.unseen = list(territory.unseen)
        self._due = time.monotonic() + max(FULL_SCAN, REST * took)
        problems = {shown(path): why for path, why in territory.problems().items()}
        self._report(self._blind | problems | folders.refused)

    def _scan(self, ledger: Ledger, territory: Territory, tops: Iterable[str]) -> float:
        """Returns the seconds of the survey. A path that is still changing will have its own turn."""
        began = time.monotonic()
        differing = {path for top in tops for path in survey(ledger, territory, top)}
        took = time.monotonic() - began
        restless = self.changes.restless()
        reconcile(ledger, territory, with_displaced(ledger, differing - restless, lambda: restless))
        return took

    def _rewatch(self, marks: dict[str, tuple[str, str | None]]) -> None:
        for folder in {folder for folder, _ in self._marks.items() ^ marks.items()}:
            self._blind.pop(shown(folder), None)
            self.changes.unwatch(folder)
            try:
                if folder in marks and marks[folder][1]:
                    self.changes.watch(folder)
            except OSError as error:
                self._blind[shown(folder)] = (
                    f"Cannot watch {shown(folder)}: {error.strerror}. Changes wait for the next full scan. "
                    "Check its permissions, and the limits in /proc/sys/fs/inotify."
                )
        self._marks, self._due = marks, 0.0

    def _report(self, problems: dict[str, str]) -> None:
        for part in {part for part, _ in self._reported.items() ^ problems.items()}:
            self._duty.report(part, problems.get(part))
        self._reported = problems
