"""What the folders hold, and which files could not be read."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from reservoir.project import Project
from reservoir_imp.folders import configured_folders, read_folders, shown
from reservoir_imp.model import Status
from reservoir_imp.stages.ledger import open_ledger
from reservoir_imp.stages.territory import Territory


@dataclass(frozen=True)
class FolderReport:
    department: str
    path: str
    in_settings: bool
    documents: int
    waiting: int  # of those, for the stages
    unread: int
    problem: str | None


@dataclass(frozen=True)
class Unread:
    id: str
    path: str
    status: Status
    problem: str | None


def list_folders(project: Project) -> list[FolderReport]:
    """As of the last scan. Folders of the settings that were refused come last."""
    folders, configured = read_folders(project), configured_folders(project)
    with open_ledger(project) as ledger:
        counts, problems = ledger.counts(), Territory(project, ledger).problems()
    reports = []
    for name, path in folders.watched.items():
        states = counts.get(name, Counter())
        figures = (states.total(), states["waiting"], count_unread(states))
        reports.append(
            FolderReport(name, shown(path), configured.get(name) == path, *figures, problems.get(str(path)))
        )
    refused = folders.refused.items()
    return reports + [
        FolderReport(name, shown(configured[name]), True, 0, 0, 0, why) for name, why in refused
    ]


def unread_files(project: Project) -> list[Unread]:
    with open_ledger(project) as ledger:
        files = [file for status in get_args(Status) if status != "ok" for file in ledger.in_state(status)]
        entries = (ledger.entries.get(file.id) for file in sorted(files, key=lambda file: file.place))
        return [Unread(each.id, each.path or "", each.status, each.problem) for each in entries if each]


def count_unread(states: Counter[str]) -> int:
    return states.total() - states["ok"] - states["waiting"]
