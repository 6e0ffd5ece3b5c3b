"""A PIVOT without IN takes its columns from the data. Here Spark finds them, and they are written into the SQL."""

import json
import re
import uuid
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import duckdb

from reservoir.query.relations import Relations
from reservoir.query.sql import listed, text
from reservoir.query.trees import nodes, parsed, written
from reservoir.spark.engine import fetched
from reservoir.spark.refusal import Refused
from reservoir.spark.values import Node

_UNREAD = "this statement", "Give one SELECT, and list a PIVOT's values with IN (...)"
_ENDS = (b")", b";", b"union", b"except", b"intersect")
_VALUES = "SELECT DISTINCT CAST(1 AS VARCHAR) AS found FROM source ORDER BY found"


def with_pivot_values(relations: Relations, sql: str) -> str:
    """Each list is first a mark, so that the SQL parses. From left to right, since one PIVOT may read another."""
    database, marks = relations.database, {span: uuid.uuid4().hex for span in sorted(_unlisted(sql))}
    marked = sql.encode()
    for (start, end), mark in reversed(marks.items()):
        marked = b"%b(%b\n) IN ('%b') %b" % (marked[:start], marked[start:end], mark.encode(), marked[end:])
    if parsed(database, sql := marked.decode())["error"]:
        raise Refused(*_UNREAD)
    for mark in marks.values():
        select = _values_of(database, parsed(database, sql), mark)
        values = [text(value) for (value,) in fetched(relations, select).fetchall() if value is not None]
        if not values:
            raise Refused("a PIVOT that finds no values", "List them with IN (...)")
        sql = sql.replace(text(mark), listed(values))
    return sql


def _unlisted(sql: str) -> Iterator[tuple[int, int]]:
    """Where, in bytes, each expression after a PIVOT's ON begins and ends, unless it has an IN."""
    written_as, first = f"{sql};".encode(), re.compile(rb"\w+|.", re.DOTALL)
    places = [place for place, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
    tokens = [
        (place, found[0].lower())
        for place in [*places, len(written_as) - 1]
        if (found := first.match(written_as, place))
    ]
    for start in (n for n, (_, word) in enumerate(tokens) if word in (b"pivot", b"pivot_wider")):
        level = list(_level(tokens[start:]))
        last_on = max((n for n, (_, word) in enumerate(level) if word == b"on"), default=len(level))
        expression: dict[bytes, int] = {}
        for place, word in level[last_on + 1 :]:
            if word not in (b",", b"using", b"group", b"order", b"limit", b"offset", *_ENDS):
                expression.setdefault(word, place)
                continue
            if expression and b"in" not in expression:
                yield min(expression.values()), place
            if word != b",":
                break
            expression = {}


def _level(tokens: list[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Those outside brackets, up to the one that ends the statement."""
    depth = 0
    for place, word in tokens:
        if not depth:
            yield place, word
            if word in _ENDS:
                return
        depth += (word in (b"(", b"[", b"{")) - (word in (b")", b"]", b"}"))


def _values_of(database: duckdb.DuckDBPyConnection, tree: Node, mark: str) -> str:
    """A query for the values of the marked column, with the CTEs that its PIVOT can see."""

    def is_marked(part: Any) -> bool:
        return mark in json.dumps(part)

    values = parsed(database, _VALUES)
    ctes: dict[str, Node] = {}
    select = values["statements"][0]["node"]
    for node in nodes(tree):
        if "cte_map" in node and is_marked(node):
            earlier = takewhile(lambda cte: not is_marked(cte), node["cte_map"]["map"])
            ctes |= {cte["key"].lower(): cte for cte in earlier}
        for column in filter(is_marked, node["pivots"] if node.get("type") == "PIVOT" else []):
            select["select_list"][0]["child"] = column["pivot_expressions"][0]
            select["from_table"], select["cte_map"]["map"] = node["source"], list(ctes.values())
            return written(database, values)
    raise Refused(*_UNREAD)
