"""Restoring a backup into a project's folder, which may be empty or missing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from reservoir.access.origins import untraced_marker
from reservoir.durable import replace_file, sync_folder
from reservoir.errors import ReservoirError
from reservoir.lake.snapshot import Snapshot
from reservoir.project import RESTORING, SETTINGS_FILE, Project, open_project, settings_in
from reservoir.state import LocalState
from reservoir.store.copying import count_rows, import_store, migrate_file
from reservoir.store.database import FILE, awaits_move, configured
from reservoir.store.sqlite import Damaged
from reservoir.versions import check_data_folder
from reservoir_deploy import broker
from reservoir_deploy.backup import archive, inventory
from reservoir_deploy.backup.archive import Advance, Manifest
from reservoir_deploy.backup.placing import Placing
from reservoir_deploy.backup.saving import PROJECT, STORE, STREAMS
from reservoir_deploy.backup.standing import jobs_beyond, lake_heads
from reservoir_deploy.backup.stream_restoring import restore_streams
from reservoir_deploy.backup.streams import Streams
from reservoir_deploy.lock import claim
from reservoir_deploy.sandbox.wardens import find_warden
from reservoir_deploy.status import read_status


class Restored(msgspec.Struct):
    project: str
    created: datetime
    replaces: list[str]
    done: bool = False
    set_aside: str | None = None  # the folder that holds the replaced files
    paused: list[str] = []  # connectors that would repeat records, or no longer ran
    notes: list[str] = []


def restore(
    root: Path,
    file: Path,
    *,
    overwrite: bool = False,
    keep_settings: bool = False,
    only: Literal["store", "kafka"] | None = None,
    advance: Advance = lambda size: None,
) -> Restored:
    """Without `overwrite`, nothing is done if anything would be replaced. A restore that stops can be repeated."""
    manifest = archive.read_manifest(file)
    _check_items(file, manifest)
    if (keep_settings or only) and not (root / SETTINGS_FILE).is_file():
        raise ReservoirError(f"{root} has no {SETTINGS_FILE} to keep. Restore all of the backup instead.")
    root.mkdir(parents=True, exist_ok=True)
    check_data_folder(root / "data")
    with _stopped(LocalState(root / "data")) as (lock, staging):
        archive.extract(file, manifest, staging, advance)
        migrate_file(staging / STORE)
        if keep_settings:
            shutil.copyfile(root / SETTINGS_FILE, staging / PROJECT / SETTINGS_FILE)
        project = _as_it_is(root, only) if only else _as_it_will_be(root, staging / PROJECT)
        if only and manifest.project != project.name:
            raise ReservoirError(
                f"{file} is a backup of project {manifest.project}, not of {project.name}. Name another file."
            )
        heads = [] if only == "store" else list(lake_heads(project))
        streams = None if only == "store" else _streams(project, file, staging / STREAMS, heads)
        placing = None if only else Placing(staging / PROJECT, root)
        stored, is_damaged = ([], False) if only == "kafka" else _in_store(project)
        files = [ascii(str(path))[1:-1] for path in placing.replaced] if placing else []
        result = Restored(manifest.project, manifest.created, [*files, *stored])
        if result.replaces and not overwrite:
            return result
        aside = root / "data" / "replaced" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        jobs = jobs_beyond(project, heads, manifest.created) if placing else set()
        if only != "store":
            replace_file(root / "data" / RESTORING, (only or "").encode())
        if placing:
            result.notes += _close_jobs(project, jobs)
            placing.place(aside)
        if stored and (local := root / "data" / FILE).exists():
            (aside / "data").mkdir(parents=True, exist_ok=True)
            (shutil.move if is_damaged else shutil.copy)(local, aside / "data" / FILE)
        if only != "kafka":
            import_store(project, staging / STORE)
        if streams:
            result.paused = restore_streams(project, streams, heads, lock, result.notes)
        (root / "data" / RESTORING).unlink(missing_ok=True)
        sync_folder(root / "data")
    result.done, result.set_aside = True, str(aside) if aside.exists() else None
    return result


def _as_it_will_be(root: Path, staged: Path) -> Project:
    try:
        return Project(root, settings_in(staged))
    except (
        ReservoirError
    ):  # a file of secrets that the settings name is in the backup only if it was included
        return Project(root, settings_in(root, staged / SETTINGS_FILE))


def _as_it_is(root: Path, only: str) -> Project:
    """A restore of one part may finish an interrupted one of that part, but no other."""
    marker = root / "data" / RESTORING
    if marker.exists() and marker.read_text() == only:
        return Project(root, settings_in(root))
    return open_project(root)


def _check_items(file: Path, manifest: Manifest) -> None:
    """A backup holds only what `back_up` takes: nothing for the lake, and no link that a role would follow."""
    data, needed = PurePosixPath(PROJECT, "data"), {STORE, f"{PROJECT}/{SETTINGS_FILE}"}
    for item in manifest.items:
        path = item.path
        if path.is_relative_to(data):
            inner = path.relative_to(data)
            fits = inventory.is_saved(inner) and (item.kind != "link" or inventory.may_be_link(inner))
        elif str(path) in (*needed, STREAMS):
            fits = item.kind == "file"
        else:
            fits = path.parts[0] == PROJECT and len(path.parts) > 1 + (item.kind == "link")
        if not fits:
            raise archive.damaged(file, f"no backup holds {item.name}")
    if lacking := needed - {item.name for item in manifest.items}:
        raise archive.damaged(file, f"it lacks {min(lacking)}")


@contextmanager
def _stopped(state: LocalState) -> Iterator[tuple[int, Path]]:
    """Keeps the stack from starting. Yields its lock, and an empty folder."""
    has_sandboxes = any(find_warden(state, name) for name in state.names_in("sandboxes"))
    if read_status(state).state != "stopped" or has_sandboxes:
        raise ReservoirError(
            "This project is running, so nothing was restored. Run `reservoir down`, and stop every "
            "`reservoir run`. `reservoir status` shows what is left."
        )
    with claim(state) as lock:
        shutil.rmtree(state.folder("restore"))
        try:
            yield lock, state.folder("restore")
        finally:
            shutil.rmtree(state.folder("restore"))


def _close_jobs(project: Project, jobs: set[str]) -> list[str]:
    for job in jobs:
        replace_file(untraced_marker(project, job), b"")
    return [
        f"Job {job} has written since the backup, and what it read is unknown, so its tables are now shown only "
        f"by their own grants. If it has read nothing new, delete {untraced_marker(project, job)}."
        for job in sorted(jobs)
    ]


def _streams(project: Project, file: Path, path: Path, heads: list[Snapshot]) -> Streams | None:
    """Finds out now, before anything is changed, if Kafka cannot be had."""
    if project.settings.kafka.read_only or not (path.exists() or any(head.facts.topic for head in heads)):
        return None
    try:
        streams = msgspec.json.decode(path.read_bytes(), type=Streams) if path.exists() else Streams()
    except msgspec.DecodeError as error:
        raise archive.damaged(file, f"{STREAMS}: {error}") from None
    if reason := broker.obstacle(project):
        raise ReservoirError(reason)
    if not project.settings.local_broker:
        project.cluster().topic_names()
    return streams


def _in_store(project: Project) -> tuple[list[str], bool]:
    """What the store would lose, and whether it is a damaged file."""
    try:
        rows, moves = count_rows(project), awaits_move(project)
    except Damaged:
        return [f"data/{FILE}, which is damaged"], True
    held = [f"the {rows:,} rows of the store, {configured(project).name}"] if rows else []
    return held + [f"data/{FILE}, which is no longer used"] * moves, False
