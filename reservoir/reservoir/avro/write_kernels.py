"""The compiled loops of encoding. Each handles one value of every row for which `live` is set.

Sizing comes first, so that all rows can be written side by side: row `i` goes on at `pos[i]` in `out`.
"""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import copy_bytes, inlined, kernel, leading_zeros, load_word, shift_right, store_word

SLACK = 8  # spare bytes after the last row, so that short values can be written as whole words


@inlined
def _varint_size(zigzag: int) -> int:
    return (70 - leading_zeros(zigzag | 1)) * 37 >> 8  # bits / 7, rounded up


@inlined
def _put(out: Vector, at: int, word: int, size: int) -> None:
    """Writes one to eight bytes, and keeps those after them, which may be the next row's."""
    mask = shift_right(-1, 64 - 8 * size)
    store_word(out, at, load_word(out, at) & ~mask | word & mask)


@kernel
def size_longs(values: Vector, live: Vector, sizes: Vector) -> None:
    for i in range(len(sizes)):
        sizes[i] += _varint_size(values[i] << 1 ^ values[i] >> 63) * live[i]


@kernel
def write_longs(values: Vector, live: Vector, out: Vector, pos: Vector) -> None:
    for i in range(len(pos)):
        if not live[i]:
            continue
        word, at = values[i] << 1 ^ values[i] >> 63, pos[i]
        size = _varint_size(word)
        while size > 8:
            out[at] = word | 0x80
            word, at, size = shift_right(word, 7), at + 1, size - 1
        word = (word & 0x000000000FFFFFFF) | (word & 0x00FFFFFFF0000000) << 4
        word = (word & 0x00003FFF00003FFF) | (word & 0x0FFFC0000FFFC000) << 2
        word = (word & 0x007F007F007F007F) | (word & 0x3F803F803F803F80) << 1
        _put(out, at, word | 0x0080808080808080 >> 64 - 8 * size, size)
        pos[i] = at + size


@kernel
def write_bytes(values: Vector, live: Vector, out: Vector, pos: Vector) -> None:
    for i in range(len(pos)):
        if live[i]:
            at = pos[i]
            out[at] = values[i]
            pos[i] = at + 1


@kernel
def write_spans(data: Vector, starts: Vector, sizes: Vector, live: Vector, out: Vector, pos: Vector) -> None:
    for i in range(len(pos)):
        if live[i]:
            start, size, at = starts[i], sizes[i], pos[i]
            if 0 < size <= 8 and start + 8 <= len(data):
                _put(out, at, load_word(data, start), size)
            else:
                copy_bytes(out, at, data, start, size)
            pos[i] = at + size
