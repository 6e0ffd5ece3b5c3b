"""Checks a row filter when it is granted."""

import re
from functools import cache
from typing import Any

import duckdb

from reservoir.access.rights import Rights
from reservoir.errors import Forbidden, ReservoirError
from reservoir.jobs.sql_text import parse_tree, parser_rows
from reservoir.query.sql import name
from reservoir.query.statements import time_limit
from reservoir.query.trees import nodes

TRIED_ROWS = 100_000
_INQUISITIVE = re.compile(r"current_setting|getvariable|getenv|json_serialize_\w+|stats|pg_\w+|sleep\w*")


def checked_condition(rights: Rights, table: str, where: str) -> str:
    """SQL for the filter, which is true only for rows that it admits. A row on which it fails is left out."""
    parts = list(nodes(_parsed(where)))
    subquery = any(part.get("class") == "SUBQUERY" for part in parts)
    if subquery and not rights.everything:
        raise Forbidden("Only an administrator may put a subquery in a filter. Use this table's own columns.")
    for function in {str(part["function_name"]).lower() for part in parts if "function_name" in part}:
        if function in _unfit_functions():
            raise ReservoirError(
                f"A filter must depend on the row alone, and {function}() does not. Remove it."
            )
    condition = f"({where}\n)"
    _try_out(rights, table, condition)
    return condition if subquery else f"TRY{condition}"


def _parsed(where: str) -> Any:
    """With brackets and without, it must be the WHERE clause and no more. So it cannot break out of them."""
    plain = parse_tree("SELECT 1 WHERE true")
    assert plain
    for written in (f"{where}\n", f"({where}\n)"):
        tree = parse_tree(f"SELECT 1 WHERE {written}")
        if not tree or _outside_where(tree) != _outside_where(plain):
            raise ReservoirError(
                f"The filter {where!r} is not one SQL condition. Write one like origin = 'JFK'."
            )
    assert tree
    return tree["where_clause"]


def _outside_where(tree: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in tree.items() if key != "where_clause"}


@cache
def _unfit_functions() -> frozenset[str]:
    """Those that give another answer each time, have an effect, or look at the database itself."""
    found = parser_rows(
        "SELECT lower(function_name), stability = 'VOLATILE' OR macro_definition ILIKE '%duckdb\\_%' ESCAPE '\\' "
        "OR macro_definition ILIKE '%pragma%' FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro')"
    )
    return frozenset(label for label, unfit in found if unfit or _INQUISITIVE.fullmatch(label))


def _try_out(rights: Rights, table: str, condition: str) -> None:
    """On the first rows, so that a mistake such as a wrong type is told to the owner."""
    resources = rights.resources
    relations = resources.relations.beside()
    rows = f"(FROM {resources.source(table)} LIMIT {TRIED_ROWS}) {name(table)}"
    try:
        with time_limit(resources.project.settings.access.query_time, relations.database.interrupt):
            relations.prepared(f"SELECT count(*), any_value({condition}) FROM {rows} WHERE {condition}")
            [kind] = (tried := relations.database.sql(f"SELECT max({condition}) FROM {rows}")).types
            tried.fetchall()
    except duckdb.Error as error:
        reason = str(error).partition("\n\nLINE")[0]
        raise ReservoirError(
            f"The filter does not work on {table}, so nothing was granted. {reason}"
        ) from None
    if kind.id != "boolean":
        raise ReservoirError(f"The filter gives a {kind}, not true or false. Write one like origin = 'JFK'.")
