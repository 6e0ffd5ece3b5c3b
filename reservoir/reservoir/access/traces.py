"""What a job's runs have read, beyond the tables' names: which tables those were, and which columns."""

from collections.abc import Collection, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from reservoir.access.resources import Resources
from reservoir.durable import replace_file
from reservoir.jobs.model import Job
from reservoir.jobs.sql_text import parse_tree
from reservoir.jobs.work import Sql
from reservoir.lake.job_tables import folder_name
from reservoir.project import Project
from reservoir.query.trees import nodes


class Trace(msgspec.Struct, frozen=True):
    identities: dict[str, str]  # of the stored tables that it read, also through views
    names: frozenset[str] | None  # all that may name a column. None if it may have read any column


def leave_trace(project: Project, job: str, trace: Trace) -> None:
    """Each distinct trace is a file of its own, so runs at the same time lose none."""
    text = msgspec.json.encode(trace, order="deterministic")
    if not (path := _folder(project, job) / f"{sha256(text).hexdigest()}.json").exists():
        replace_file(path, text)


def traces_of(project: Project, job: str) -> list[Trace]:
    files = _folder(project, job).glob("*.json")
    return [msgspec.json.decode(path.read_bytes(), type=Trace) for path in files]


def sources_remain(resources: Resources, traces: Collection[Trace]) -> bool:
    """A table that was made anew is another one, and its grants say nothing of the old one's rows."""
    return all(
        identity in resources.identities(table)
        for trace in traces
        for table, identity in trace.identities.items()
    )


def names_used(job: Job) -> frozenset[str] | None:
    """All that may name a column in a job of SQL steps. None if it can take a column without naming it."""
    names: set[str] = set()
    for step in job.steps.values():
        if job.when.streaming or not isinstance(step.work, Sql):
            return None
        if (tree := parse_tree(str(step.work.select))) is None:
            return None
        if not (step.into or step.topic) and _hands_on(tree):
            tree["select_list"] = []  # the steps that read it name what they take
        tables: set[str] = set()
        for node in nodes(tree):
            if node.get("type") == "ORDER_MODIFIER" and _is_star(
                [one["expression"] for one in node["orders"]]
            ):
                node["orders"] = []  # ORDER BY ALL
            if _takes_unnamed(node):
                return None
            if node.get("type") == "BASE_TABLE":
                tables.add((node["alias"] or node["table_name"]).lower())
            names.update(name.lower() for name in _names_in(node))
        last = (node["column_names"][-1] for node in nodes(tree) if node.get("class") == "COLUMN_REF")
        called = (node["schema"] for node in nodes(tree) if node.get("class") == "FUNCTION")
        if tables.intersection(map(str.lower, [*last, *called])):  # a table's name stands for its whole row
            return None
    return frozenset(names)


def _names_in(node: dict[str, Any]) -> Iterator[str]:
    yield from node.get("using_columns", ())
    yield from node.get("column_names", ())
    if node.get("class") in ("FUNCTION", "WINDOW"):  # as in `pay.abs()`
        yield from (node["catalog"], node["schema"])


def _takes_unnamed(node: dict[str, Any]) -> bool:
    return bool(
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("type") == "PIVOT"
        or node.get("ref_type") == "NATURAL"
        or (node.get("type") == "BASE_TABLE" and (node["column_name_alias"] or node["at_clause"]))
    )


def _hands_on(select: dict[str, Any]) -> bool:
    """Whether it gives some rows of one table, with every column under its own name."""
    return (
        _is_star(select.get("select_list", []))
        and select["from_table"]["type"] == "BASE_TABLE"
        and not (select["modifiers"] or select["group_expressions"])
        and select["aggregate_handling"] == "STANDARD_HANDLING"
    )


def _is_star(expressions: list[dict[str, Any]]) -> bool:
    return [one["class"] for one in expressions] == ["STAR"] and not any(
        expressions[0].get(part) for part in ("alias", "expr", "exclude_list", "replace_list", "rename_list")
    )


def _folder(project: Project, job: str) -> Path:
    return project.state.folder("traces", folder_name(job))
