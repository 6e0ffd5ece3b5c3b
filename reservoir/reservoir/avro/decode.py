"""Avro messages to Arrow rows, a column at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, binary_array, joined, spans_of
from reservoir.avro.cursors import Cursors, Faults
from reservoir.avro.read_columns import column_of
from reservoir.avro.schema import parse


@dataclass(frozen=True)
class Decoded:
    rows: pa.RecordBatch  # the good messages, in order
    errors: dict[int, str]  # why each of the others is bad, by its index in the input


class Decoder:
    """Decodes messages written with one schema, given as parsed JSON. Threads may share one."""

    def __init__(self, schema: Any) -> None:
        self._faults = Faults()
        self._record = column_of(parse(schema), "", self._faults)
        self.schema: pa.Schema = pa.schema(self._record.type)

    def decode(self, messages: "pa.BinaryArray | pa.LargeBinaryArray", skip: int = 0) -> Decoded:
        """Ignores each message's first `skip` bytes. A corrupt message costs that message alone.

        The rows share no memory with the messages or with other results.
        """
        data, offsets = spans_of(messages)
        starts, ends = offsets[:-1] + skip, offsets[1:]
        cursors = Cursors.over(data, starts.copy(), ends)
        cursors.pos[starts > ends] = cursors.fault
        rows = self._read(cursors)
        good: Vector = cursors.pos == ends
        if good.all():
            return Decoded(rows, {})
        bad = np.flatnonzero(~good)
        reasons = map(self._faults.explain, cursors.pos[bad].tolist(), ends[bad].tolist())
        # Reading again costs about what filtering would, and never touches a half-read value.
        del rows
        rows = self._read(Cursors.over(data, starts[good], ends[good]))
        return Decoded(rows, dict(zip(bad.tolist(), reasons, strict=True)))

    def _read(self, cursors: Cursors) -> pa.RecordBatch:
        return pa.RecordBatch.from_struct_array(self._record.read(cursors))


def warm_up() -> None:
    """Loads the kernels that flat records need, compiling them if this is the first run. Any thread may."""
    kinds = [["null", "long"], "float", "string"]
    fields = [{"name": f"f{index}", "type": kind} for index, kind in enumerate(kinds)]
    Decoder({"type": "record", "name": "sample", "fields": fields}).decode(binary_array(*joined([bytes(6)])))
