"""Keeping the index in step with the entries. Any process may call these at any time: they take turns.

`update_index` makes text searchable. `update_vectors`, which is slow, follows it, best in a thread of its own.
"""

import fcntl
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from reservoir.project import Project
from reservoir_imp.entries import Entries, open_entries
from reservoir_imp.search.index import VERSION, Damaged, Index, Progress, Record, open_index
from reservoir_imp.search.records import record_of
from reservoir_imp.search.vectors import update_vectors

__all__ = ["index_turn", "read_index", "rebuild_index", "update_index", "update_vectors"]
T = TypeVar("T")
BATCH = 100


def update_index(project: Project) -> None:
    """Return when all that was stored before the call is searchable. An unfit index is built anew."""
    index = open_index(project)
    with open_entries(project) as entries:
        if (progress := _usable(index, entries)) and progress.position == entries.position():
            return
        with index_turn(project):
            try:
                _follow(project, index, entries, _usable(index, entries))
            except Damaged:
                _follow(project, index, entries, None)


def rebuild_index(project: Project) -> None:
    with open_entries(project) as entries, index_turn(project):
        _follow(project, open_index(project), entries, None)


def read_index(project: Project, entries: Entries, read: Callable[[Index], T]) -> T:
    """Call `read` on a whole index, which is built first if it is missing, unfit or found damaged."""
    index = open_index(project)
    if not (progress := _usable(index, entries)):
        update_index(project)
        progress = index.progress()
    try:
        return read(index)
    except Damaged:
        with index_turn(project):
            if index.progress() in (progress, None):  # or another process has just changed it under us
                _follow(project, index, entries, None)
            return read(index)


@contextmanager
def index_turn(project: Project) -> Iterator[None]:
    """Nobody else updates the index during the block."""
    with (project.state.folder("marketplace") / "index.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _usable(index: Index, entries: Entries) -> Progress | None:
    progress = index.progress()
    fit = progress and progress.version == VERSION and progress.position.leads_to(entries.position())
    return progress if fit else None


def _follow(project: Project, index: Index, entries: Entries, since: Progress | None) -> None:
    with entries.reading():
        position = entries.position()
        if since and since.position == position:
            return
        if not since:
            index.clear()
        build, after = (since.build, since.position.change) if since else (secrets.token_hex(8), 0)
        index.write(_records(project, entries, after), Progress(VERSION, build, position))


def _records(project: Project, entries: Entries, after: int) -> Iterator[tuple[str, Record | None]]:
    from reservoir_imp.comments import comments_on

    while changes := entries.changes(after, BATCH):
        comments: dict[str, list[str]] = {}
        for comment in comments_on(project, [change.id for change in changes]):
            comments.setdefault(comment.entry, []).append(comment.text)
        for _, id, entry in changes:
            yield id, record_of(entry, comments.get(id, [])) if entry else None
        after = changes[-1].number
