"""What the readers of a batch hand to each other."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, offsets_from
from reservoir.avro.cursors import narrow
from reservoir.avro.read_scalars import gathered


class Found(NamedTuple):
    """One field's place in the bytes, for each slot of its column."""

    values: Vector  # a number's bits, or where bytes start; zero where absent
    sizes: Vector  # of those bytes
    present: Vector  # which slots are not null
    roots: Vector  # the record that each slot lies in
    slots: "Vector | None" = None  # for messages, which have any number of values a slot: each value's slot


@dataclass
class Batch:
    data: Vector
    errors: dict[int, str] = field(default_factory=dict)  # by record
    unknown: list[tuple[str, Found]] = field(default_factory=list)  # fields that the schema lacks, by parent

    def fail(self, roots: Vector, path: str, reason: str) -> None:
        explained = f"field `{path}`: {reason}" if path else reason
        for root in roots.tolist():
            self.errors.setdefault(root, explained)

    def bytes_of(self, found: Found) -> tuple[Vector, Vector]:
        """Offsets, and the values end to end."""
        return gathered(self.data, found.values, narrow(offsets_from(found.sizes)))


class Column(NamedTuple):
    type: pa.DataType
    read: Callable[[Batch, Found], pa.Array]  # the values of failed records are meaningless


def everywhere(count: int) -> Vector:
    return np.ones(count, bool)
