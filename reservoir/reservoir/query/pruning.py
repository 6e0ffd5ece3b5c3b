"""Which files a query can match, by the ranges in the log.

DuckDB plans the query against empty stand-ins, and we read the filters that reach each scan. So
pruning sees through views, joins and constant expressions, with DuckDB's own rules for types.
"""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.query.sql import text
from reservoir.query.trees import nodes

if TYPE_CHECKING:
    from reservoir.query.reading import Reading

Filters = list[tuple[str, Any]]  # a column and DuckDB's filter on it, for each filter of one scan
_RANGED = {"long", "date", "timestamp", "local_timestamp"}
_PLANNED_TYPES = {"BIGINT", "DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "VARCHAR"}
_MILLISECOND = 999  # the log cuts times to milliseconds, so a true maximum may be this much later


class Scan(NamedTuple):
    columns: list[str]
    filters: Filters


def scans(database: duckdb.DuckDBPyConnection, sql: str) -> dict[str, list[Filters]]:
    """Each stand-in's scans. A table that is missing from the answer must be read whole."""
    planned = planned_scans(database, sql) or {}
    return {table: [scan.filters for scan in found] for table, found in planned.items()}


def planned_scans(database: duckdb.DuckDBPyConnection, sql: str) -> dict[str, list[Scan]] | None:
    """None if DuckDB cannot tell its plan."""
    # Statistics would tell it that stand-ins are empty.
    database.execute("SET disabled_optimizers = 'statistics_propagation'")
    try:
        [(told,)] = database.execute(f"SELECT json_serialize_plan({text(sql)}, optimize := true)").fetchall()
    finally:
        database.execute("RESET disabled_optimizers")
    try:
        plan = json.loads(told)
    except (ValueError, RecursionError):  # it writes NaN and infinity in a way that is not JSON
        return None
    if plan["error"]:
        return None
    found: dict[str, list[Scan]] = {}
    for node in nodes(plan):
        if node.get("type") == "LOGICAL_GET" and (table := (node.get("function_data") or {}).get("table")):
            names, indexes = node["names"], (column["index"] for column in node["column_indexes"])
            columns = [names[index] for index in indexes if index < len(names)]
            found.setdefault(table, []).append(Scan(columns, list(_filters(node))))
    return found


def _filters(scan: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for entry in scan.get("table_filters", {}).get("filters", []):
        column = scan["column_indexes"][entry["key"]]
        if column["index"] < len(scan["names"]) and not column.get("child_indexes"):
            yield scan["names"][column["index"]], entry["value"]


def matching(reading: "Reading", planned: list[Filters] | None) -> pa.Table:
    """The snapshot's files that any of the scans could take a row from."""
    assert reading.head
    files = reading.head.files
    if planned is None or not len(files):
        return files
    wanted = []
    for filters in planned:
        ranges = ((_range(reading, files, column), condition) for column, condition in filters)
        verdicts = [_may_match(condition, *bounds) for bounds, condition in ranges if bounds]
        wanted.append(reduce(pc.and_, verdicts, pa.scalar(True)))
    verdict = reduce(pc.or_, wanted)
    return files if isinstance(verdict, pa.Scalar) else files.filter(verdict)


def _range(reading: "Reading", files: pa.Table, column: str) -> tuple[pa.Array, pa.Array] | None:
    """Each file's least and greatest value, in DuckDB's own units; null where the log does not say."""
    if column == "_period":
        return files["partition._period"], files["partition._period"]
    if column not in ("_epoch", "_partition", "_offset", "_timestamp"):
        source = next((shown.source for shown in reading.shown if shown.name == column), None)
        if source is None or source.type.kind not in _RANGED:
            return None
        column = source.name
    if f"min.{column}" not in files.column_names:
        return None
    low, high = files[f"min.{column}"], files[f"max.{column}"]
    if pa.types.is_date(low.type):
        return low.cast(pa.int32()), high.cast(pa.int32())
    if pa.types.is_timestamp(low.type):
        return pc.subtract(low.cast(pa.int64()), _MILLISECOND), pc.add(high.cast(pa.int64()), _MILLISECOND)
    return low, high


def _may_match(condition: Mapping[str, Any], low: pa.Array, high: pa.Array) -> Any:
    """False only for files that certainly hold no match."""
    kind = condition["filter_type"].removeprefix("LEGACY_")
    if kind in ("CONJUNCTION_AND", "CONJUNCTION_OR"):
        verdicts = [_may_match(child, low, high) for child in condition["child_filters"]]
        return reduce(pc.and_ if kind.endswith("AND") else pc.or_, verdicts)
    if kind == "OPTIONAL_FILTER" and condition.get("child_filter"):
        return _may_match(condition["child_filter"], low, high)
    if kind == "IN_FILTER" and all(map(_usable, condition["values"])):
        values = [constant["value"] for constant in condition["values"]]
        return pc.and_(pc.less_equal(low, max(values)), pc.greater_equal(high, min(values))).fill_null(True)
    if kind != "CONSTANT_COMPARISON" or not _usable(condition["constant"]):
        return pa.scalar(True)
    value = condition["constant"]["value"]
    match condition["comparison_type"].removeprefix("COMPARE_"):
        case "EQUAL":
            verdict = pc.and_(pc.less_equal(low, value), pc.greater_equal(high, value))
        case "LESSTHAN":
            verdict = pc.less(low, value)
        case "LESSTHANOREQUALTO":
            verdict = pc.less_equal(low, value)
        case "GREATERTHAN":
            verdict = pc.greater(high, value)
        case "GREATERTHANOREQUALTO":
            verdict = pc.greater_equal(high, value)
        case _:
            return pa.scalar(True)
    return verdict.fill_null(True)


def _usable(constant: Mapping[str, Any]) -> bool:
    return not constant.get("is_null") and constant["type"]["id"] in _PLANNED_TYPES
