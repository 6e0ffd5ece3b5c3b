"""Moves between Arrow buffers and NumPy without copying, and without making pyarrow import pandas."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

Vector: TypeAlias = "np.ndarray[Any, Any]"


def allocate(count: int, dtype: Any) -> Vector:
    """Uninitialised memory from Arrow's pool, which reuses pages where malloc would fault in new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def read_only(buffer: Any, dtype: Any = np.uint8) -> Vector:
    """Numba compiles a kernel anew for writable input, so all input is made read-only."""
    raw = np.frombuffer(b"" if buffer is None else buffer, np.uint8)
    vector: Vector = raw[: len(raw) - len(raw) % np.dtype(dtype).itemsize].view(dtype)
    vector.flags.writeable = False
    return vector


def bitmap(flags: Vector) -> Vector:
    return np.packbits(flags, bitorder="little")


def flags_of(bits: pa.Buffer, array: pa.Array) -> Vector:
    """One boolean for each of the array's values, from one of its bitmaps."""
    first, skip = divmod(array.offset, 8)
    return np.unpackbits(read_only(bits)[first:], count=skip + len(array), bitorder="little")[skip:].view(
        bool
    )


def values_of(array: pa.Array, dtype: Any = np.uint8) -> Vector:
    """The values of a fixed-width array, end to end. Those under a null are arbitrary."""
    width = array.type.byte_width // np.dtype(dtype).itemsize
    return read_only(array.buffers()[1], dtype)[array.offset * width : (array.offset + len(array)) * width]


def spans_of(array: pa.Array) -> tuple[Vector, Vector]:
    """The bytes of a string or binary array, and int64 offsets into them that the caller may change."""
    _, offsets, data = array.buffers()
    if not len(array):
        return read_only(data), np.zeros(1, np.int64)
    width = np.int64 if array.type in (pa.large_binary(), pa.large_string()) else np.int32
    return read_only(data), read_only(offsets, width)[array.offset :][: len(array) + 1].astype(np.int64)


def offsets_from(lengths: Vector) -> Vector:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def joined(values: Sequence[bytes]) -> tuple[Vector, Vector]:
    """Python values in the form that `spans_of` gives."""
    return read_only(b"".join(values)), offsets_from(np.fromiter(map(len, values), np.int64, len(values)))


def binary_array(data: Vector, offsets: Vector) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
