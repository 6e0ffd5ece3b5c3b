"""Formulas: SQL expressions over the fields of one cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reservoir.query.sql import name, text
from reservoir.query.trees import nodes
from reservoir.words import ModelError, Word
from reservoir_datavault.flows.catalog import Catalog
from reservoir_datavault.flows.cubes import Cube, Field, require_comparable
from reservoir_datavault.flows.model import ADDITIVE, ATTRIBUTE, NON_ADDITIVE, Role

Tree = dict[str, Any]
_CLOCKS = ("current_date", "current_timestamp")
_CONSTANTS = {"INTEGER": "BIGINT", "NUMERIC": "DOUBLE"}
_LINEAR = ("+", "-", "round", "abs", "nullif", "ifnull", "greatest", "least", "OPERATOR_COALESCE")


@dataclass(frozen=True)
class Formula:
    sql: str
    field: Field  # what it gives


def parse(catalog: Catalog, written: Word) -> Tree:
    """Refuses all but an expression over one row."""
    parsed = catalog.parse(f"SELECT {enclosed(written)} WHERE true GROUP BY 1")
    if parsed["error"]:
        problem = str(parsed["error_message"]).splitlines()[0].partition("WHERE")[0]
        raise ModelError(written, f"`{written}` is not a formula: {problem}. Write it as in SQL.")
    top = parsed["statements"][0]["node"]
    beyond = any(node.get("class") in ("SUBQUERY", "WINDOW", "STAR", "PARAMETER") for node in nodes(top))
    alone = len(parsed["statements"]) == 1 and len(top.get("select_list", ())) == 1
    if beyond or not alone or top["from_table"]["type"] != "EMPTY":
        raise ModelError(
            written,
            f"`{written}` reaches beyond its own cell. Use `join`, `roll up`, or `derive` with `along`.",
        )
    return dict(top["select_list"][0])


def enclosed(written: str) -> str:
    return f"({written}\n)" if "--" in written else f"({written})"


def paths(tree: Tree) -> list[list[str]]:
    """The names that it reads, each with the fields inside that it goes on to."""
    bound = {
        inner["column_names"][0]
        for node in nodes(tree)
        if node.get("class") == "LAMBDA"
        for inner in nodes(node["lhs"])
        if "column_names" in inner
    }
    found = (node["column_names"] for node in nodes(tree) if node.get("class") == "COLUMN_REF")
    return [path for path in found if path[0] not in bound and path[0].lower() not in _CLOCKS]


def formula(catalog: Catalog, cube: Cube, written: Word) -> Formula:
    if written in cube.fields:
        found = cube.fields[written]
        role = ATTRIBUTE if found.role.kind == "dimension" else found.role
        return Formula(name(written), Field(role, found.type, level=found.level).made_of([found]))
    tree = parse(catalog, written)
    used = {path[0].lower(): cube.field(Word(path[0].lower(), written.place)) for path in paths(tree)}
    _require_comparable(catalog, cube, tree, written)
    types = {label: field.type for label, field in used.items()}
    kind = catalog.type_of(enclosed(written), types, written)
    if catalog.is_aggregate(enclosed(written), types):
        raise ModelError(written, f"`{written}` sums up several cells. Use `roll up` for that.")
    if kind == '"NULL"':
        raise ModelError(written, f"`{written}` has no type. Give it one, as in `cast(null as varchar)`.")
    made = Field(ATTRIBUTE, kind)
    if made.family == "a number":
        role = _role(cube, tree)
        limits = tuple(dict.fromkeys(by for field in used.values() for by in field.role.except_over))
        made = Field(Role("measure", True, limits) if role.additive else role, kind)
    return Formula(enclosed(written), made.made_of(used.values()))


def _require_comparable(catalog: Catalog, cube: Cube, tree: Tree, written: Word) -> None:
    """DuckDB would turn text into numbers, and fail only on the first row that holds other text."""
    for node in nodes(tree):
        if node.get("class") in ("COMPARISON", "BETWEEN") or node.get("type") in (
            "COMPARE_IN",
            "COMPARE_NOT_IN",
        ):
            sides = [side for operand in _operands(node) for side in _typed(cube, operand)]
            for label, field in sides[1:]:
                require_comparable(Word(sides[0][0], written.place), sides[0][1], label, field)
            constants = (operand.get("literal", {}) for operand in _operands(node) if sides)
            for constant in (one["text"] for one in constants if one.get("kind") == "STRING"):
                catalog.type_of(f"CAST({text(constant)} AS {sides[0][1].type})", {}, written)


def _typed(cube: Cube, node: Tree) -> Iterator[tuple[str, Field]]:
    if len(path := node.get("column_names", ())) == 1 and path[0].lower() in cube.fields:
        yield path[0], cube.fields[path[0].lower()]
    elif kind := _CONSTANTS.get(node.get("literal", {}).get("kind")):
        yield node["literal"]["text"], Field(ATTRIBUTE, kind)


def _operands(node: Tree) -> list[Tree]:
    if node["class"] == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    single = [node[key] for key in ("child", "left", "right", "input", "lower", "upper") if key in node]
    return [*single, *node.get("children", ()), *(one["expression"] for one in node.get("arguments", ()))]


def _role(cube: Cube, node: Tree) -> Role:
    """An amount times a rate is an amount; a ratio of amounts is a rate; a rate stays one whatever is added."""
    if node["class"] == "COLUMN_REF":
        found = cube.fields.get(node["column_names"][0].lower())
        if found and found.role.kind == "measure":
            return ADDITIVE if found.role.additive else NON_ADDITIVE
        return ATTRIBUTE
    roles, function = (
        [_role(cube, operand) for operand in _operands(node)],
        node.get("function_name", node["type"]),
    )
    if all(role == ATTRIBUTE for role in roles):
        return ATTRIBUTE
    if function in ("*", "/"):
        return ADDITIVE if ADDITIVE in roles and (function == "*" or roles[1] != ADDITIVE) else NON_ADDITIVE
    linear = function in _LINEAR or node["class"] in ("CASE", "CAST")
    return ADDITIVE if linear and NON_ADDITIVE not in roles else NON_ADDITIVE
