"""Drops what unfinished runs have staged from purged tables. Each such job starts afresh next time."""

from collections.abc import Collection
from pathlib import Path

from reservoir.errors import Unavailable
from reservoir.jobs.journal import Pin, read_journal
from reservoir.jobs.loader import job_files
from reservoir.jobs.resources import job_lock
from reservoir.jobs.stage import Stage
from reservoir.lake.job_tables import JOBS, folder_name, is_publishing
from reservoir.project import Project
from reservoir.query.time_travel import split_at


def drop_staged_runs(project: Project, tables: Collection[str]) -> None:
    """Waits for the runs that are reading these tables."""
    names = {folder_name(path.stem): path.stem for path in job_files(project)}
    for entry in project.lake.folder.list(JOBS):
        job = names.get(entry.base_name, entry.base_name)
        if _stages(project, entry.base_name, tables):
            with job_lock(project, job):
                if is_publishing(project.lake, job):
                    raise Unavailable(f"Job {job} was stopped while it published. Run it, to finish that.")
                for stage in _stages(project, entry.base_name, tables):
                    stage.remove()


def _stages(project: Project, job_folder: str, tables: Collection[str]) -> list[Stage]:
    folder = project.lake.folder / JOBS / job_folder
    local = Path(folder.uri) if folder.local else project.state.folder("jobs", "staged") / job_folder
    runs = {entry.base_name for entry in folder.list()} | {path.name for path in local.glob("*")}
    stages = (Stage(folder / run, local / run) for run in runs if run.startswith("run-"))
    return [stage for stage in stages if _may_hold(stage, tables)]


def _may_hold(stage: Stage, tables: Collection[str]) -> bool:
    """A run that has pinned nothing may have been killed just before it said so."""
    read = {split_at(entry.label)[0] for entry in read_journal(stage) if isinstance(entry, Pin)}
    return not read or not read.isdisjoint(tables)
