"""Reads job files. Every mistake is reported with its file and line."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from reservoir.errors import ReservoirError, suggestion
from reservoir.jobs.graph import in_order
from reservoir.jobs.model import Job, Resource, Step
from reservoir.jobs.rules import require_sound
from reservoir.jobs.step_reader import read_step, resource_name
from reservoir.jobs.when import read_when
from reservoir.jobs.work import EngineName, Function
from reservoir.project import Project, at_home
from reservoir.words import ModelError, Word
from reservoir.yaml_nodes import Node, chosen

JOB_KEYS = ("description", "when", "engine", "resources", "on_failure", "steps", "faust")
RESOURCE_KEYS = ("slots", "timeout")
_SUFFIXES = (".yaml", ".yml")
_ENGINES: dict[str, EngineName] = {"duckdb": "duckdb", "spark": "spark"}


def job_files(project: Project) -> list[Path]:
    found = (project.root / "jobs").glob("[!.]*")
    return sorted(path for path in found if path.suffix in _SUFFIXES and path.is_file())


def files_named(project: Project, name: str) -> list[Path]:
    """Those of `job_files` that define this job, found without listing the folder."""
    paths = (project.root / "jobs" / f"{name}{suffix}" for suffix in _SUFFIXES)
    return [path for path in paths if path.stem == name and name[0] != "." and os.path.isfile(path)]  # noqa: PTH113 (any text may be asked for)


def find_job(project: Project, name_or_path: str | Path) -> Job:
    """By its name, or by its file's path from the current folder, the project or its `jobs/`."""
    named, given = files_named(project, str(name_or_path)), at_home(name_or_path)
    if len(named) > 1:
        raise ReservoirError(f"{named[0]} and {named[1]} are both job {name_or_path}. Rename one.")
    for path in [*named, given, project.root / given, project.root / "jobs" / given]:
        if path.is_file():
            return read_job(path)
    hint = (
        suggestion(given.stem, [path.stem for path in job_files(project)]) or " Jobs are YAML files in jobs/."
    )
    raise ReservoirError(f"There is no job {name_or_path}.{hint}")


def require_own_tables(project: Project, job: Job) -> None:
    """Refuse a table that another file in `jobs/` writes too. A run goes by the table's own record instead."""
    for path in job_files(project):
        try:
            theirs = read_job(path).tables if path.stem != job.name and job.tables else {}
        except ReservoirError:  # it cannot run, so it writes nothing
            continue
        for table in sorted(theirs.keys() & job.tables.keys()):
            raise ModelError(
                job.tables[table].into or Word(table),
                f"Job {path.stem} writes table {table} too, and a table has one writer. Rename one.",
            )


def read_job(path: Path) -> Job:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ReservoirError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_job(content, path)


def parse_job(content: bytes, path: Path) -> Job:
    """The job is named after `path`, which need not exist. None of its code is run."""
    path = path.absolute()
    shown = f"{path.parent.name}/{path.name}"
    if (root := Node.parse(content, shown)) is None:
        raise ModelError(Word("", f"{shown}:1"), "This job is empty. Give it `steps`.")
    fields = root.fields((), JOB_KEYS)
    if ("steps" in fields) == ("faust" in fields):
        raise root.error("A job needs `steps`, or `faust` in their place.")
    steps = _steps(fields["steps"], path.parent) if "steps" in fields else {}
    versions = "\0".join(step.work.version for step in steps.values() if isinstance(step.work, Function))
    job = Job(
        path.stem,
        path,
        read_when(fields.get("when")),
        steps,
        chosen(fields["engine"].word(), _ENGINES, "engine") if "engine" in fields else "duckdb",
        str(fields["description"].text()) if "description" in fields else None,
        _resources(fields["resources"]) if "resources" in fields else {},
        fields.get("on_failure"),
        fields.get("faust"),
        hashlib.sha256(content + versions.encode()).hexdigest(),
    )
    require_sound(job)
    return job


def _steps(node: Node, folder: Path) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    for written, inner in node.entries().items():
        step = read_step(written, inner, folder)
        if steps.setdefault(str(step.name), step) is not step:
            raise ModelError(written, f"Two steps are named `{step.name}`, as SQL ignores case. Rename one.")
    if not steps:
        raise node.error("`steps` is empty. Add one, such as `late: {sql: select * from flights}`.")
    edges = {
        name: [str(read) for read in step.reads if read in steps and read != name]
        for name, step in steps.items()
    }
    return in_order(steps, edges)


def _resources(node: Node) -> Mapping[str, Resource]:
    if not node.is_mapping:
        return {resource_name(word): Resource() for word in node.words()}
    return {resource_name(word): _resource(inner) for word, inner in node.entries().items()}


def _resource(node: Node) -> Resource:
    if not node.is_mapping and node.text():
        return Resource(node.whole(1))
    fields = node.fields((), RESOURCE_KEYS)
    slots = fields["slots"].whole(1) if "slots" in fields else 1
    return Resource(slots, fields["timeout"].seconds() if "timeout" in fields else None)
