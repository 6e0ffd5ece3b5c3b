"""A table's commits, in plain words."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from reservoir.lake.columns import Columns
from reservoir.lake.facts import Facts
from reservoir.lake.snapshot import Snapshot
from reservoir.project import Project
from reservoir.upkeep.columns import schema_changes
from reservoir.upkeep.delta_log import DeltaLog
from reservoir.upkeep.reports import moment


@dataclass(frozen=True)
class Entry:
    version: int
    time: datetime | None
    operation: str  # Delta's own name for it
    note: str


def table_history(project: Project, name: str, limit: int) -> list[Entry]:
    """The newest commits first, whichever program made them."""
    head = project.lake.existing(name)
    with head.folder.errors("read the history"):
        commits = list(head.handle.history(limit))
    entries = []
    facts: Facts | None = None
    for commit in reversed(commits):
        if recorded := _recorded_facts(commit, name):
            facts = facts or _facts_before(project, head, commit["version"])
        note = commit.get("userMetadata") or _described(commit, facts, recorded)
        facts = recorded or facts
        time = moment(commit["timestamp"]) if "timestamp" in commit else None
        entries.append(Entry(commit["version"], time, commit.get("operation", ""), note))
    return entries[::-1]


def _recorded_facts(commit: Mapping[str, Any], name: str) -> Facts | None:
    parameters = commit.get("operationParameters", {})
    properties = json.loads(parameters.get("metadata", "{}")).get("configuration")
    properties = properties or json.loads(parameters.get("properties", "{}"))
    return Facts.read(properties, name) if "reservoir.table" in properties else None


def _facts_before(project: Project, head: Snapshot, version: int) -> Facts | None:
    """None for the oldest commit in the log."""
    if version <= DeltaLog(head.folder).oldest_version:
        return None
    before = project.lake.table(head.name).open(version - 1)
    return before.facts if before else None


def _described(commit: Mapping[str, Any], before: Facts | None, after: Facts | None) -> str:
    operation, parameters = commit.get("operation", "unknown"), commit.get("operationParameters", {})
    if after and operation == "CREATE TABLE":
        periods = "" if after.is_view else f", with a period for each {after.period}"
        return f"created the table for {after.writer}{periods}"
    if after:
        return (before and "; ".join(_changes(before, after))) or "recorded the table's columns"
    if operation == "SET TBLPROPERTIES":
        changed = json.loads(parameters.get("properties", "{}"))
        return "set " + ", ".join(f"{key} to {value}" for key, value in sorted(changed.items()))
    plain = {"ADD COLUMN": "made the new columns visible to other Delta readers", "WRITE": "added files"}
    return plain.get(operation, str(operation).lower())


def _changes(before: Facts, after: Facts) -> Iterator[str]:
    if len(after.topic_ids) > len(before.topic_ids):
        yield f"began epoch {len(after.topic_ids) - 1}, for a topic of a new id"
    if after.mended and not before.mended:
        yield "began to record deletions and rewinds"
    for gap in after.gaps:
        if gap not in before.gaps:
            yield f"recorded the gap at offsets {gap.start}-{gap.stop - 1} of partition {gap.partition}"
    known = _fields(before.columns)
    added = (label for stored, label in _fields(after.columns).items() if stored not in known)
    if fresh := [f"`{label}`" for label in dict.fromkeys(added) if label not in known.values()]:
        yield f"added {', '.join(fresh)}"
    told = set(schema_changes(before.columns))
    yield from (change.rstrip(".") for change in schema_changes(after.columns) if change not in told)
    if schemas := _schemas(after) - _schemas(before):
        yield f"first saw schema {', '.join(map(str, sorted(schemas)))}"


def _fields(columns: Columns, stored: str = "", shown: str = "") -> dict[str, str]:
    """The path that queries use, by the path in the files."""
    found: dict[str, str] = {}
    for column in columns:
        name, label = stored + column.name, shown + column.label
        found |= {name: label, **_fields(column.type.innermost.fields, f"{name}.", f"{label}.")}
    return found


def _schemas(facts: Facts) -> set[int]:
    return {schema_id for column in facts.columns for schema_id in column.schema_ids if schema_id >= 0}
