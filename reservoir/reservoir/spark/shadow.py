"""A database of stand-ins, in which DuckDB plans a query for us.

It cannot write out a plan that reads Parquet or Arrow. So the views that a query names are copied here, with a
table of nulls for each thing that holds rows. The number of nulls tells the optimiser how large that thing is.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from reservoir.query.relations import Relations
from reservoir.query.sql import listed, name, text
from reservoir.query.trees import nodes, parsed, written
from reservoir.spark.files import ParquetScan, parquet_scan
from reservoir.spark.refusal import Refused
from reservoir.spark.task import create_table
from reservoir.spark.values import Node

# None of these takes the stand-ins' values for the truth, and we can run all that they make.
OPTIMIZERS = (
    *("expression_rewriter", "filter_pushdown", "cte_inlining", "cte_filter_pusher"),
    *("join_order", "unused_columns", "top_n", "aggregate_function_rewriter", "common_aggregate"),
)
_SETTINGS = ("TimeZone", "Calendar", "default_order", "default_null_order", "integer_division")
_CLOCKS = ("now", "get_current_timestamp", "transaction_timestamp")
_BYTES_PER_NULL, _MOST_NULLS = 2**14, 200_000
_BYTES_PER_VALUE = 4
_ROW_ID = 2**64 - 1
_TEXT_FILE = re.compile(r".*\.([ct]sv|json|jsonl|ndjson)(\.gz|\.zst)?", re.IGNORECASE)
_ON_THE_DRIVER = re.compile(r"read_(csv|json|ndjson|text|blob)\w*|glob|(duckdb|pragma)_\w+", re.IGNORECASE)


@dataclass(frozen=True)
class HeldTable:
    """Rows that the query's own database gives: a table, an Arrow view, a text file or its catalogue."""

    source: str  # as it follows FROM
    size: int


