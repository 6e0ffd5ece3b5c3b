"""The stages in one process, as `imp index` runs them. It needs no broker, and `up` may run meanwhile."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from reservoir.project import Project
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.folders import (
    department_named,
    read_folders,
    remember,
    reserve_names,
    shown,
    stop_watching,
)
from reservoir_imp.search.freshness import VECTORS_IN_PASSING
from reservoir_imp.search.indexing import rebuild_index, update_index, update_vectors
from reservoir_imp.stages.follower import follower
from reservoir_imp.stages.ledger import File, Ledger, open_ledger
from reservoir_imp.stages.reports import count_unread
from reservoir_imp.stages.scan import EVERYWHERE, reconcile, requeue, survey, with_displaced
from reservoir_imp.stages.territory import Territory

Progress = Callable[[str, int, int], None]  # a step, how much of it is done, and of how much
MOST_VECTORS = 5000  # about a minute's work, and the most for which indexing one folder waits
BATCH = 256
_FIRST = 1024  # topics that are learnt from fewer documents would soon be learnt, and given out, again
_ROUNDS = 3  # for files that change while they are read
_CONVERTERS = min(os.cpu_count() or 1, 4)


@dataclass(frozen=True)
class Indexed:
    folders: dict[str, str]  # the path of each department that was scanned
    documents: int  # that they hold now
    unread: int  # of those, such as scanned or corrupt files
    added: int
    changed: int
    moved: int
    removed: int
    problems: list[str]  # folders that could not be scanned
    lacks_vectors: bool  # there were too many to wait for


def _silent(step: str, done: int, total: int) -> None:
    pass


def index_folder(
    project: Project,
    path: str | os.PathLike[str],
    department: str | None = None,
    progress: Progress = _silent,
) -> Indexed:
    """Watch a folder from now on. When this returns, its documents are searchable."""
    department, folder = remember(project, path, department)
    return _index(project, {department: folder}, str(folder), progress)


def index_all(project: Project, progress: Progress = _silent) -> Indexed:
    """Bring every watched folder, the catalogue and the profiles up to date."""
    from reservoir_imp.catalogue.profiles import update_profiles

    indexed = _index(project, read_folders(project).watched, EVERYWHERE, progress)
    progress("profiles", 0, 1)
    update_profiles(project)
    progress("profiles", 1, 1)
    return indexed


def forget_folder(project: Project, folder: str) -> int:
    """Stop watching a department or a path, and return how many documents left. Their comments are kept."""
    stop_watching(project, department_named(project, folder))
    return drop_unwatched(project)


def drop_unwatched(project: Project) -> int:
    """Remove the documents that lie in no watched folder, and return how many."""
    with open_ledger(project) as ledger:
        territory = Territory(project, ledger)
        strays = [path for path in ledger.below(EVERYWHERE) if not territory.department_of(path)]
        removed = reconcile(ledger, territory, strays)["removed"]
    _publish(project)
    return removed


def rebuild(project: Project, reread: bool = False, progress: Progress = _silent) -> None:
    """Build the index anew from the stored entries, which with `reread` are first made anew from the files."""
    if reread:
        with open_ledger(project) as ledger, ledger.entries.writing():
            requeue(ledger, ledger.present())
        _index(project, read_folders(project).watched, EVERYWHERE, progress)
    progress("index", 0, 1)
    refresh_catalogue(project)
    rebuild_index(project)
    progress("index", 1, 1)
    update_vectors(project, progress=partial(progress, "vectors"))


def _index(project: Project, folders: dict[str, Path], top: str, progress: Progress) -> Indexed:
    reserve_names(project)
    refresh_catalogue(project)  # documents are classified by its tables
    with open_ledger(project) as ledger:
        territory = Territory(project, ledger)
        differing = survey(ledger, territory, top)
        if top != EVERYWHERE:
            differing = with_displaced(ledger, differing, partial(survey, ledger, territory, EVERYWHERE))
        outcomes = reconcile(ledger, territory, differing, partial(progress, "scan"))
        with ledger.entries.writing():
            requeue(
                ledger, _within(ledger.in_state("unreadable"), territory, top)
            )  # the fault may have passed
        for _ in range(_ROUNDS):
            if waiting := _within(ledger.in_state("waiting"), territory, top):
                with follower(project) if len(waiting) > _FIRST else nullcontext(lambda: None) as on_stored:
                    _run_stages(project, ledger, waiting, progress, on_stored)
                restless = _within(ledger.in_state("waiting"), territory, top)
                reconcile(ledger, territory, [file.path for file in restless])
        states = sum((count for name, count in ledger.counts().items() if name in folders), Counter[str]())
    _finish(project, progress)
    # Vectors come in turn, and a small folder must not wait behind a large one. Authors count as changes too.
    most = None if top == EVERYWHERE else min(2 * states.total() + VECTORS_IN_PASSING, MOST_VECTORS)
    has_vectors = update_vectors(project, most=most, progress=partial(progress, "vectors"))
    problems = [why for path, why in territory.problems().items() if Path(path).is_relative_to(top)]
    problems += read_folders(project).refused.values() if top == EVERYWHERE else ()
    paths = {name: shown(path) for name, path in folders.items()}
    figures = (outcomes["added"], outcomes["changed"], outcomes["moved"], outcomes["removed"])
    return Indexed(paths, states.total(), count_unread(states), *figures, problems, not has_vectors)


def _within(files: list[File], territory: Territory, top: str) -> list[File]:
    below = f"{top.rstrip('/')}/"
    return [file for file in files if file.path.startswith(below) and not territory.is_unseen(file.path)]


def _run_stages(
    project: Project, ledger: Ledger, files: list[File], progress: Progress, on_stored: Callable[[], None]
) -> None:
    """Conversion runs a batch ahead. What `up` has done meanwhile is left out."""
    from reservoir_imp.stages.pipeline import STAGES, Batch, batches, open_tools

    convert, *others = STAGES
    # Ids mix the files. Taken subfolder by subfolder, subjects would drift, and topics be learnt again and again.
    files = sorted(files, key=lambda file: file.id)
    groups, done = [*batches(files[:_FIRST], _FIRST), *batches(files[_FIRST:], BATCH)], 0
    with ThreadPoolExecutor(1) as ahead, open_tools(project, _CONVERTERS, learns=True) as tools:
        still_waiting = (Batch([file for file in group if ledger.get(file.id) == file]) for group in groups)
        converting = (ahead.submit(convert, tools, batch) for batch in still_waiting)
        progress("documents", done, len(files))
        for group, (converted, _next) in zip(groups, pairwise(chain(converting, [None])), strict=True):
            assert converted
            batch = converted.result()
            for stage in others:
                batch = stage(tools, batch)
            on_stored()
            progress("documents", done := done + len(group), len(files))


def _finish(project: Project, progress: Progress) -> None:
    from reservoir_imp.meaning.analyst import Analyst

    progress("topics", 0, 1)
    Analyst(project).revise()
    progress("topics", 1, 1)
    progress("index", 0, 1)
    _publish(project)
    progress("index", 1, 1)


def _publish(project: Project) -> None:
    refresh_catalogue(project)  # people follow from documents
    update_index(project)
