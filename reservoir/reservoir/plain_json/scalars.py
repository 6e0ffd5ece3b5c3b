"""The compiled steps that read one JSON string, number or word, from text that ends in a zero byte.

Numba notices a change only to a kernel's own file: after editing this one, delete the cached `*.nbi` files.
"""

from reservoir.avro.buffers import Vector
from reservoir.avro.jit import inlined, kernel, load_byte, load_word, trailing_zeros

# A kind is the set of types that can hold the value, so `&` finds the types that several values can share.
BOOLEAN, LONG, DOUBLE, STRING, OBJECT, ARRAY, DIGITS = (1 << bit for bit in range(7))
INTEGER = LONG | DOUBLE
NULL = 127
EXTREME = 128  # a double, or DIGITS if it overflows; the caller of `scan` decides

VALID, SYNTAX, UTF8, SURROGATE, TRAILING, TOO_DEEP, EMPTY = range(7)

_QUOTE, _BACKSLASH, _MINUS, _PLUS, _POINT, _ZERO = b'"\\-+.0'
_B, _E, _F, _N, _R, _T, _U, _SLASH = b"befnrtu/"
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_ONES = 0x0101010101010101
_HIGH_BITS = ~0x7F7F7F7F7F7F7F7F


@inlined
def prefix(text: Vector, at: int, size: int) -> int:
    """Up to seven bytes as one number."""
    return load_word(text, at) & ((1 << 8 * size) - 1)


@inlined
def same(text: Vector, left: int, right: int, size: int) -> bool:
    while size >= 8:
        if load_word(text, left) != load_word(text, right):
            return False
        left, right, size = left + 8, right + 8, size - 8
    return prefix(text, left, size) == prefix(text, right, size)


@inlined
def past_space(text: Vector, at: int) -> int:
    byte = load_byte(text, at)
    while byte <= 0x20 and (byte == 0x20 or byte == 0x0A or byte == 0x0D or byte == 0x09):
        at += 1
        byte = load_byte(text, at)
    return at


@inlined
def _code_unit(text: Vector, at: int) -> int:
    """The number in the `\\u` escape at `at`, or -1."""
    if load_byte(text, at) != _BACKSLASH or load_byte(text, at + 1) != _U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        byte = load_byte(text, place)
        if not (0 <= byte - _ZERO <= 9 or 0x61 <= byte | 0x20 <= 0x66):
            return -1
        unit = unit << 4 | (byte & 15) + 9 * (byte >> 6)
    return unit


@kernel
def _escape(text: Vector, at: int) -> tuple[int, int]:
    """The code point that an escape stands for, or minus a fault; and the escape's length."""
    byte = load_byte(text, at + 1)
    if byte in (_QUOTE, _BACKSLASH, _SLASH):
        return byte, 2
    for letter, point in ((_N, 10), (_T, 9), (_R, 13), (_B, 8), (_F, 12)):
        if byte == letter:
            return point, 2
    high = _code_unit(text, at)
    if high < 0:
        return -SYNTAX, 0
    if not 0xD800 <= high < 0xE000:
        return high, 6
    low = _code_unit(text, at + 6)
    if high >= 0xDC00 or not 0xDC00 <= low < 0xE000:
        return -SURROGATE, 0
    return 0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF), 12


@inlined
def _utf8_size(word: int) -> int:
    """The length of the multi-byte character that starts `word`, or 0 if it is ill-formed."""
    lead, second = word & 0xFF, word >> 8 & 0xFF
    if word & 0xC0E0 == 0x80C0:
        return 2 if lead >= 0xC2 else 0
    if word & 0xC0C0F0 == 0x8080E0:
        point = (lead & 15) << 12 | (second & 63) << 6
        return 3 if point >= 0x800 and not 0xD800 <= point < 0xE000 else 0
    plane = (lead & 7) << 2 | second >> 4 & 3
    return 4 if word & 0xC0C0C0F8 == 0x808080F0 and 1 <= plane <= 16 else 0


