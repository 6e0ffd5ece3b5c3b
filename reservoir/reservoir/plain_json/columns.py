"""Builds the columns of some messages from the top down, and notes what keeps them from sharing a batch."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, flags_of
from reservoir.errors import ReservoirError
from reservoir.plain_json.given import Given
from reservoir.plain_json.kernels import place_members
from reservoir.plain_json.scalars import ARRAY, BOOLEAN, DIGITS, DOUBLE, LONG, NULL, OBJECT, STRING
from reservoir.plain_json.tape import Tape, fixed_width, validity

MAX_FIELDS = 2_000
MAX_DEPTH = 32  # levels of columns, which every reader of a table must be able to follow
MAX_ABSENT = 50_000_000  # cells left empty because an object lacks a field
ABSENT_PER_VALUE = 20  # each value that is present allows this many more

Path = tuple[str, ...]


class Columns:
    """One attempt at one batch. It has failed if it leaves `errors` or `conflicts`.

    The methods take a token for each value of a column, and in `rows`, ascending, the row that it belongs to.
    """

    def __init__(self, tape: Tape, given: Mapping[str, Given], roots: Vector) -> None:
        self.errors: dict[int, str] = {}
        self.conflicts: list[Vector] = []  # for each field with no common type, the types that suit each row
        self._tape, self._given, self._count = tape, given, len(roots)
        self._fields = self._absent = self._values = 0
        self._widest: tuple[int, Path] = (0, ())
        self.batch = self._rows(roots)

    def _rows(self, roots: Vector) -> pa.RecordBatch:
        objects = self._structs(roots, np.arange(len(roots)), (), 1)
        return pa.RecordBatch.from_struct_array(objects)

    def _names(self, path: Path, found: list[str]) -> list[str]:
        """An object's columns. A query can name a given one before any message has it."""
        return (
            found if path else found + [name for name in self._given if "." not in name and name not in found]
        )

    def _field(self, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        if (given := self._given.get(".".join(path))) is None:
            return self._inferred(tokens, rows, path, depth)
        return self._as_given(given, "in `columns`", tokens, rows, path)

    def _as_given(self, given: Given, where: str, tokens: Vector, rows: Vector, path: Path) -> pa.Array:
        tokens = np.where(self._tape.kinds[tokens] == NULL, 0, tokens)
        array = given.read(self._tape, tokens)
        if array.null_count > np.count_nonzero(tokens == 0):
            for at in np.flatnonzero((tokens != 0) & ~flags_of(array.buffers()[0], array)):
                self.errors.setdefault(
                    int(rows[at]),
                    f"Field `{'.'.join(path)}` holds {self._tape.excerpt(tokens[at])}, "
                    f"but its type {where}, {given.name}, takes {given.takes}.",
                )
        return array

    def _inferred(self, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        kinds = self._tape.kinds[tokens]
        tokens = np.where(kinds == NULL, 0, tokens)
        if shared := int(np.bitwise_and.reduce(kinds, initial=NULL)):
            return self._of_kind(shared, tokens, rows, path, depth)
        suits = np.full(self._count, NULL, np.uint8)
        np.bitwise_and.at(suits, rows, kinds)
        mixed = suits == 0  # judged within each message, so that its neighbours have no say
        suits[mixed | (suits == DIGITS)] = STRING
        if np.bitwise_and.reduce(suits):
            return self._tape.texts(tokens, quoted=mixed[rows])
        self.conflicts.append(suits)
        for kind in (OBJECT, ARRAY):  # more conflicts and errors may lie inside
            if (chosen := suits[rows] == kind).any():
                self._of_kind(kind, tokens[chosen], rows[chosen], path, depth)
        return pa.nulls(len(tokens))

    def _of_kind(self, kind: int, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        if kind == NULL:
            return pa.nulls(len(tokens))
        if kind == BOOLEAN:
            return self._tape.booleans(tokens)
        if kind & LONG:
            return fixed_width(pa.int64(), self._tape.integers(tokens), tokens != 0)
        if kind == DOUBLE:
            return fixed_width(pa.float64(), self._tape.doubles(tokens), tokens != 0)
        if kind in (STRING, DIGITS):
            return self._tape.texts(tokens)
        if depth < MAX_DEPTH:
            return (self._structs if kind == OBJECT else self._lists)(tokens, rows, path, depth + 1)
        reason = f"Field `{path[0]}` nests past {MAX_DEPTH} levels. Give it the type `json` in `columns`."
        self.errors = dict.fromkeys(rows[tokens != 0].tolist(), reason) | self.errors
        return pa.nulls(len(tokens))

    def _lists(self, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        children, offsets = self._tape.children(tokens)
        items = self._inferred(children, np.repeat(rows, np.diff(offsets)), path, depth)
        buffers = [validity(tokens != 0), pa.py_buffer(offsets.astype(np.int32))]
        return pa.Array.from_buffers(pa.list_(items.type), len(tokens), buffers, children=[items])

    def _structs(self, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        members, offsets = self._tape.children(tokens)
        names, numbers = self._tape.keys(members, MAX_FIELDS + 1)
        self._admit(path, len(names), len(tokens), len(members))
        placed = np.zeros((len(names) + 1, len(tokens)), np.int64)  # the last row is for absent fields
        place_members(offsets, members, numbers, placed)
        found = dict(zip(names, placed, strict=False))
        fields = {
            name: self._field(found.get(name, placed[-1]), rows, (*path, name), depth)
            for name in self._names(path, names)
        }
        kind = pa.struct([(name, field.type) for name, field in fields.items()])
        return pa.Array.from_buffers(kind, len(tokens), [validity(tokens != 0)], children=[*fields.values()])

    def _admit(self, path: Path, fields: int, objects: int, members: int) -> None:
        """Refuse objects that are used as maps, before their columns take any memory."""
        self._fields += fields
        self._values += members
        self._absent += fields * objects - members
        self._widest = max(self._widest, (fields, path))
        if self._fields > MAX_FIELDS:
            excess = f"more than {MAX_FIELDS:,} distinct fields"
        elif self._absent > MAX_ABSENT + ABSENT_PER_VALUE * self._values:
            excess = f"so many distinct fields that their columns would hold {self._absent:,} empty cells"
        else:
            return
        if not (widest := ".".join(self._widest[1])):
            raise ReservoirError(
                f"These JSON messages have {excess}, with the most at the top level. If those keys are data, "
                "such as ids, have the producer put them under one field, "
                "and give that the type `json` in the table's `columns`."
            )
        raise ReservoirError(
            f"These JSON messages have {excess}, with the most in `{widest}`. If its keys are data, "
            f'such as ids, keep it as text: add `"{widest}" = "json"` to the table\'s `columns`.'
        )
