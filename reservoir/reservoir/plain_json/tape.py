"""A batch of messages as checked tokens, and the Arrow arrays that can be read straight off them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector, allocate, bitmap, values_of
from reservoir.plain_json import kernels, scalars
from reservoir.plain_json.kernels import END, KEY, KEY_END, START, VALUE
from reservoir.plain_json.scalars import DIGITS, DOUBLE, EXTREME, LONG, NULL

_FAULTS = {
    scalars.SYNTAX: "The message is not valid JSON at byte {at}.",
    scalars.UTF8: "The message is not valid UTF-8 at byte {at}.",
    scalars.SURROGATE: "The message has a lone surrogate at byte {at}, which is no character.",
    scalars.TRAILING: "The message goes on at byte {at}, after its JSON value. Send one object a message.",
    scalars.TOO_DEEP: f"The message nests more than {kernels.MAX_NESTING} levels deep.",
    scalars.EMPTY: "The message is empty.",
}


def validity(present: Vector) -> "pa.Buffer | None":
    return None if present.all() else pa.py_buffer(bitmap(present))


def fixed_width(kind: pa.DataType, values: Vector, present: Vector) -> pa.Array:
    return pa.Array.from_buffers(kind, len(present), [validity(present), pa.py_buffer(values)])


@dataclass(frozen=True)
class Tape:
    """Its methods take one token for each value of a column, with 0 for null."""

    text: Vector
    kinds: Vector
    table: Vector

    def booleans(self, tokens: Vector) -> pa.Array:
        return fixed_width(pa.bool_(), bitmap(self.integers(tokens) != 0), tokens != 0)

    def integers(self, tokens: Vector) -> Vector:
        return self.table[:, VALUE][tokens]

    def doubles(self, tokens: Vector) -> Vector:
        """Correctly rounded, and infinite for a number that overflows."""
        values = self.integers(tokens).astype(np.float64)
        others = np.flatnonzero(self.kinds[tokens] & LONG == 0)
        values[others] = values_of(self.texts(tokens[others]).cast(pa.float64()), np.float64)
        return values

    def spans(self, tokens: Vector, quoted: "Vector | bool" = False) -> tuple[Vector, Vector]:
        """Values as written, with offsets. Strings lose their quotes and escapes unless `quoted`."""
        data = allocate(kernels.measure(self.table, tokens) + 1, np.uint8)
        offsets = allocate(len(tokens) + 1, np.int64)
        flags = np.full(len(tokens), quoted)
        kernels.copy_text(self.text, self.kinds, self.table, tokens, flags, data, offsets)
        return data, offsets

    def texts(self, tokens: Vector, quoted: "Vector | bool" = False) -> pa.Array:
        data, offsets = self.spans(tokens, quoted)
        buffers = [validity(tokens != 0), pa.py_buffer(offsets), pa.py_buffer(data[: offsets[-1]])]
        texts = pa.Array.from_buffers(pa.large_string(), len(tokens), buffers)
        return texts.cast(pa.string()) if offsets[-1] < 2**31 else texts

    def children(self, containers: Vector) -> tuple[Vector, Vector]:
        """The items of arrays or the members of objects, with offsets."""
        offsets = allocate(len(containers) + 1, np.int64)
        kernels.list_children(self.table, containers, offsets, np.empty(0, np.int64))
        children = np.empty(offsets[-1], np.int64)
        kernels.list_children(self.table, containers, offsets, children)
        return children, offsets

    def keys(self, members: Vector, limit: int) -> tuple[list[str], Vector]:
        """The distinct keys in order of appearance, and each member's index there. Stops at `limit`."""
        firsts, numbers = np.empty(limit, np.int64), np.empty_like(members)
        buckets = np.full(4 << min(limit, len(members)).bit_length(), -1)
        count = kernels.number_keys(self.text, self.table, members, buckets, firsts, numbers)
        bounds = self.table[firsts[:count], KEY : KEY_END + 1].tolist()
        return [self.text[start:end].tobytes().decode() for start, end in bounds], numbers

    def payloads(self, roots: Vector) -> Vector:
        """The same messages without Kafka Connect's envelope."""
        payloads = np.empty_like(roots)
        kernels.unwrap(self.text, self.kinds, self.table, roots, payloads)
        return payloads

    def excerpt(self, token: int) -> str:
        written = self.text[self.table[token, START] : self.table[token, END]]
        return written[:60].tobytes().decode(errors="ignore") + ("..." if len(written) > 60 else "")


def scan(data: Vector, offsets: Vector) -> tuple[Tape, Vector, dict[int, str]]:
    """The tape, each message's root token, and why some messages are not JSON. Those have root 0."""
    count, size = len(offsets) - 1, int(offsets[-1] - offsets[0])
    capacity = kernels.count_separators(data, offsets[0], offsets[-1]) + count + 1
    text = allocate(2 * size + count + kernels.SLACK, np.uint8)  # unescaped keys follow their message
    kinds, table = allocate(capacity, np.uint8), allocate(capacity * 6, np.int64).reshape(-1, 6)
    kinds[0], table[0] = NULL, 0
    roots, faults = np.empty(count, np.int64), np.empty((count, 2), np.int64)
    used = kernels.scan(data, offsets, text, kinds, table, roots, faults)
    tape = Tape(text, kinds[:used], table[:used])
    if len(extreme := np.flatnonzero(tape.kinds == EXTREME)):
        tape.kinds[extreme] = np.where(np.isinf(tape.doubles(extreme)), DIGITS, DOUBLE)
    failed = np.flatnonzero(roots == 0)
    reasons = (_FAULTS[fault].format(at=at) for fault, at in faults[failed].tolist())
    return tape, roots, dict(zip(failed.tolist(), reasons, strict=True))
