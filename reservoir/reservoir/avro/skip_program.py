"""Describes a type as a short program, which one kernel follows to find where a value ends.

An instruction is an action and an argument:

    VARINT, SIZED       pass over a number, or over length-prefixed bytes
    FIXED n             pass over n bytes
    UNION n             read an index, and take that one of the n JUMPs that follow
    BLOCK exit          read an item count and push it, or go to `exit` if it is zero
    NEXT block          count an item; repeat the body of the BLOCK at `block`, or that BLOCK itself
    EMPTY_BLOCKS exit   like BLOCK, for items that take no bytes
    CALL start, RETURN  enter and leave a record
"""

import numpy as np

from reservoir.avro import read_kernels as kernels
from reservoir.avro.buffers import Vector
from reservoir.avro.schema import Node

MAX_DEPTH = 200  # as deep as fastavro reads
WIDTHS = {"boolean": 1, "float": 4, "double": 8}


def new_stack() -> Vector:
    return np.empty(MAX_DEPTH, np.int64)


def skip_program(node: Node) -> Vector:
    """The program starts with RETURN exactly if the type takes no bytes."""
    steps: list[list[int]] = []
    calls: list[tuple[list[int], Node]] = []
    starts: dict[Node, int] = {}

    def emit(action: int, argument: int = 0) -> list[int]:
        steps.append([action, argument])
        return steps[-1]

    def routine(node: Node) -> None:
        starts[node] = len(steps)
        for part in node.children if node.kind == "record" else [node]:
            value(part)
        emit(kernels.RETURN)

    def value(node: Node) -> None:
        if node.weightless:
            return
        if node.kind in ("record", "recursive"):
            calls.append((emit(kernels.CALL), node.target or node))
        elif node.kind == "union":
            union(node)
        elif node.kind in ("array", "map"):
            blocks(node.inner)
        elif size := WIDTHS.get(node.kind, node.size):
            emit(kernels.FIXED, size)
        else:
            emit(kernels.SIZED if node.kind in ("bytes", "string") else kernels.VARINT)

    def union(node: Node) -> None:
        emit(kernels.UNION, len(node.branches))
        exits = []
        for entry, branch in [(emit(kernels.JUMP), branch) for branch in node.branches]:
            entry[1] = len(steps)
            value(branch)
            exits.append(entry if branch.weightless else emit(kernels.JUMP))
        if exits and not node.branches[-1].weightless:
            steps.pop()  # the last branch ends where it would jump to
        for jump in exits:
            jump[1] = len(steps)

    def blocks(item: Node) -> None:
        start = len(steps)
        block = emit(kernels.EMPTY_BLOCKS if item.weightless else kernels.BLOCK)
        if not item.weightless:
            value(item)
            emit(kernels.NEXT, start)
        block[1] = len(steps)

    routine(node)
    while calls:
        call, record = calls.pop()
        if record not in starts:
            routine(record)
        call[1] = starts[record]
    return np.array(steps, np.int64)
