"""`FROM t AT (VERSION => 3)` and `FROM t AT (TIMESTAMP => ...)`."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import duckdb

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.sql import name
from reservoir.query.trees import nodes, parsed, written
from reservoir.views import AS_OF

if TYPE_CHECKING:
    from reservoir.lake.snapshot import Snapshot

AT = "@"
ERASED_BEFORE = "reservoir/purge/first"  # a mark: the first version whose files a purge has left


def without_at(database: duckdb.DuckDBPyConnection, sql: str, calls: bool = False) -> str:
    """Turn each `t AT (...)` into a table named `t@3` or `t@2024-01-31T00:00:00+00:00`.

    With `calls`, a view that takes a time, as in `FROM t_as_of(...)`, is named likewise.
    """
    if not re.search(r"\bat\s*\(", sql, re.IGNORECASE) and not (calls and AS_OF in sql.lower()):
        return sql
    tree = parsed(database, sql)
    for node in list(nodes(tree)) if calls else []:
        if node.get("type") == "TABLE_FUNCTION" and node["function"]["function_name"].lower().endswith(AS_OF):
            _call_as_at(database, node)
    travelling = [node for node in nodes(tree) if node.get("type") == "BASE_TABLE" and node.get("at_clause")]
    for node in travelling:
        node["alias"] = node["alias"] or node["table_name"]
        node["table_name"] += AT + _moment(database, node["at_clause"])
        node["qualified_name"]["path"][-1] = node["table_name"]
        node["at_clause"] = None
    return written(database, tree) if travelling else sql


def _call_as_at(database: duckdb.DuckDBPyConnection, call: Any) -> None:
    view, arguments = call["function"]["function_name"], call["function"]["arguments"]
    if len(arguments) != 1:
        raise ReservoirError(f"{view} takes a time, as in `FROM {view}('2024-01-31')`.")
    table = parsed(database, f"FROM {name(view)}")["statements"][0]["node"]["from_table"]
    table |= {key: call[key] for key in ("alias", "sample", "column_name_alias")}
    call.clear()
    call |= table | {"at_clause": {"unit": "TIMESTAMP", "expr": arguments[0]["expression"]}}


def split_at(label: str) -> tuple[str, str, str]:
    """A name that `without_at` made, as its table, `@` and its moment. Any other name is all table."""
    table, at, moment = label.partition(AT)
    ours = re.fullmatch(r"[0-9]+|[0-9-]{10}t[0-9:.]+\+00:00", moment)
    return (table, at, moment) if ours else (label, "", "")


def _moment(database: duckdb.DuckDBPyConnection, clause: Any) -> str:
    tree = parsed(database, "SELECT 1")
    tree["statements"][0]["node"]["select_list"] = [clause["expr"]]
    value = f"({written(database, tree)})"
    by_version = clause["unit"].upper() == "VERSION"
    [(number,)] = database.execute(
        f"SELECT {value}::UINTEGER" if by_version else f"SELECT epoch_us({value}::TIMESTAMPTZ)"
    ).fetchall()
    if number is None:
        raise ReservoirError(f"AT needs a version or a time, but {value} is neither.")
    return (
        str(number)
        if by_version
        else (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=number)).isoformat()
    )


def past_snapshot(project: Project, table: str, moment: str) -> "Snapshot":
    """Refuses a version that was replaced longer ago than `lake.history`, as its files may be gone."""
    latest = project.lake.existing(table)
    at = int(moment) if moment.isdigit() else datetime.fromisoformat(moment.upper())
    horizon = time.time() - project.settings.lake.history
    with latest.folder.errors("read the history"):
        for commit in latest.handle.history():
            made = commit["timestamp"] / 1000
            found = commit["version"] == at if isinstance(at, int) else made <= at.timestamp()
            if found and commit["version"] < (latest.mark(ERASED_BEFORE) or 0):
                raise ReservoirError(
                    f"A purge has erased the versions of table {table} before {latest.mark(ERASED_BEFORE)}. "
                    "Ask for a later one."
                )
            if found and (snapshot := project.lake.table(table).open(commit["version"])):
                return snapshot
            if made < horizon or (isinstance(at, int) and at > latest.version):
                break
    raise ReservoirError(
        f"Table {table} has no version at {moment} within `lake.history` "
        f"({project.settings.lake.history / 86400:g} days). `reservoir table history {table}` lists its versions."
    )
