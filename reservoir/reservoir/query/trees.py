"""SQL as DuckDB parses it."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from reservoir.query.sql import text


def parsed(database: duckdb.DuckDBPyConnection, sql: str) -> Any:
    [(tree,)] = database.execute(f"SELECT json_serialize_sql({text(sql)})").fetchall()
    return json.loads(tree)


def written(database: duckdb.DuckDBPyConnection, tree: Any) -> str:
    [(sql,)] = database.execute(f"SELECT json_deserialize_sql({text(json.dumps(tree))})").fetchall()
    return str(sql)


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every object in parsed JSON."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            pending += node
