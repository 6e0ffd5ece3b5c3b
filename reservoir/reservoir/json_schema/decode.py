"""JSON messages to Arrow rows, with the types of a JSON Schema. What it leaves out is read as plain JSON."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.avro.buffers import Vector, joined, offsets_from, spans_of
from reservoir.avro.cursors import narrow
from reservoir.avro.maps import map_array
from reservoir.avro.read_scalars import gathered
from reservoir.json_schema.shapes import ANY, Shape
from reservoir.plain_json.columns import MAX_DEPTH, Columns, Path
from reservoir.plain_json.decode import in_groups
from reservoir.plain_json.given import Given, given_types
from reservoir.plain_json.kernels import KEY, KEY_END
from reservoir.plain_json.scalars import ARRAY, NULL, OBJECT
from reservoir.plain_json.tape import Tape, scan, validity
from reservoir.registry.readers import Grouped

_TYPES = given_types(
    {
        "boolean": "boolean",
        "integer": "long",
        "number": "double",
        "string": "string",
        "string date": "date",
        "string date-time": "timestamp",
        "integer milliseconds": "timestamp",
        "integer uint64": "decimal(38,0)",
        "any": "json",
    }
)


def _instants(tape: Tape, tokens: Vector) -> pa.Array:
    """RFC 3339 allows any number of digits. Those past the microsecond are cut."""
    exact = _TYPES["integer milliseconds"].read
    times = exact(tape, tokens)
    if times.null_count == np.count_nonzero(tokens == 0):
        return times
    written = tape.texts(tokens, quoted=True)
    again, roots, _ = scan(*spans_of(pc.replace_substring_regex(written, r"(:\d\d\.\d{6})\d+", r"\1")))
    return exact(again, roots)


_TYPES["string date-time"] = replace(_TYPES["string date-time"], takes="an RFC 3339 time", read=_instants)


class JsonSchemaDecoder:
    def __init__(self, shape: Shape, columns: Mapping[str, str]) -> None:
        """`columns` overrules the schema."""
        self._shape, self._given = shape, given_types(columns)
        self.is_single = _is_single(shape)

    def decode(self, messages: pa.Array, skip: int) -> Grouped:
        """A message is an error if it is not JSON, or if a value does not fit the type that it is to have."""
        tape, roots, errors = scan(*spans_of(pc.binary_replace_slice(messages, 0, skip, b"")))
        decoded = in_groups(partial(_Described, self._shape, tape, self._given), roots, np.flatnonzero(roots))
        return Grouped(decoded.groups, errors | decoded.errors)

    def announced(self) -> pa.Schema:
        tape, _, _ = scan(*joined([b"{}"]))
        return _Described(self._shape, tape, self._given, np.zeros(1, np.int64)).batch.schema


def _is_single(shape: Shape) -> bool:
    return shape.kind != "object" and shape.kinds != ANY.kinds


class _Described(Columns):
    def __init__(self, shape: Shape, tape: Tape, given: Mapping[str, Given], roots: Vector) -> None:
        self._shape = shape
        self._objects: dict[Path, Shape] = {}  # those that have been met
        super().__init__(tape, given, roots)

    def _rows(self, roots: Vector) -> pa.RecordBatch:
        rows = np.arange(len(roots))
        if _is_single(self._shape):
            return pa.record_batch([self._typed(self._shape, roots, rows, ("value",), 1)], ["value"])
        self._objects[()] = self._shape
        structs = self._structs(self._require(OBJECT, "an object", roots, rows, ()), rows, (), 1)
        return pa.RecordBatch.from_struct_array(structs)

    def _names(self, path: Path, found: list[str]) -> list[str]:
        described = self._objects.get(path, ANY).properties
        return list(dict.fromkeys([*described, *super()._names(path, found)]))

    def _field(self, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        parent = self._objects.get(path[:-1], ANY)
        if ".".join(path) in self._given or path[-1] not in parent.properties:
            return super()._field(tokens, rows, path, depth)
        return self._typed(parent.properties[path[-1]], tokens, rows, path, depth)

    def _typed(self, shape: Shape, tokens: Vector, rows: Vector, path: Path, depth: int) -> pa.Array:
        tokens = np.where(self._tape.kinds[tokens] == NULL, 0, tokens)
        kind = shape.kind if depth < MAX_DEPTH else None
        if kind == "array":
            arrays = self._require(ARRAY, "an array", tokens, rows, path)
            _, offsets, items = self._items(shape.item or ANY, arrays, rows, path, depth)
            buffers = [validity(arrays != 0), pa.py_buffer(offsets)]
            return pa.Array.from_buffers(pa.list_(items.type), len(tokens), buffers, children=[items])
        if kind == "object" and (shape.properties or (shape.rest and shape.rest.kind)):
            objects = self._require(OBJECT, "an object", tokens, rows, path)
            if shape.rest and not shape.properties:
                members, offsets, items = self._items(shape.rest, objects, rows, path, depth)
                return map_array(offsets, self._keys(members), items, objects != 0)
            self._objects[path] = shape
            return self._structs(objects, rows, path, depth + 1)
        given = _TYPES.get(f"{kind} {shape.format}") or _TYPES.get(str(kind), _TYPES["any"])
        return self._as_given(given, "in the schema", tokens, rows, path)

    def _items(
        self, shape: Shape, containers: Vector, rows: Vector, path: Path, depth: int
    ) -> tuple[Vector, Vector, pa.Array]:
        children, offsets = self._tape.children(containers)
        items = self._typed(shape, children, np.repeat(rows, np.diff(offsets)), path, depth + 1)
        return children, narrow(offsets), items

    def _keys(self, members: Vector) -> pa.Array:
        starts, ends = self._tape.table[members, KEY], self._tape.table[members, KEY_END]
        buffers = gathered(self._tape.text, starts, narrow(offsets_from(ends - starts)))
        return pa.Array.from_buffers(pa.string(), len(members), [None, *map(pa.py_buffer, buffers)])

    def _require(self, kind: int, called: str, tokens: Vector, rows: Vector, path: Path) -> Vector:
        """The tokens of that kind. Any other value makes its row an error."""
        fits = self._tape.kinds[tokens] == kind
        what = f"Field `{'.'.join(path)}`" if path else "The message"
        for at in np.flatnonzero(~fits & (tokens != 0)):
            reason = f"{what} holds {self._tape.excerpt(tokens[at])}, but the schema has {called} there."
            self.errors.setdefault(int(rows[at]), reason)
        return np.where(fits, tokens, 0)
