"""Recall and remember: how a macro keeps cells, such as surrogate keys, from run to run."""

from collections.abc import Mapping

from reservoir.query.sql import name
from reservoir.words import ModelError, Word
from reservoir.yaml_nodes import Node, identifier
from reservoir_datavault.flows.cubes import Cube, Field, columns, family, selected
from reservoir_datavault.flows.model import ATTRIBUTE
from reservoir_datavault.flows.plan import Site, Write


def stored_cells(table: str, stored: Mapping[str, str] | None, fields: Mapping[str, Field]) -> str:
    """SQL for a table's rows with these fields. A column that it lacks is null.

    A table that is not there yet is read all the same: a killed or rival run may publish it before ours begins.
    """
    values = {
        label: f"CAST({name(label) if label in (stored or fields) else 'NULL'} AS {field.type})"
        for label, field in fields.items()
    }
    return f"SELECT {selected(values)} FROM {name(table)}"


def recall(site: Site, cube: Cube, node: Node) -> Cube:
    """The cells of a table, in the shape of this cube: those of earlier runs, and those remembered in this one."""
    table = site.plan.flow.table(identifier(node.word()))
    stored = site.plan.catalog.stored(table)
    site.plan.recalled.append(table)
    for label in cube.key:
        if stored and label in stored and family(stored[label]) != cube.fields[label].family:
            raise ModelError(
                table,
                f"`{label}` is {cube.fields[label].family} now, but {family(stored[label])} in table {table}. "
                "Convert it with `types` in its mapping, so that it keeps its keys, or name another table.",
            )
    added = [write.cube for write in site.plan.writes if write.table == table and write.adds]
    for earlier in added:
        _require_same(table, cube, {label: field.type for label, field in earlier.fields.items()})
    parts = [
        stored_cells(table, stored, cube.fields),
        *(f"SELECT {columns(cube.fields)} FROM {one}" for one in added),
    ]
    recalled = site.make(added, " UNION ALL ".join(parts), cube.fields, cube.key, changes=cube.changes)
    if stored:
        remedy = "If the flow has changed what a cell is, name another table."
        site.require_unique(recalled, cube.key, f"Table {table} has several rows for", remedy)
    return recalled


def count_deleted(site: Site, cube: Cube, node: Node) -> Cube:
    """Adds `_deleted_cells`: how many cells `table delete` has taken from a table, or null if none."""
    count = site.plan.catalog.deleted(site.plan.flow.table(identifier(node.word())))
    select = f"SELECT *, CAST({count or 'NULL'} AS BIGINT) AS _deleted_cells FROM {cube}"
    return site.make([cube], select, {**cube.fields, "_deleted_cells": Field(ATTRIBUTE, "BIGINT")}, cube.key)


def remember(site: Site, cube: Cube, node: Node) -> Cube:
    """Adds the cells to a table when the run is published, and passes them on."""
    given = node.fields(["in"], ["target"]) if node.is_mapping else {"in": node}
    table = site.plan.flow.table(identifier(given["in"].word()))
    if stored := site.plan.catalog.stored(table):
        _require_same(table, cube, stored)
    made = site.make([cube], f"SELECT * FROM {cube}", cube.fields, cube.key)
    site.plan.writes.append(
        Write(table, made, adds=True, target="target" in given and given["target"].flag())
    )
    return made


def _require_same(table: Word, cube: Cube, types: Mapping[str, str]) -> None:
    if {label: family(kind) for label, kind in types.items()} != {
        label: one.family for label, one in cube.fields.items()
    }:
        raise ModelError(
            table,
            f"Table {table} holds {', '.join(types)}, but this step would add {', '.join(cube.fields)}, "
            "or other types. Its keys must stay as they are: restore the fields, or name another table.",
        )
