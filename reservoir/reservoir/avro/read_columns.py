"""Builds, once for each schema, a tree of columns that know their Arrow type and how to read themselves."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from reservoir.avro import read_kernels as kernels
from reservoir.avro.buffers import Vector, allocate, bitmap, joined
from reservoir.avro.cursors import Cursors, Faults, narrow
from reservoir.avro.maps import mark_repeats
from reservoir.avro.read_scalars import Parts, Reader, scalar_reader
from reservoir.avro.schema import NO_DEFAULT, Field, Node
from reservoir.avro.single_values import encode_json
from reservoir.avro.skip_program import new_stack, skip_program
from reservoir.fields import as_branch, with_aliases, with_default


@dataclass(frozen=True)
class Column:
    type: pa.DataType
    nullable: bool
    fault: int
    reader: Reader

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.type, self.nullable)

    def read(self, cursors: Cursors) -> pa.Array:
        """One value for each cursor. Those of failed messages are meaningless."""
        parts = self.reader(Cursors(*cursors[:4], self.fault))
        has_nulls = parts.valid is not None and not parts.valid.all()
        validity = pa.py_buffer(bitmap(parts.valid)) if parts.valid is not None and has_nulls else None
        buffers = [validity, *map(pa.py_buffer, parts.buffers)]
        return pa.Array.from_buffers(self.type, len(cursors.pos), buffers, children=parts.children)


def column_of(node: Node, path: str, faults: Faults) -> Column:
    fault = faults.code(path)
    if node.kind == "record":
        columns = [
            column_of(each.node, f"{path}.{each.column}".removeprefix("."), faults) for each in node.fields
        ]
        kind = pa.struct(map(_described, node.fields, columns))
        return Column(
            kind, False, fault, lambda cursors: Parts(children=[each.read(cursors) for each in columns])
        )
    if node.value_branch is not None:
        value = column_of(node.branches[node.value_branch], path, faults)
        return Column(value.type, True, fault, partial(_optional, node.value_branch, value))
    if node.kind == "union":
        return _union_column(node, path, faults)
    if node.kind == "array":
        item = column_of(node.inner, path, faults)
        reader = partial(_array, node.inner, skip_program(node.inner), item)
        return Column(pa.list_(item.field("item")), False, fault, reader)
    if node.kind == "map":
        entry = column_of(node.inner, path, faults)
        reader = partial(_map, node.inner, skip_program(node.inner), entry)
        return Column(pa.map_(*entry.type), False, fault, reader)
    return Column(node.type, node.kind == "null", fault, scalar_reader(node))


def _described(field: Field, column: Column) -> pa.Field:
    described = column.field(field.column)
    if field.aliases:
        described = with_aliases(described, field.aliases)
    if field.default is None or field.default is NO_DEFAULT:
        return described
    try:
        data, offsets = joined([encode_json(field.node, field.default, labelled=False)])
    except ValueError:
        return described
    cursors = Cursors.over(data, offsets[:1], offsets[1:])
    default = column.read(cursors)
    return with_default(described, default) if cursors.pos[0] == cursors.end[0] else described


def _optional(value_branch: int, value: Column, cursors: Cursors) -> Parts:
    present = np.empty(len(cursors.pos), bool)
    kernels.read_presence(*cursors, value_branch, present)
    buffers, children, _ = value.reader(Cursors(*cursors[:3], present, cursors.fault))
    return Parts(buffers, children, present)


def _union_column(node: Node, path: str, faults: Faults) -> Column:
    branches = {
        index: _nullable(column_of(node.branches[index], f"{path}.{label}", faults))
        for label, index in node.labels.items()
    }

    def read(cursors: Cursors) -> Parts:
        chosen = cursors.longs(0, len(node.branches) - 1, kernels.BRANCH)
        if not branches:
            return Parts()
        children = [
            branch.read(cursors._replace(live=cursors.live & (chosen == index)))
            for index, branch in branches.items()
        ]
        valid = None if node.null_branch is None else cursors.live & (chosen != node.null_branch)
        return Parts(children=children, valid=valid)

    fields = [as_branch(branches[index].field(label)) for label, index in node.labels.items()]
    nullable = node.null_branch is not None or not fields
    return Column(pa.struct(fields) if fields else pa.null(), nullable, faults.code(path), read)


def _nullable(column: Column) -> Column:
    return Column(
        column.type, True, column.fault, lambda cursors: column.reader(cursors)._replace(valid=cursors.live)
    )


def _find_items(program: Vector, cursors: Cursors) -> tuple[Vector, Vector]:
    count = len(cursors.pos)
    offsets, stack = np.zeros(count + 1, np.int64), new_stack()
    items = allocate(2 * 4 * count, np.int64).reshape(2, -1)
    done = 0
    while (done := kernels.read_items(*cursors, program, stack, done, offsets, items)) < count:
        found = items[:, : offsets[done]]
        items = allocate(2 * items.size, np.int64).reshape(2, -1)
        items[:, : offsets[done]] = found
    return narrow(offsets), items


def _array(node: Node, program: Vector, item: Column, cursors: Cursors) -> Parts:
    offsets, items = _find_items(program, cursors)
    if node.weightless:
        return Parts([offsets], [_weightless(item.type, int(offsets[-1]))])
    inner = Cursors.over(cursors.data, items[0, : offsets[-1]], items[1, : offsets[-1]])
    values = item.read(inner)
    failed = np.flatnonzero(inner.pos > inner.end)[::-1]  # backwards, so that an array's first fault stays
    cursors.pos[np.searchsorted(offsets, failed, side="right") - 1] = inner.pos[failed]
    return Parts([offsets], [values])


def _weightless(kind: pa.DataType, count: int) -> pa.Array:
    children = [_weightless(each.type, count) for each in kind] if pa.types.is_struct(kind) else None
    return pa.Array.from_buffers(kind, count, [None], children=children)


def _map(node: Node, program: Vector, entry: Column, cursors: Cursors) -> Parts:
    parts = _array(node, program, entry, cursors)
    assert parts.children is not None
    mark_repeats(cursors.pos, cursors.fault, parts.buffers[0], parts.children[0].field(0))
    return parts
