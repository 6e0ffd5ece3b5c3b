"""Column profiles. They hold values, so all that is kept of a table lies in one folder, which can be dropped."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec.structs import replace

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.durable import replace_file
from reservoir.errors import Forbidden, ReservoirError
from reservoir.naming import REJECTS, is_table_name
from reservoir.project import Project
from reservoir_imp.catalogue.model import Profile
from reservoir_imp.catalogue.refresh import refresh_tables
from reservoir_imp.catalogue.shelves import open_shelves

CHEAP_CELLS = 20_000_000  # that somebody who opens a table's page may wait for
FEW_CELLS = 1_000_000  # that they would hardly notice
RETRY_SECONDS = 600
log = logging.getLogger(__name__)


class _Stored(msgspec.Struct):
    table_id: str
    profile: Profile


def update_profiles(project: Project, stop: threading.Event | None = None, turns: float = math.inf) -> None:
    """Profile each table whose rows or columns have changed, and drop the profiles of those that are gone.

    A table that fails is logged, and left alone until it changes, or for a while. Of topics' tables with few
    new values, only `turns` are profiled: those that have waited longest.
    """
    with open_shelves(project) as shelves:
        refresh_tables(project, shelves, quick=True)
        tables, done = shelves.tables.all(), shelves.profiled.stamps()
        kept = {folder.name for folder in _root(project).iterdir() if folder.is_dir()}
        for name in kept - tables.keys():
            drop_profile(project, name)
        for shelf in (shelves.profiled, shelves.profiled_at):
            shelf.remove(done.keys() - tables.keys())
        last = dict.fromkeys(tables, (0.0, 0)) | shelves.profiled_at.all()
        for name, found in sorted(tables.items(), key=lambda item: (last[item[0]][0], item[1].rows or 0)):
            if stop and stop.is_set():
                return
            if not found.listed or found.problem:
                continue
            stamp = f"{found.table_id} {found.listed.updated} {found.rows} {len(found.history)}"
            failed = f"{stamp} {time.time() // RETRY_SECONDS}"
            if done.get(name) == failed or (done.get(name) == stamp and name in kept):
                continue
            cells = ((found.rows or 0) - last[name][1]) * len(found.listed.columns)
            if found.listed.topic and 0 <= cells < FEW_CELLS and (turns := turns - 1) < 0:
                continue
            try:
                _updated(project, name, stop=stop)
            except Exception as error:  # one table must not hold up the others
                if stop and stop.is_set():
                    return
                log.warning("Table %s has no up-to-date profile. %s", name, error)
                stamp = failed
            shelves.profiled.put(name, "", stamp)
            shelves.profiled_at.put(name, (time.time(), found.rows or 0))


def profile_table(project: Project, principal: Principal, name: str) -> Profile:
    """Up to date, whatever that costs. That of a view is computed each time, and only for an administrator."""
    from reservoir.access.rights import rights_of
    from reservoir_imp.catalogue.profiling import view_profile

    rights = None if principal.local else rights_of(project, principal, committed=True)
    if rights and not rights.reads(name):
        raise Forbidden(
            f"{principal.name} may not read {name}, and so not its profile. Ask an owner for a grant."
        )
    profile = _updated(project, name) if is_table_name(name) and not name.endswith(REJECTS) else None
    if not profile and not principal.admin:
        raise Forbidden(f"{name} is no stored table, and only an administrator may profile a view. Ask one.")
    profile = profile or view_profile(project, name)
    columns = list(dict.fromkeys(part.column for part in profile.columns))
    if rights and not (columns := rights.plain_columns(name, columns)):
        raise Forbidden(f"{principal.name} sees no column of {name} in full. Ask an owner for a wider grant.")
    return shown_profile(project, principal, profile, columns)


def cheap_profile(project: Project, name: str) -> Profile | None:
    """Brought up to date if that is quick. It checks no rights."""
    with suppress(ReservoirError):  # the rest of a page is still worth showing
        return _updated(project, name, most_cells=CHEAP_CELLS)
    return None


def shown_profile(
    project: Project, principal: Principal, profile: Profile, columns: Collection[str]
) -> Profile:
    """Of these columns alone. The audit log notes that it was shown."""
    if not principal.local:
        record(project, principal, "profile", profile.table, ", ".join(columns))
    plain = set(columns)
    return replace(profile, columns=tuple(part for part in profile.columns if part.column in plain))


def drop_profile(project: Project, name: str) -> None:
    """Erase every value that the catalogue holds of a table. An update under way is waited for."""
    with _lock(project, name, wait=True), suppress(FileNotFoundError):
        shutil.rmtree(_root(project) / name)


def _root(project: Project) -> Path:
    return project.state.folder("marketplace", "profiles")


def _lock(project: Project, name: str, wait: bool) -> FileLock:
    if not is_table_name(name):
        raise ReservoirError(f"`{name}` is not a table name. Use lower-case letters, digits and `_`.")
    return FileLock(project.state.folder("marketplace", "profiling") / name, timeout=-1 if wait else 0)


def _updated(
    project: Project, name: str, most_cells: float = math.inf, stop: threading.Event | None = None
) -> Profile | None:
    """None if there is no such table. With a limit, the profile may be stale or missing instead."""
    from reservoir.lake.job_tables import Published
    from reservoir_imp.catalogue.profiling import advanced, read_sketches
    from reservoir_imp.catalogue.sketches import encode

    folder, new = _root(project) / name, None
    with suppress(Timeout), _lock(project, name, wait=most_cells == math.inf):
        # Only under the lock, or we might store the values of a version from before a purge.
        if not (head := Published(project.lake).snapshot(name)) or head.facts.is_view:
            return None
        if (stored := _read(folder, head.table_id)) and stored.version == head.version:
            return stored
        folder.mkdir(exist_ok=True)
        if new := advanced(project, head, read_sketches(folder / "sketches"), most_cells, stop):
            replace_file(folder / "sketches", encode(new))
            replace_file(
                folder / "profile", msgspec.json.encode(_Stored(head.table_id, profile := new.profile(name)))
            )
            return profile
    if (head := Published(project.lake).snapshot(name)) and (stored := _read(folder, head.table_id)):
        return replace(stored, stale=stored.version != head.version)
    return None


def _read(folder: Path, table_id: str) -> Profile | None:
    """A table that was created anew has nothing to do with the earlier one's values."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        stored = msgspec.json.decode((folder / "profile").read_bytes(), type=_Stored)
        return stored.profile if stored.table_id == table_id else None
    return None