@inlined
def read_string(text: Vector, at: int) -> tuple[int, int, bool]:
    """From an opening quote: the fault, the position after the string, and whether it has escapes."""
    at, escaped = at + 1, False
    while True:
        word = load_word(text, at)
        low = word & ~_HIGH_BITS  # below, the first control, quote or backslash borrows and sets its high bit
        quotes, backslashes = low ^ _QUOTE * _ONES, low ^ _BACKSLASH * _ONES
        special = (word | (low - 0x20 * _ONES) | (quotes - _ONES) | (backslashes - _ONES)) & _HIGH_BITS
        if not special:
            at += 8
            continue
        at += trailing_zeros(special) >> 3
        byte = load_byte(text, at)
        if byte == _QUOTE:
            return VALID, at + 1, escaped
        if byte == _BACKSLASH:
            point, size = _escape(text, at)
            if point < 0:
                return -point, at, False
            escaped = True
        else:
            size = _utf8_size(load_word(text, at))
            if not size:
                return SYNTAX if byte < 0x20 else UTF8, at, False
        at += size


@kernel
def unescape(text: Vector, at: int, end: int, out: Vector, to: int) -> int:
    """Writes the characters of a checked string at `to`, and returns the position after them."""
    while at < end:
        point = load_byte(text, at)
        size, following = 1, 0
        if point == _BACKSLASH:
            point, size = _escape(text, at)
            following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        out[to] = (0xFF80 >> following | point >> 6 * following) & 0xFF if following else point
        for place in range(following):
            out[to + following - place] = 0x80 | point >> 6 * place & 63
        at, to = at + size, to + following + 1
    return to


@inlined
def _digits(text: Vector, at: int) -> tuple[int, int]:
    """The position after a run of digits, and their value, which wraps at 64 bits."""
    value = 0
    while 0 <= load_byte(text, at) - _ZERO <= 9:
        value = value * 10 + load_byte(text, at) - _ZERO
        at += 1
    return at, value


@inlined
def _integer_kind(magnitude: int, count: int, negative: bool) -> int:
    if count <= 15:
        return INTEGER
    if count > 19 or (magnitude < 0 and not (negative and magnitude << 1 == 0)):
        return DIGITS
    return INTEGER if magnitude >> trailing_zeros(magnitude) < 1 << 53 else LONG


@inlined
def _number(text: Vector, start: int) -> tuple[int, int, int]:
    """The kind, or 0 if this is no number; the position after it; and an integer's value."""
    negative = load_byte(text, start) == _MINUS
    first = start + negative
    at, magnitude = _digits(text, first)
    count = at - first
    if count == 0 or (count > 1 and load_byte(text, first) == _ZERO):
        return 0, start, 0
    kind = _integer_kind(magnitude, count, negative)
    if load_byte(text, at) == _POINT:
        first = at + 1
        at, _ = _digits(text, first)
        kind = DOUBLE if count < 200 else EXTREME
    if at > first and load_byte(text, at) | 0x20 == _E:
        first = at + 1 + (load_byte(text, at + 1) in (_PLUS, _MINUS))
        at, _ = _digits(text, first)
        kind = DOUBLE if count < 200 and at - first < 3 else EXTREME
    return kind if at > first else 0, at, -magnitude if negative else magnitude


@inlined
def read_scalar(text: Vector, at: int) -> tuple[int, int, int, int]:
    """The fault, the position after the value, its kind and its VALUE."""
    if load_byte(text, at) == _QUOTE:
        fault, at, escaped = read_string(text, at)
        return fault, at, STRING, int(escaped)
    if prefix(text, at, 4) == _NULL:
        return VALID, at + 4, NULL, 0
    if prefix(text, at, 4) == _TRUE:
        return VALID, at + 4, BOOLEAN, 1
    if prefix(text, at, 5) == _FALSE:
        return VALID, at + 5, BOOLEAN, 0
    kind, at, value = _number(text, at)
    return VALID if kind else SYNTAX, at, kind, value
