"""The reading position in each message of a batch, and why a message failed."""

from typing import NamedTuple

import numpy as np

from reservoir.avro import read_kernels as kernels
from reservoir.avro.buffers import Vector, allocate
from reservoir.avro.skip_program import MAX_DEPTH
from reservoir.errors import ReservoirError

_REASONS = {
    kernels.TRUNCATED: "the message ends too early, or a number in it is malformed",
    kernels.RANGE: "the value is out of range for its type",
    kernels.BRANCH: "the union has no branch with that index",
    kernels.SYMBOL: "the enum has no symbol with that index",
    kernels.LENGTH: "the length is negative or runs past the end of the message",
    kernels.UTF8: "the text is not valid UTF-8",
    kernels.COUNT: "the item count is too large for a message of this size",
    kernels.DEPTH: f"values nest more than {MAX_DEPTH} levels deep",
    kernels.DIGITS: "the decimal has more digits than its precision allows",
    kernels.REPEATED_KEY: "the map holds the same key twice",
    kernels.MALFORMED: "the bytes are not a valid value of this type",
}


class Cursors(NamedTuple):
    """The first five arguments of a reading kernel."""

    data: Vector
    pos: Vector
    end: Vector
    live: Vector
    fault: int = kernels.FAILED

    @classmethod
    def over(cls, data: Vector, pos: Vector, end: Vector) -> "Cursors":
        return cls(data, pos, end, np.ones(len(pos), bool))

    def reading(self) -> Vector:
        """Which messages hold a value here and have not failed."""
        return np.logical_and(self.live, self.pos <= self.end)

    def longs(self, low: int, high: int, reason: int) -> Vector:
        values = allocate(len(self.pos), np.int64)
        kernels.read_longs(*self, low, high, reason, values)
        return values


class Faults:
    """Gives each field a fault code, and turns codes back into words."""

    def __init__(self) -> None:
        self._paths = [""]

    def code(self, path: str) -> int:
        self._paths.append(path)
        return kernels.FAILED + (len(self._paths) - 1) * len(_REASONS)

    def explain(self, pos: int, end: int) -> str:
        """Why a message whose cursor stopped at `pos` is bad."""
        if pos < end:
            return (
                f"{end - pos} of the message's bytes lie after the last field; is this the writer's schema?"
            )
        field, reason = divmod(pos - kernels.FAILED, len(_REASONS))
        return f"field `{self._paths[field]}`: {_REASONS[reason]}" if field else _REASONS[reason]


def require_room(total: int) -> None:
    """Arrow's plain string, binary and list types have 32-bit offsets."""
    if total >= 2**31:
        raise ReservoirError(
            f"Cannot decode this batch: one column would hold {total:,} bytes or items, and the limit is "
            f"{2**31 - 1:,}. Decode fewer messages at a time."
        )


def narrow(offsets: Vector) -> Vector:
    require_room(int(offsets[-1]))
    return offsets.astype(np.int32)
