"""Whether SQL gives the same rows however its input is cut into batches."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NoReturn

from reservoir.jobs.sql_text import parse_tree, parser_rows
from reservoir.query.trees import nodes
from reservoir.words import ModelError, Word

Tree = dict[str, Any]
_WINDOW = "Give the step a `window`, or run it as a batch job."
_MODIFIERS = {"DISTINCT_MODIFIER": "DISTINCT", "ORDER_MODIFIER": "ORDER BY"}
_KEEP_THE_LEFT = ("INNER", "LEFT", "SEMI", "ANTI")
_AGGREGATING_MACROS = (
    *("geomean", "geometric_mean", "wavg", "weighted_avg", "variant_group_array"),
    *("json_group_array", "json_group_object", "json_group_structure"),
)


def require_rowwise(sql: Word, streams: Collection[str], what: str) -> None:
    """`streams` are the names that stand for a batch. `what` begins the refusal, as in "Step `late`"."""
    check = _Check(sql, what)
    if (tree := parse_tree(sql)) is None:
        check.refuse("has a PIVOT")
    check.query(tree, frozenset(streams))


def may_reorder(sql: str) -> bool:
    """Whether DuckDB is free to give the result's rows in another order than the input's."""
    mixing = ("JOIN", "SET_OPERATION_NODE")
    return any(
        node.get("class") == "SUBQUERY" or node.get("type") in mixing for node in nodes(parse_tree(sql))
    )


class _Check:
    """Each method says whether a part of the query reads a stream, and refuses it if that would go wrong."""

    def __init__(self, sql: Word, what: str) -> None:
        self._sql, self._what = sql, what

    def refuse(self, problem: str, remedy: str = _WINDOW) -> NoReturn:
        raise ModelError(
            self._sql,
            f"{self._what} {problem}, so its result would depend on how the stream is cut into batches. {remedy}",
        )

    def query(self, node: Tree, streams: frozenset[str]) -> bool:
        for entry in node.get("cte_map", {}).get("map", ()):
            named = {entry["key"].lower()}
            streams = (
                streams | named if self.query(entry["value"]["query_node"], streams) else streams - named
            )
        if node["type"] == "SELECT_NODE":
            streamed = self._select(node, streams)
        elif node["type"] == "SET_OPERATION_NODE":
            streamed = self._union(node, streams)
        elif streamed := _names_any(node, streams):
            self.refuse("is recursive")
        for modifier in node.get("modifiers", ()) if streamed else ():
            self.refuse(f"has {_MODIFIERS.get(modifier['type'], 'LIMIT')}")
        return streamed

    def _select(self, node: Tree, streams: frozenset[str]) -> bool:
        streamed = self._table(node["from_table"], streams)
        own = list(_outside_subqueries([value for key, value in node.items() if key not in _NOT_OWN]))
        self._require_constant(own, streams)
        if not streamed:
            return False
        if node.get("group_sets") or node.get("having") or node["aggregate_handling"] != "STANDARD_HANDLING":
            self.refuse("has GROUP BY")
        if node.get("sample"):
            self.refuse("takes a sample")
        for part in own:
            if part.get("class") == "WINDOW":
                self.refuse(f"has the window function {part['function_name']}()")
            is_call = part.get("class") == "FUNCTION" and not part["is_operator"]
            if is_call and part["function_name"].lower() in _aggregates():
                self.refuse(f"has the aggregate {part['function_name'].replace('_star', '')}()")
        return True

    def _require_constant(self, parts: list[Tree], streams: frozenset[str]) -> None:
        if any(self.query(part["subquery"]["node"], streams) for part in parts if "subquery" in part):
            self.refuse("reads the stream in a subquery")

    def _union(self, node: Tree, streams: frozenset[str]) -> bool:
        streamed = [self.query(child, streams) for child in node["children"]]
        if any(streamed) and not (node["setop_all"] and node["setop_type"].startswith("UNION")):
            self.refuse(f"has {node['setop_type'].partition('_')[0]}, which compares rows with each other")
        if any(streamed) and not all(streamed):
            self.refuse("adds rows that are not the stream's with UNION ALL", "Combine the two in a view.")
        return any(streamed)

    def _table(self, node: Tree, streams: frozenset[str]) -> bool:
        if node["type"] == "JOIN":
            streamed = self._join(node, streams)
        elif node["type"] == "SUBQUERY":
            streamed = self.query(node["subquery"]["node"], streams)
        elif node["type"] == "PIVOT" and node["unpivot_names"]:
            streamed = self._table(node["source"], streams)
        elif (streamed := _names_any(node, streams)) and node["type"] != "BASE_TABLE":
            self.refuse("has a PIVOT" if node["type"] == "PIVOT" else "gives the stream to a table function")
        if streamed and node.get("sample"):
            self.refuse("takes a sample")
        return streamed

    def _join(self, node: Tree, streams: frozenset[str]) -> bool:
        left, right = (self._table(node[side], streams) for side in ("left", "right"))
        self._require_constant(list(_outside_subqueries(node.get("condition"))), streams)
        if left and right:
            self.refuse("joins the stream with itself")
        if (left or right) and node["ref_type"] == "POSITIONAL":
            self.refuse("has a POSITIONAL JOIN")
        is_plain = node["ref_type"] in ("REGULAR", "NATURAL", "CROSS", "DEPENDENT")
        if (left and node["join_type"] not in _KEEP_THE_LEFT) or (
            right and not (is_plain and node["join_type"] in ("INNER", "RIGHT"))
        ):
            self.refuse(
                "has a join that asks which of a look-up's rows the stream matches",
                "Put the stream first, in an inner or a left join.",
            )
        return left or right


_NOT_OWN = ("from_table", "cte_map")


def _outside_subqueries(tree: Any) -> Iterator[Tree]:
    """Every object of some expressions, with their subqueries but not what is inside those."""
    pending = [tree]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += node
        elif isinstance(node, dict):
            yield node
            pending += (value for key, value in node.items() if key != "subquery")


def _names_any(tree: Tree, streams: frozenset[str]) -> bool:
    return any(
        node.get("type") == "BASE_TABLE" and not node["at_clause"] and node["table_name"].lower() in streams
        for node in nodes(tree)
    )


@cache
def _aggregates() -> frozenset[str]:
    listed = parser_rows("SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'")
    return frozenset([*(name for (name,) in listed), *_AGGREGATING_MACROS])