class Shadow:
    def __init__(self, relations: Relations, database: duckdb.DuckDBPyConnection) -> None:
        self.database = database
        self.source = relations.database
        self.leaves: dict[str, ParquetScan | HeldTable] = {}  # by the stand-in's name
        self._project = relations.project
        self.settings = {key: self._ask(f"current_setting('{key}')::VARCHAR") for key in _SETTINGS}
        self._names_rowid = False
        self._uncopied = self._definitions()
        self._copy_session()

    def plan(self, select: str) -> Node:
        """The optimised plan, whose names are resolved and whose casts are all explicit."""
        sql = self._with_stand_ins(select)
        others = f"SELECT string_agg(name) FROM duckdb_optimizers() WHERE name NOT IN {OPTIMIZERS}"
        self.database.execute(f"SET disabled_optimizers = {text(self.database.sql(others).fetchall()[0][0])}")
        [(plan,)] = self.database.execute(
            f"SELECT json_serialize_plan({text(sql)}, optimize := true)"
        ).fetchall()
        if not plan:
            raise Refused("a constant of type BIT, BIGNUM, VARIANT or GEOMETRY", "Use another type")
        tree = json.loads(re.sub(r'"value":-?NAN', '"value":NaN', plan))
        if tree["error"]:
            raise Refused(
                f"this query, as it cannot be planned apart from its data ({tree['error_message']})"
            )
        if self._names_rowid and f'"index":{_ROW_ID}' in plan:
            raise Refused("rowid", "Use row_number()")
        root: Node = tree["plans"][0]
        return root

    def _ask(self, expression: str) -> Any:
        return self.source.execute(f"SELECT {expression}").fetchall()[0][0]

    def _copy_session(self) -> None:
        for key, value in self.settings.items():
            self.database.execute(f"SET {key} = {text(value)}")
        self.database.execute("SET pivot_filter_threshold = 100000")  # so that a PIVOT is plain aggregates
        now = self._ask("epoch_us(now())")  # the moment by which files were chosen
        for clock in _CLOCKS:
            self.database.execute(f"CREATE MACRO {clock}() AS make_timestamptz({now})")
        for calendar in ("current_date", "today"):
            self.database.execute(f"CREATE MACRO {name(calendar)}() AS CAST(now() AS DATE)")
        for label, value, kind in self.source.execute("FROM duckdb_variables()").fetchall():
            given = "NULL" if self._ask(f"getvariable({text(label)}) IS NULL") else text(value)
            self.database.execute(f"SET VARIABLE {name(label)} = CAST({given} AS {kind})")

    def _definitions(self) -> dict[str, tuple[str, str]]:
        """For each name: how its CREATE statement begins, and its SELECT. Both are empty if it holds rows."""
        found = {}
        for label, sql, _ in self.source.execute("""
            SELECT view_name, sql, temporary FROM duckdb_views() WHERE NOT internal
            UNION ALL SELECT table_name, NULL, temporary FROM duckdb_tables() ORDER BY temporary
        """).fetchall():
            view = re.match(r'CREATE (?:TEMP )?(VIEW (?:"[^"]*"|[^"])+? AS) (.*)', sql or "", re.DOTALL)
            held = not view or view[2].startswith("SELECT * FROM python_")
            found[label.lower()] = ("", "") if held or not view else (view[1], view[2])
        for label, kind, parameters, types, body in self.source.execute("""
            SELECT function_name, function_type, parameters, parameter_types, macro_definition
            FROM duckdb_functions() WHERE NOT internal AND macro_definition IS NOT NULL
        """).fetchall():
            typed = listed(f"{name(each)} {of or ''}" for each, of in zip(parameters, types, strict=True))
            head = f"MACRO {name(label)}({typed}) AS"
            found[f"{label.lower()}()"] = (
                (f"{head} TABLE", body) if kind == "table_macro" else (head, f"SELECT {body}")
            )
        return found

    def _copy(self, label: str) -> None:
        if (definition := self._uncopied.pop(label.lower(), None)) is None:
            return
        head, select = definition
        if not head:
            self._hold(label, name(label))
            return
        body = self._with_stand_ins(select)
        scalar = head.startswith("MACRO") and head.endswith(" AS")
        self.database.execute(f"CREATE {head} {body.removeprefix('SELECT') if scalar else body}")

    def _hold(self, label: str, source: str) -> None:
        rows = self.source.sql(f"FROM {source}")
        size = self._ask(f"count(*) FROM {source}") * len(rows.columns) * _BYTES_PER_VALUE
        self._stand_in(
            label, dict(zip(rows.columns, map(str, rows.types), strict=True)), HeldTable(source, size)
        )

    def _with_stand_ins(self, select: str) -> str:
        """Copy all that `select` names, and give it stand-ins for the files that it reads."""
        tree = parsed(self.database, select)
        if tree["error"]:
            raise Refused("a PIVOT that finds its own values here", "List them with IN (...)")
        changed = False
        for node in nodes(tree):
            changed |= self._replaced(node)
            if "function_name" in node:
                self._copy(f"{node['function_name']}()")
            if node.get("type") == "COLUMN_REF" and node["column_names"][-1].lower() == "rowid":
                self._names_rowid = True
            if node.get("type") == "BASE_TABLE":
                self._copy(node["table_name"])
        return written(self.database, tree) if changed else select

    def _replaced(self, node: Node) -> bool:
        """If `node` reads files or the catalogue, make it name a stand-in."""
        arguments, label = self._parquet_arguments(node), f"files {len(self.leaves)}"
        if not (arguments or _is_on_the_driver(node)):
            return False
        tree = parsed(self.database, f"FROM {name(label)}")
        select = tree["statements"][0]["node"]
        table = select["from_table"]
        if arguments:
            scan = parquet_scan(self._project, self.source, *arguments)
            self._stand_in(label, dict(scan.view.types), scan)
        else:
            select["from_table"] = node | {"sample": None, "column_name_alias": []}
            self._hold(label, f"({written(self.database, tree)})")
        called = _function_of(node) or Path(node.get("table_name", "")).name.partition(".")[0]
        table |= {
            "alias": node["alias"] or called,
            "column_name_alias": node.get("column_name_alias", []),
            "sample": node["sample"],
        }
        node.clear()
        node |= table
        return True

    def _parquet_arguments(self, node: Node) -> list[str]:
        if node.get("type") == "BASE_TABLE" and node["table_name"].endswith(".parquet"):
            return [text(node["table_name"])]
        if _function_of(node).lower() not in ("read_parquet", "parquet_scan"):
            return []
        tree, arguments = parsed(self.database, "SELECT 1"), []
        for argument in node["function"]["arguments"]:
            label, value = argument["name"], argument["expression"]
            if value["type"] == "COMPARE_EQUAL":
                label, value = value["left"]["column_names"][0], value["right"]
            tree["statements"][0]["node"]["select_list"] = [value | {"alias": ""}]
            sql = written(self.database, tree).removeprefix("SELECT ")
            arguments.append(f"{name(label.lower())} := {sql}" if label else sql)
        return arguments

    def _stand_in(self, label: str, types: dict[str, str], leaf: ParquetScan | HeldTable) -> None:
        self.leaves[label.lower()] = leaf
        create_table(self.database, name(label), types)
        nulls = min(2 + leaf.size // _BYTES_PER_NULL, _MOST_NULLS)
        self.database.execute(
            f"INSERT INTO {name(label)} ({name(next(iter(types)))}) SELECT NULL FROM range({nulls})"
        )


def _function_of(node: Node) -> str:
    return str(node["function"].get("function_name", "")) if node.get("type") == "TABLE_FUNCTION" else ""


def _is_on_the_driver(node: Node) -> bool:
    if node.get("type") == "BASE_TABLE":
        in_catalogue = node["schema_name"].lower() in ("information_schema", "pg_catalog")
        return in_catalogue or bool(_TEXT_FILE.fullmatch(node["table_name"]))
    if node.get("type") == "SHOW_REF":
        return bool(node["show_type"] != "SUMMARY")
    return bool(_ON_THE_DRIVER.fullmatch(_function_of(node)))
