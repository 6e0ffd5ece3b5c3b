"""What a remote caller's SQL may be, and how long it may run."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from reservoir.errors import ReservoirError
from reservoir.query.trees import nodes, parsed
from reservoir.views import AS_OF

LISTS_TABLES = re.compile(
    r"\bshow\s+(all\s+)?tables\b|\binformation_schema\b|\bduckdb_(tables|views|columns)\b", re.I
)
PURE_TABLES = ("generate_series", "json_each", "json_tree", "range", "unnest")
NOTHING_FETCHED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
}
_MISSING = re.compile(r"Catalog Error: Table (?:Function )?with name \"?(.+?)\"? does not exist", re.DOTALL)
# In `WITH t AS (FROM t)`, the inner name is the table's. DuckDB sees a circle while it has no such table.
_SHADOWED = re.compile(r"Binder Error: Circular reference to CTE \"(.+?)\"", re.DOTALL)
_BUILT_IN = re.compile(r"\b(?:pg|sqlite|duckdb|pragma)_\w+")


def missing_in(error: duckdb.Error) -> re.Match[str] | None:
    """Its group is the table that DuckDB lacks."""
    return _MISSING.match(str(error)) or _SHADOWED.match(str(error))


def built_ins_in(sql: str) -> set[str]:
    """The words that may name one of DuckDB's own views, such as `pg_settings`: it never misses those."""
    return set(_BUILT_IN.findall(sql.lower()))


def statements_in(database: duckdb.DuckDBPyConnection, sql: str) -> list[duckdb.Statement]:
    if not (statements := database.extract_statements(sql)):
        raise ReservoirError("The query is empty. Give one such as `select * from flights limit 10`.")
    return statements


def require_reading(database: duckdb.DuckDBPyConnection, sql: str) -> Any:
    """DuckDB may write wherever it may read, so a remote caller gets one plain query. Gives its parse tree."""
    tree = parsed(database, sql)
    kinds = {node["type"] for node in nodes(tree) if str(node.get("type")).endswith("_NODE")}
    reading = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
    if len(tree.get("statements", [])) != 1 or not kinds <= reading:
        raise ReservoirError("Over HTTP, send one SELECT statement. Run others with `reservoir query`.")
    for node in nodes(tree):
        function = node["function"].get("function_name", "") if node.get("type") == "TABLE_FUNCTION" else None
        if function is not None and function not in PURE_TABLES and not function.lower().endswith(AS_OF):
            raise ReservoirError(
                f"Over HTTP, the only table functions are {', '.join(PURE_TABLES)}. "
                "Use others with `reservoir query`, or in a view."
            )
    return tree


@contextmanager
def time_limit(
    seconds: float | None, stop: Callable[[], object], cancel: threading.Event | None = None
) -> Iterator[None]:
    """Past the limit, or once `cancel` is set, `stop` is called until the block ends.

    A failure past the limit is told as the time-out.
    """
    if seconds is None:
        yield
        return
    ended, late = threading.Event(), threading.Event()

    def watch() -> None:
        due = time.monotonic() + seconds
        wait = 0.05 if cancel else float(seconds)
        while not ended.wait(wait):
            if time.monotonic() >= due:
                late.set()
            if late.is_set() or (cancel and cancel.is_set()):
                stop()
            wait = 0.05  # an interrupt is lost if it falls between two statements

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    except Exception:
        if not late.is_set():
            raise
        raise ReservoirError(
            f"The query was stopped at its time limit of {seconds:g} s. Narrow it, or ask an "
            "administrator to raise the limit under `[access]`."
        ) from None
    finally:
        ended.set()
        watcher.join()
