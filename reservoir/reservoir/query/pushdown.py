"""Turns the filters of a user's plan into SQL of our own, so that rows which cannot match are not sent."""

from collections.abc import Mapping, Sequence
from typing import Any

from reservoir.query.sql import listed, name, text

_SIGNS = {
    "EQUAL": "=",
    "LESSTHAN": "<",
    "LESSTHANOREQUALTO": "<=",
    "GREATERTHAN": ">",
    "GREATERTHANOREQUALTO": ">=",
}
_LITERALS = {
    **dict.fromkeys(["BIGINT", "INTEGER"], "{}"),
    "DATE": "DATE '1970-01-01' + {}",
    "TIMESTAMP": "make_timestamp({})",
    "TIMESTAMP WITH TIME ZONE": "make_timestamptz({})",
}
_FINITE = {"DATE": 2**30, "TIMESTAMP": 2**62, "TIMESTAMP WITH TIME ZONE": 2**62}


def pushed(scans: Sequence[Sequence[tuple[str, Any]]], types: Mapping[str, str]) -> str:
    """A condition that every row which any of the scans takes meets. It only compares, so it cannot fail."""
    each = (
        " AND ".join(_condition(found, name(column), types[column]) for column, found in filters) or "true"
        for filters in scans
    )
    return " OR ".join(f"({condition})" for condition in each) or "true"


def _condition(found: Mapping[str, Any], column: str, kind: str) -> str:
    match found["filter_type"].removeprefix("LEGACY_"):
        case "CONJUNCTION_AND" | "CONJUNCTION_OR" as joint:
            word = " AND " if joint.endswith("AND") else " OR "
            return f"({word.join(_condition(child, column, kind) for child in found['child_filters'])})"
        case "OPTIONAL_FILTER" if found.get("child_filter"):
            return _condition(found["child_filter"], column, kind)
        case "IN_FILTER" if all(values := [_literal(value, kind) for value in found["values"]]):
            return f"{column} IN ({listed(values)})"
        case "CONSTANT_COMPARISON" if value := _literal(found["constant"], kind):
            if sign := _SIGNS.get(found["comparison_type"].removeprefix("COMPARE_")):
                return f"{column} {sign} {value}"
    return "true"


def _literal(constant: Mapping[str, Any], kind: str) -> str:
    """Empty for a value that we cannot write exactly."""
    value = constant.get("value")
    if constant["type"]["id"] != kind:
        return ""
    if isinstance(value, str):
        return text(value) if kind == "VARCHAR" else ""
    if kind == "DOUBLE" and isinstance(value, float):
        return f"CAST('{value!r}' AS DOUBLE)"
    if kind in _LITERALS and isinstance(value, int) and abs(value) < _FINITE.get(kind, 2**63):
        return _LITERALS[kind].format(int(value))
    return ""
