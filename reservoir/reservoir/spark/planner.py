"""Turns DuckDB's plan for one machine into stages for many. What is not listed here is refused."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec.structs import replace as changed

from reservoir.query.sql import listed
from reservoir.query.trees import nodes
from reservoir.settings import SparkSettings
from reservoir.spark import groups
from reservoir.spark.expressions import column, direction
from reservoir.spark.joins import join
from reservoir.spark.refusal import Refused
from reservoir.spark.scans import scan
from reservoir.spark.shadow import Shadow
from reservoir.spark.stages import Exchange, Stage, combined, same, select_list
from reservoir.spark.task import PART
from reservoir.spark.values import Node, sql_type

_BYTES_PER_ROW = 32


def stages_of(select: str, shadow: Shadow, settings: SparkSettings) -> Stage:
    """The last stage, which leads to the others through its inputs."""
    plan = shadow.plan(select)
    for node in nodes(plan):
        if node.get("collation"):
            raise Refused("COLLATE", "Compare lower() or strip_accents() of the text")
    small = sum(leaf.size for leaf in shadow.leaves.values()) <= settings.partition_size
    planner = _Planner(shadow, settings, {})
    return (planner.in_one_part() if small else planner).stage(plan)


class _Planner:
    def __init__(self, shadow: Shadow, settings: SparkSettings, ctes: dict[int, Stage]) -> None:
        self._shadow, self._settings, self._ctes = shadow, settings, ctes

    def in_one_part(self) -> "_Planner":
        """A planner whose result is a single stage, whatever it reads."""
        ctes = {number: rows.gathered() for number, rows in self._ctes.items()}
        return _Planner(self._shadow, changed(self._settings, max_partitions=1), ctes)

    def stage(self, node: Node) -> Stage:
        kind = node["type"].removeprefix("LOGICAL_")
        if kind == "POSITIONAL_JOIN":
            raise Refused("POSITIONAL JOIN", "Join on row_number()")
        if kind == "MATERIALIZED_CTE":
            return self._with(node)
        if kind == "RECURSIVE_CTE":
            return self.in_one_part()._recursive(node)
        children = [self.stage(child) for child in node["children"]]
        match kind:
            case "GET":
                return scan(node, children, self._shadow, self._settings)
            case "CTE_REF":
                return self._ctes[node["cte_index"]].renamed(_columns(node, len(node["chunk_types"])))
            case "DUMMY_SCAN":
                return Stage("SELECT true").select({column(node["table_index"], 0): "true"})
            case "EMPTY_RESULT":
                return _nothing(node)
            case "COMPARISON_JOIN" | "ANY_JOIN" | "ASOF_JOIN" | "CROSS_PRODUCT":
                return join(node, children[0], children[1], self._settings)
            case "UNION" | "EXCEPT" | "INTERSECT":
                return _set_operation(kind, node, children)
        if kind not in _OF_ONE_INPUT:
            raise Refused(f"a query whose plan has the operator {kind}")
        return _OF_ONE_INPUT[kind](node, *children)

    def _with(self, node: Node) -> Stage:
        rows, number = self.stage(node["children"][0]), node["table_index"]
        if self._settings.max_partitions > 1:
            self._ctes[number] = rows.kept()
            return self.stage(node["children"][1])
        self._ctes[number] = Stage(f"FROM cte{number}", rows.columns)
        body = self.stage(node["children"][1])
        sql = f"WITH cte{number} AS MATERIALIZED ({rows.sql}) FROM ({body.sql})"
        return combined(sql, body.columns, [rows, body])

    def _recursive(self, node: Node) -> Stage:
        if node.get("key_targets") or node["ref_recurring"]:
            raise Refused("a recursive CTE with USING KEY")
        number, columns = node["table_index"], _columns(node, node["column_count"])
        self._ctes[number] = Stage(f"FROM cte{number}", columns)
        first, further = (self.stage(child).renamed(columns) for child in node["children"])
        rows = f"({first.sql}) UNION {'ALL ' * node['union_all']}({further.sql})"
        return combined(f"WITH RECURSIVE cte{number} AS ({rows}) FROM cte{number}", columns, [first, further])


def _columns(node: Node, count: int, index: str = "table_index") -> list[str]:
    return [column(node[index], number) for number in range(count)]


def _outputs(node: Node, rows: Stage, index: str) -> dict[str, str]:
    values = rows.scope.all(node["expressions"])
    return dict(zip(_columns(node, len(values), index), values, strict=True))


def _nothing(node: Node) -> Stage:
    labels = [column(binding["table_index"], binding["column_index"]) for binding in node["bindings"]]
    nulls = {
        label: f"CAST(NULL AS {sql_type(kind)})"
        for label, kind in zip(labels, node["return_types"], strict=True)
    }
    return Stage(f"SELECT {select_list(nulls)} WHERE false", labels)


def _values(node: Node, rows: Stage) -> Stage:
    labels = _columns(node, len(node["expr_types"]))
    tuples = listed(f"({listed(rows.scope.all(row))})" for row in node["expressions"])
    return rows.select({label: label for label in labels}, f", (VALUES {tuples}) given({listed(labels)})")


def _filter(node: Node, rows: Stage) -> Stage:
    condition = " AND ".join(rows.scope.all(node["expressions"])) or "true"
    return rows.then(f" WHERE {condition}").picking(node.get("projection_map"))


def _set_operation(kind: str, node: Node, children: Sequence[Stage]) -> Stage:
    columns, parts = _columns(node, node["column_count"]), max(child.parts for child in children)
    sides = [child.renamed(columns) for child in children]
    if kind == "UNION" and node["setop_all"]:
        # A side with fewer parts must stay silent in the others: even from no rows, count(*) makes one.
        sides = [
            side if side.parts == parts else side.then(f" WHERE {PART} < {side.parts}") for side in sides
        ]
    else:
        sides = [side.dealt(columns, parts) for side in sides]
    operator = f" {kind} {'ALL ' * node['setop_all']}"
    return combined(operator.join(f"({side.sql})" for side in sides), columns, sides)


def _sort(node: Node, rows: Stage) -> Stage:
    """Each part gets a range of the keys, so the parts in order hold the rows in order."""
    if rows.parts > 1:
        keys = listed(f"{rows.scope.key(each['expression'])}, '{direction(each)}'" for each in node["orders"])
        keys += ", '', 'ASC NULLS LAST'"  # with text, the key is always bytes; a short one would be a number
        rows = rows.reading(Exchange(rows.kept(), rows.parts, order=f"create_sort_key({keys})"), rows.parts)
    return rows.then(rows.scope.order_by(node["orders"])).picking(node.get("projections"))


def _first_rows(rows: Stage, order: str, limit: int | None, offset: int) -> Stage:
    if limit is None:
        return rows.gathered().then(f"{order} OFFSET {offset}")
    if rows.parts > 1:
        rows = rows.then(f"{order} LIMIT {limit + offset}").gathered()
    first = rows.then(f"{order} LIMIT {limit} OFFSET {offset}")
    return replace(first, size=min(rows.size, limit * _BYTES_PER_ROW))


def _top(node: Node, rows: Stage) -> Stage:
    first = _first_rows(rows, rows.scope.order_by(node["orders"]), node["limit"], node["offset"])
    return first.picking(node.get("projection_map"))


def _limit(node: Node, rows: Stage) -> Stage:
    limit, offset = node["limit_val"], node["offset_val"]
    if not {limit["type"], offset["type"]} <= {"UNSET", "CONSTANT_VALUE", "CONSTANT_PERCENTAGE"}:
        raise Refused("a LIMIT or OFFSET that is a subquery", "Give a number of rows")
    if limit["type"] == "CONSTANT_PERCENTAGE":
        return rows.gathered().then(
            f" LIMIT {limit['constant_percentage']}% OFFSET {offset['constant_integer']}"
        )
    most = None if limit["type"] == "UNSET" else limit["constant_integer"]
    return _first_rows(rows, "", most, offset["constant_integer"])


def _sample(node: Node, rows: Stage) -> Stage:
    """A row's lot follows from its place, so a task that is repeated draws the same rows."""
    options = node["sample_options"]
    size, seed = options["sample_size"]["value"], random.getrandbits(31)
    if options["repeatable"]:
        raise Refused("a SAMPLE with a seed", "Filter on a hash, as in `hash(id) % 100 < 10`")
    if options["is_percentage"] and options["method"] == "Reservoir":  # an exact share needs all the rows
        return rows.gathered().then(f" USING SAMPLE {size}% (reservoir, {seed})")
    part = PART if rows.parts > 1 else 0  # a single part may be copied to many
    drawn = rows.adding({"lot": f"hash(hash({seed}, {part}, row_number() OVER ()))"})
    if options["is_percentage"]:
        return drawn.select(same(rows.columns), f" WHERE lot % 1000000000 < {size} * 1e7")
    return _first_rows(drawn, " ORDER BY lot", size, 0).select(same(rows.columns))


_OF_ONE_INPUT: dict[str, Callable[[Node, Stage], Stage]] = {
    "PROJECTION": lambda node, rows: rows.select(_outputs(node, rows, "table_index")),
    "UNNEST": lambda node, rows: rows.adding(_outputs(node, rows, "unnest_index")),
    "EXPRESSION_GET": _values,
    "FILTER": _filter,
    "AGGREGATE_AND_GROUP_BY": groups.aggregate,
    "WINDOW": groups.window,
    "DISTINCT": groups.distinct,
    "ORDER_BY": _sort,
    "TOP_N": _top,
    "LIMIT": _limit,
    "SAMPLE": _sample,
}
