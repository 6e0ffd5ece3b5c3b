"""Taking a backup, whether or not the stack runs."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path, PurePosixPath

import msgspec

from reservoir.errors import ReservoirError
from reservoir.lineage import all_edges
from reservoir.project import Project
from reservoir.store.copying import export_store
from reservoir.store.database import awaits_move
from reservoir_deploy.backup import archive, inventory
from reservoir_deploy.backup.archive import Advance, Writer
from reservoir_deploy.backup.stream_saving import save_streams

PROJECT, STORE, STREAMS = "project", "store.db", "kafka.json"  # the archive's parts


class Saved(msgspec.Struct, frozen=True):
    file: str
    size: int
    files: int
    left_out: list[str]  # what lies in the project's folder, and is not Reservoir's
    notes: list[str]


def back_up(
    project: Project, file: Path, include: Iterable[Path] = (), advance: Advance = lambda size: None
) -> Saved:
    """`include` names further files and folders of the project. Its earlier backup at `file` is replaced."""
    file, data = file.resolve(), project.state.folder()
    own = sorted({path for pattern in inventory.PROJECT_FILES for path in project.root.glob(pattern)})
    own += [_included(project, path) for path in include]
    _check_target(file, project.name, [data, *own])
    notes: list[str] = []
    lake = Path(project.lake_uri())

    def skip(path: PurePosixPath) -> bool:
        return path.name == "__pycache__" or project.root / path.relative_to(PROJECT) == lake

    with (
        archive.writing(file, project.name, advance) as writer,
        tempfile.TemporaryDirectory(dir=project.state.folder("spill")) as scratch,
    ):
        edges = [] if awaits_move(project) else all_edges(project)
        if streams := save_streams(project, edges, notes):
            writer.add_bytes(STREAMS, msgspec.json.encode(streams))
        # The store before the files: whatever it names was written before it, and so is found.
        export_store(project, Path(scratch, STORE))
        writer.add_tree(STORE, Path(scratch, STORE))
        for path in own:
            writer.add_tree(f"{PROJECT}/{path.relative_to(project.root)}", path, skip)
        strange = _add_data(writer, data, Path(scratch))
        notes += _unread(writer.unread)
    strange += (path for path in sorted(project.root.iterdir()) if path not in (*own, data, file))
    left_out = [ascii(str(path.relative_to(project.root)))[1:-1] for path in strange if path != lake]
    files = sum(item.kind == "file" for item in writer.items.values())
    return Saved(str(file), file.stat().st_size, files, left_out, notes)


def _included(project: Project, given: Path) -> Path:
    path = Path(os.path.normpath(project.root / given))
    if project.root not in path.parents or path.is_relative_to(project.root / "data") or not path.exists():
        raise ReservoirError(
            f"Cannot include {given}. Name a file or folder that lies in {project.root}, outside data/."
        )
    return path


def _check_target(file: Path, project: str, saved: list[Path]) -> None:
    if not file.parent.is_dir():
        raise ReservoirError(f"There is no folder {file.parent}. Create it, or name another file.")
    if inside := next((path for path in saved if file.is_relative_to(path.resolve())), None):
        raise ReservoirError(
            f"{file} lies in {inside}, which is what the backup saves. Name a file elsewhere."
        )
    if file.exists():
        try:
            owner = archive.read_manifest(file).project
        except (ReservoirError, IsADirectoryError):
            raise ReservoirError(
                f"{file} exists, and is not a backup to replace. Name another file."
            ) from None
        if owner != project:
            raise ReservoirError(
                f"{file} is a backup of project {owner}, not of {project}. Name another file."
            )


def _add_data(writer: Writer, data: Path, scratch: Path) -> list[Path]:
    """Returns what the inventory does not know."""
    strange, top = [], PurePosixPath(PROJECT, "data")
    for part in inventory.parts_of(data):
        if str(part) in inventory.DATABASES:
            writer.add_tree(str(top / part), _snapshot(data / part, scratch / part.name))
        elif inventory.is_saved(part):
            writer.add_tree(
                str(top / part), data / part, lambda path: inventory.is_left_out(path.relative_to(top))
            )
        elif not inventory.is_known(part):
            strange.append(data / part)
    for path in (item.path for item in writer.items.values() if item.kind == "link"):
        if path.is_relative_to(top) and not inventory.may_be_link(path.relative_to(top)):
            raise ReservoirError(
                f"{data / path.relative_to(top)} is a link, which could not be restored. Put the file in its place."
            )
    return strange


def _unread(names: list[str]) -> list[str]:
    """No member of a sandbox can make the backup fail."""
    paths = [name.removeprefix(f"{PROJECT}/") for name in names]
    if ours := [path for path in paths if not path.startswith("data/sandboxes/")]:
        raise ReservoirError(f"Cannot read {ours[0]}, so no backup was made. Check its permissions.")
    return [f"Not saved, as it cannot be read or lies too deep: {path[:200]}" for path in paths[:20]]


def _snapshot(database: Path, copy: Path) -> Path:
    """Without free pages, which may hold what was deleted."""
    try:
        with closing(sqlite3.connect(database, timeout=60)) as source:
            [(mode,)] = source.execute("PRAGMA journal_mode")
            source.execute("VACUUM INTO ?", (str(copy),))
        with closing(sqlite3.connect(copy)) as target:
            target.execute(f"PRAGMA journal_mode = {mode}")
    except sqlite3.Error as error:
        raise ReservoirError(f"Could not back up {database}: {error}. Check the file and its disk.") from None
    return copy
