"""Erases values from what a project keeps in `data/` beside its lake: logs, the store and spilled rows."""

import mmap
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
import sqlalchemy
from msgspec.structs import replace

from reservoir.access.terms import Grant
from reservoir.erasure.traces import Traces, finder
from reservoir.jobs.history.reports import RunReport
from reservoir.log_format import JSON_HEAD
from reservoir.project import Project
from reservoir.store import tables
from reservoir.store.database import transaction, vacuum

Finder = re.Pattern[bytes]
_DETAIL = re.compile(rb'"detail":"([^"\\\n]*(?:\\.[^"\\\n]*)*)')
_TOLD_APART = ("kafka", "sandboxes", "purges")  # the report names the first two whatever they hold


def erase_from_state(project: Project, traces: Traces, began: float) -> list[str]:
    """Returns a sentence for each grant that had to change."""
    values = finder(traces.all_values())
    erase_from_logs(project, values)
    for path in project.state.folder("audit").glob("*.jsonl"):
        with _mapped(path, "r+b") as content:
            for span in [detail.span(1) for detail in _DETAIL.finditer(content)]:
                _blank(content, values, *span)
    with transaction(project) as connection:
        _erase_from_runs(connection, values)
        changed = _void_grants(connection, finder(traces.telling()))
    vacuum(project)
    _drop_spilled(project, began)
    return changed


def erase_from_logs(project: Project, values: Finder) -> None:
    """A line of JSON keeps its time and index, so that it stays JSON."""
    for path in project.state.folder("logs").glob("*.log*"):
        with _mapped(path, "r+b") as content:
            heads = [edge for head in JSON_HEAD.finditer(content) for edge in head.span()]
            for span in zip([0, *heads[1::2]], [*heads[::2], len(content)], strict=True):
                _blank(content, values, *span)


def files_that_mention(project: Project, traces: Traces) -> list[str]:
    """The files in `data/` whose bytes still spell an identifier, such as those of a document or a comment."""
    data, values = project.state.folder(), finder(sorted(traces.identifiers.intersection(traces.telling())))
    apart = {Path(project.lake.folder.uri), data / "cache", *(data / name for name in _TOLD_APART)}
    tops = [top for top in data.iterdir() if top not in apart] if traces.identifiers else []
    found = []
    for path in (path for top in tops for path in (top, *top.rglob("*")) if path.is_file()):
        with _mapped(path, "rb") as content:
            found += [str(path.relative_to(project.root))] * bool(values.search(content))
    return sorted(found)


@contextmanager
def _mapped(path: Path, mode: str) -> Iterator["mmap.mmap | bytearray"]:
    """A change of bytes in place loses nothing that a running process appends meanwhile."""
    try:
        with path.open(mode) as file:
            content = mmap.mmap(
                file.fileno(), 0, access=mmap.ACCESS_READ if mode == "rb" else mmap.ACCESS_WRITE
            )
    except (FileNotFoundError, ValueError):  # it is gone, or empty
        yield bytearray()
        return
    with closing(content):
        yield content
        content.flush()


def _blank(content: "mmap.mmap | bytearray", values: Finder, start: int, end: int) -> None:
    for first, last in [match.span() for match in values.finditer(content, start, end)]:
        content[first:last] = b"*" * (last - first)


def _blanked(text: str, values: Finder) -> str:
    return values.sub(b"***", text.encode()).decode()


def _erase_from_runs(connection: sqlalchemy.Connection, values: Finder) -> None:
    logs, runs = tables.job_logs, tables.job_runs
    for row, text in connection.execute(sqlalchemy.select(logs.c.id, logs.c.text)).all():
        if (blanked := _blanked(text, values)) != text:
            connection.execute(logs.update().filter_by(id=row).values(text=blanked))
    for row, text in connection.execute(sqlalchemy.select(runs.c.id, runs.c.report)).all():
        if values.search(text.encode()):
            report = msgspec.json.decode(text, type=RunReport)
            for step in report.steps:
                step.error = step.error and _blanked(step.error, values)
            report = replace(report, error=report.error and _blanked(report.error, values))
            connection.execute(
                runs.update().filter_by(id=row).values(report=msgspec.json.encode(report).decode())
            )


def _void_grants(connection: sqlalchemy.Connection, values: Finder) -> list[str]:
    """Without its value a filter might give more, as `email <> '***'` would. So it gives nothing."""
    said, grants = [], tables.grants
    for grantee, resource, record in connection.execute(sqlalchemy.select(grants)).all():
        grant = msgspec.json.decode(record, type=Grant)
        if (where := grant.terms.where) and (blanked := _blanked(where, values)) != where:
            void = replace(grant, terms=replace(grant.terms, where="false"), condition="false")
            chosen = grants.update().filter_by(grantee=grantee, resource=resource)
            connection.execute(chosen.values(record=msgspec.json.encode(void).decode()))
            said.append(
                f"The grant of {resource} to {grantee} had the filter `{blanked}`, which named a purged value. "
                "It now gives no rows: grant it again."
            )
    return said


def _drop_spilled(project: Project, began: float) -> None:
    """What killed processes have left. A living one removes its own."""
    files = [path for path in project.state.folder("spill").rglob("*") if path.is_file()]
    processes = psutil.process_iter(["open_files"]) if files else ()
    in_use = {file.path for process in processes for file in process.info["open_files"] or ()}
    for path in files:
        with suppress(FileNotFoundError):
            if str(path.resolve()) not in in_use and path.stat().st_mtime < began:
                path.unlink()
