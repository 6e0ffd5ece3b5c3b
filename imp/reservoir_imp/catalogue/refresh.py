"""Keeps the catalogue true. What reads a table, a view or a schema is imported only once one has changed."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from reservoir.catalog import view_files
from reservoir.errors import ReservoirError, StackStopped
from reservoir.plugins import plugins
from reservoir.project import SETTINGS_FILE, Project, open_project
from reservoir.settings import Settings
from reservoir.views import providers
from reservoir_imp.catalogue.documents import follow_documents
from reservoir_imp.catalogue.listing import publish
from reservoir_imp.catalogue.shelves import Shelves, open_shelves
from reservoir_imp.catalogue.stamps import digest, file_stamps, is_remote, table_stamps

# Seconds between two looks at a server, whichever process takes them, and before a failure is tried again.
LOCAL_PAUSE, REMOTE_PAUSE, RETRY_PAUSE = 1.0, 10.0, 60.0


def refresh_catalogue(project: Project) -> None:
    """Bring the entries of tables, people and projects up to date. Any process may call it at any time."""
    for listing in _listings():
        listing(project)
    with open_shelves(project) as shelves:
        refresh_tables(project, shelves)
        follow_documents(shelves.entries)


@cache
def _listings() -> list[Callable[[Project], None]]:
    """Higher packages put their own entries."""
    return [point.load() for point in plugins("listings").values()]


def refresh_tables(project: Project, shelves: Shelves, *, eager: bool = False, quick: bool = False) -> None:
    """`eager` keeps no pause. `quick` waits for no other process, and leaves the broker alone."""
    lock = FileLock(project.state.folder("marketplace") / "catalogue.lock", timeout=0 if quick else -1)
    with suppress(Timeout), lock:
        for chore in ("lake", "broker", "retry") if eager else ():
            _pause(project, chore, 0)
        lake = _lake_stamps(project, shelves)
        views = file_stamps(view_files(project).values())
        models = digest(file_stamps(path for provider in providers() for path in provider.files(project)))
        jobs = file_stamps(_job_files(project))
        settings = digest(file_stamps([project.root / SETTINGS_FILE]))
        stamp, settled = digest([lake, views, models, jobs, settings]), True
        retry = shelves.notes.get("broken") == "yes" and _is_due(project, "retry")
        if retry or shelves.notes.get("stamp") != stamp:
            from reservoir_imp.catalogue import from_jobs, from_lake, from_views

            shelves.notes.remove(["stamp"])  # should this refresh be cut short, the next one finishes it
            settled = from_lake.read_tables(project, shelves, lake, retry)
            from_views.read_views(project, shelves, views, models, retry)
            from_jobs.read_jobs(shelves, jobs)
            if retry or shelves.notes.get("broken") != "yes":
                _pause(project, "retry", RETRY_PAUSE)
        if not quick and _is_due(project, "broker"):
            _ask_broker(project, shelves)
        if shelves.notes.get("stamp") != stamp:
            publish(shelves, _settings_now(project, settings), stamp if settled else "")


def _is_due(project: Project, chore: str) -> bool:
    path = project.state.folder("marketplace", "pauses") / chore
    return not (
        path.exists() and 0 < path.stat().st_mtime - time.time() <= RETRY_PAUSE
    )  # clocks get set back


def _pause(project: Project, chore: str, seconds: float) -> None:
    """A file's time tells when the pause ends, which spares an idle project all writing to its database."""
    (path := project.state.folder("marketplace", "pauses") / chore).touch()
    os.utime(path, (time.time() + seconds,) * 2)


def _lake_stamps(project: Project, shelves: Shelves) -> dict[str, str]:
    """The stored ones, while a remote lake is away or was listed a moment ago."""
    if not is_remote(project):
        return table_stamps(project)
    if _is_due(project, "lake"):
        try:
            stamps = table_stamps(project)
            _pause(project, "lake", REMOTE_PAUSE)
            return stamps
        except ReservoirError:
            _pause(project, "lake", RETRY_PAUSE)
    return shelves.tables.stamps()


def _ask_broker(project: Project, shelves: Shelves) -> None:
    """While it is away, what it last said stands."""
    try:
        project.kafka_config()  # a stopped stack is found before the Kafka client is loaded
        from reservoir_imp.catalogue.from_registry import read_topics

        read_topics(project, shelves)
        _pause(project, "broker", LOCAL_PAUSE if project.settings.local_broker else REMOTE_PAUSE)
    except StackStopped:
        pass
    except ReservoirError:
        _pause(project, "broker", REMOTE_PAUSE if project.settings.local_broker else RETRY_PAUSE)


def _job_files(project: Project) -> list[Path]:
    """Those of `jobs/`, and those that flows have run as."""
    folders = (project.root / "jobs", project.state.folder() / "flows")
    return sorted(path for folder in folders for path in folder.glob("[!.]*.y*ml"))


@lru_cache(8)
def _settings_now(project: Project, stamp: str) -> Settings:
    """A process that began before the file was edited must not bring old descriptions back."""
    try:
        return open_project(project.root).settings
    except ReservoirError:
        return project.settings
