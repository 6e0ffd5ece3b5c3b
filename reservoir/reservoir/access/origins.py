"""The tables that views and jobs read. Wherever that is not certain, the answer is None."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import duckdb

from reservoir.access.claims import claim_on, set_claim
from reservoir.access.resources import Resources
from reservoir.access.traces import Trace, leave_trace, names_used, traces_of
from reservoir.errors import ReservoirError
from reservoir.jobs.loader import job_files, read_job
from reservoir.jobs.model import Job
from reservoir.jobs.sql_text import outline, parse_tree
from reservoir.jobs.step_reader import check_query
from reservoir.jobs.work import Isolated, Sql
from reservoir.lake.job_tables import folder_name
from reservoir.lineage import Node, upstream
from reservoir.naming import REJECTS
from reservoir.project import Project
from reservoir.query.statements import PURE_TABLES
from reservoir.query.trees import nodes
from reservoir.views import AS_OF
from reservoir.words import Word


@lru_cache(4096)
def named_in(sql: str) -> frozenset[str] | None:
    """The tables and views that one SELECT reads. None if it may read anything else, such as a file."""
    try:
        found, tree = outline(Word(sql)), parse_tree(sql)
    except (ReservoirError, duckdb.Error, RecursionError):
        return None
    timed = {function for function in found.functions if function.endswith(AS_OF)}
    if tree is None or not set(found.functions) <= {*PURE_TABLES, *timed}:
        return None
    names = {*found.names, *timed}
    for node in nodes(tree):
        if node.get("type") == "SHOW_REF" or node.get("function_name") == "json_serialize_plan":
            return None
        if node.get("type") == "BASE_TABLE" and (node["at_clause"] or node["schema_name"]):
            names.add(node["table_name"].lower())
    return frozenset(names)


def view_sql(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace")


def read_by(job: Job) -> set[str] | None:
    """What a job reads as it is written now. Code may read anything, so only SQL steps have an answer."""
    read: set[str] = set()
    for step in job.steps.values():
        if not isinstance(step.work, Sql) or (names := named_in(str(step.work.select))) is None:
            return None
        read |= names - {str(other.name) for other in job.inputs(step)}
        for check in step.checks:  # one that fails quotes a row
            if check.kind == "sql":
                if (names := named_in(str(check_query(check.words[0], step.name)))) is None:
                    return None
                read |= names - set(job.steps)
    return None if job.faust else read


def claimed_work(project: Project, job: Job) -> Isolated | None:
    """One of the job's steps, if a sandbox has a claim on it, and it reads nothing but through that sandbox."""
    claim, work = claim_on(project, job.name), None
    for step in job.steps.values():
        if not (claim and isinstance(work := step.work, Isolated) and work.sandbox == claim.sandbox):
            return None
        queries = (check_query(check.words[0], step.name) for check in step.checks if check.kind == "sql")
        if any(named_in(str(query)) != frozenset({str(step.name)}) for query in queries):
            return None
    return work if isinstance(work, Isolated) else None


def note_run(project: Project, job: Job) -> None:
    """Call before each run. What it took from files or code stays in its tables and logs, however it is edited."""
    if read := read_by(job):
        if not traces_of(project, job.name) and recorded_inputs(project, job.name):
            leave_trace(project, job.name, Trace({}, None))  # it ran before traces were kept
        sources = _stored_behind(Resources(project, committed=True), read - set(job.tables))
        leave_trace(project, job.name, Trace(sources, names_used(job)))
    else:
        untraced_marker(project, job.name).touch()
    if not claimed_work(project, job):
        set_claim(project, job.name, None)


def ever_read_by(project: Project, name: str) -> set[str] | None:
    """What a job of `jobs/` reads now, and what its earlier runs have read."""
    path = next((path for path in job_files(project) if path.stem == name), None)
    if path is None or untraced_marker(project, name).exists():
        return None
    try:
        read = read_by(job := read_job(path))
    except ReservoirError:
        return None
    earlier = recorded_inputs(project, name)
    if not read or any(node.kind != "table" for node in earlier):
        return None
    return (read | {node.name for node in earlier}) - set(job.tables) or None


def recorded_inputs(project: Project, job: str) -> list[Node]:
    return [edge.source for edge in upstream(project, Node("job", job)) if edge.target == Node("job", job)]


def _stored_behind(resources: Resources, names: Iterable[str]) -> dict[str, str]:
    """The identity of each stored table that these names read."""
    found, pending = {}, list(names)
    for name in pending:  # it grows meanwhile
        with suppress(ReservoirError):  # the run itself tells what is wrong with a table
            table = resources.current_of(name) or name.removesuffix(REJECTS)
            if resources.head(table):
                found[table] = str(resources.identity(table))
            elif path := resources.views.get(name):
                pending += (named_in(view_sql(path)) or frozenset()).difference(pending)
    return found


def untraced_marker(project: Project, job: str) -> Path:
    """While this file exists, rights to the job's sources give none to its tables."""
    return project.state.folder("untraced") / folder_name(job)
