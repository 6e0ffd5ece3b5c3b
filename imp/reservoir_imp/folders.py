"""The watched folders. Each names one department, on which grants hang, so no two share a name by accident."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock

from reservoir.durable import replace_file
from reservoir.errors import NotFound, ReservoirError, suggestion
from reservoir.project import SETTINGS_FILE, Project, at_home

LONGEST_NAME = 100


class _Known(NamedTuple):
    path: Path
    # A `reserved` folder only keeps its name from others. An `excluded` one is also left out of the one around it.
    state: Literal["watched", "reserved", "excluded"]


@dataclass(frozen=True)
class Folders:
    watched: dict[str, Path] = field(default_factory=dict)
    excluded: frozenset[Path] = frozenset()
    refused: dict[str, str] = field(default_factory=dict)  # departments of the settings, and what is wrong


def watched_folders(project: Project) -> dict[str, Path]:
    """Each department's folder, with no link in its path."""
    return read_folders(project).watched


def read_folders(project: Project) -> Folders:
    known, configured = _read(project), configured_folders(project)
    watched = {
        name: path
        for name, (path, state) in known.items()
        if state == "watched" and path not in configured.values()
    }
    refused = {}
    for name, path in configured.items():
        if fault := _name_fault(name) or _path_fault(project, path) or _clash(watched, name, path):
            refused[name] = f"[imp] folders names {name!r}, which is not indexed. {fault}"
        else:
            watched[name] = path
    excluded = {path for path, state in known.values() if state == "excluded"} | set(configured.values())
    return Folders(dict(sorted(watched.items())), frozenset(excluded - set(watched.values())), refused)


def configured_folders(project: Project) -> dict[str, Path]:
    return {name: _real(project.root / at_home(path)) for name, path in project.settings.imp.folders.items()}


def remember(
    project: Project, folder: str | os.PathLike[str], department: str | None = None
) -> tuple[str, Path]:
    """Watch a folder from now on, and return its department and its real path."""
    path = _real(at_home(folder))
    if not path.is_dir() and path not in watched_folders(project).values():  # or its documents must go
        what = (
            "is a file. Name the folder that holds it" if path.exists() else "does not exist. Check the path"
        )
        raise ReservoirError(f"Cannot index {shown(path)}: it {what}.")
    if fault := _path_fault(project, path) or (department is not None and _name_fault(department)):
        raise ReservoirError(fault)
    with _changing(project) as known:
        watched = watched_folders(project)
        present = next((name for name in watched if watched[name] == path), None)
        name = department or present or _default_name(known, path)
        if name == present:
            return name, path
        if present and present in project.settings.imp.folders:
            raise ReservoirError(
                f"{shown(path)} is the folder of {present} in {SETTINGS_FILE}. Rename it there."
            )
        joins = name in watched and path.is_relative_to(watched[name])
        has_moved = (
            name in watched and name not in project.settings.imp.folders and not watched[name].exists()
        )
        if name in watched and not (joins or has_moved):
            raise ReservoirError(_clash({name: watched[name]}, name, path))
        known.update({old: _Known(path, "reserved") for old in known if known[old].path == path})
        if not joins:
            known[name] = _Known(path, "watched")
    return name, path


def department_named(project: Project, word: str) -> str:
    """The department that has this name or this folder, and that can be forgotten."""
    watched = watched_folders(project)
    by_path = (name for name, path in watched.items() if path == _real(at_home(word)))
    if not (name := word if word in watched else next(by_path, None)):
        hint = suggestion(word, watched) or " `reservoir imp folders` lists them."
        raise NotFound(f"No watched folder has the department or the path {word!r}.{hint}")
    if configured_folders(project).get(name) == watched[name]:
        raise ReservoirError(
            f"{name} is in [imp] folders of {SETTINGS_FILE}. Take it out there, and run `reservoir imp index`."
        )
    return name


def stop_watching(project: Project, department: str) -> None:
    """Its files do not fall to a folder around it, whose readers may be others."""
    with _changing(project) as known:
        path = known[department].path
        is_nested = any(other in path.parents for other in watched_folders(project).values())
        known[department] = _Known(path, "excluded" if is_nested else "reserved")


def reserve_names(project: Project) -> None:
    """Grants outlive a folder's line in the settings, so its name must never become another's default."""
    if project.settings.imp.folders.keys() - _read(project).keys():
        with _changing(project):
            pass


def has_had_folders(project: Project) -> bool:
    return _file(project).exists()


def is_project_data(folder: str) -> bool:
    """Whether this is the `data/` of any project, which holds secrets and everyone's files."""
    return folder.endswith("/data") and os.path.lexists(folder.removesuffix("data") + SETTINGS_FILE)


def shown(path: str | Path) -> str:
    """A name may hold bytes that are no text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def own_data(project: Project) -> Path:
    return _real(project.root / "data")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a loop of links


def _default_name(known: dict[str, _Known], path: Path) -> str:
    if former := [name for name in known if known[name].path == path]:
        return former[-1]
    stem = "".join(filter(str.isprintable, path.name)).strip()[: LONGEST_NAME - 10].strip() or "documents"
    taken = {name.casefold() for name in known}
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.casefold() not in taken)


def _name_fault(name: str) -> str | None:
    if 0 < len(name) <= LONGEST_NAME and name.isprintable() and name == name.strip():
        return None
    return f"{name!r} cannot name a department. Use 1 to {LONGEST_NAME} printable characters, with no space around."


def _path_fault(project: Project, path: Path) -> str | None:
    if path.is_relative_to(own_data(project)) or any(
        is_project_data(str(up)) for up in (path, *path.parents)
    ):
        return (
            f"{shown(path)} is part of a project's data/, which is never indexed. Keep documents elsewhere."
        )
    return None


def _clash(watched: dict[str, Path], name: str, path: Path) -> str | None:
    if name in watched:
        return (
            f"Department {name} has the folder {shown(watched[name])}, and its readers would also read "
            f"{shown(path)}. Choose another name, or first run `reservoir imp forget`."
        )
    owner = next((other for other in watched if watched[other] == path), None)
    return owner and f"{shown(path)} is the folder of {owner} already. Keep one of the two."


def _file(project: Project) -> Path:
    return project.root / "data" / "marketplace" / "folders.json"


def _read(project: Project) -> dict[str, _Known]:
    if not _file(project).exists():
        return {}
    written = json.loads(_file(project).read_bytes())
    return {name: _Known(project.root / path, state) for name, (path, state) in written.items()}


@contextmanager
def _changing(project: Project) -> Iterator[dict[str, _Known]]:
    """Folders inside the project are written relative to it, so that they move with it."""
    with FileLock(project.state.folder("marketplace") / "folders.lock"):
        known = {name: _Known(path, "reserved") for name, path in configured_folders(project).items()}
        known |= _read(project)
        yield known
        written = {
            name: (str(path.relative_to(project.root) if path.is_relative_to(project.root) else path), state)
            for name, (path, state) in known.items()
        }
        replace_file(_file(project), json.dumps(written).encode())
