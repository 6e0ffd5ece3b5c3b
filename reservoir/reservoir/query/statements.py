"""What a remote caller's SQL may be, and how long it may run."""

import re
import threading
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
def time_limit(seconds: float, stop: Callable[[], object]) -> Iterator[None]:
    """Past the limit, `stop` is called until the block ends. Its failure is then told as the time-out."""
    ended, late = threading.Event(), threading.Event()

    def watch() -> None:
        wait = seconds
        while not ended.wait(wait):
            late.set()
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
