"""The kinds of thing that a value written as text can be. A column's kinds are its values', ORed."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Kinds = npt.NDArray[np.int32]

TEXT = 1 << 0
MISSING = 1 << 1  # NA: null among numbers, dates or booleans, and text among text
BOOLEAN = 1 << 2

INTEGER = 1 << 3
HUGE = 1 << 4  # an integer beyond 64 bits
CODE = 1 << 5  # 01234 or +4930123: a number only on request
POINT = 1 << 6  # 1.5 or 1,234.5
COMMA = 1 << 7  # 1.234,5
BARE_COMMA = 1 << 8  # 1,5, which may also be a list
POINT_OR_GROUP = 1 << 9  # 1.234
COMMA_OR_GROUP = 1 << 10  # 1,234
DOTTED = 1 << 11  # 1.234.567, which may also be an address or a version
POWER = 1 << 12  # 12E3, which may also be a part number
NOT_FINITE = 1 << 13
EXPONENT = 1 << 14
FRACTION = 1 << 15  # not a whole number
INEXACT = 1 << 16  # a double would lose digits
GROUPED = 1 << 17  # has signs that a parser must not see
NUMBER = (1 << 18) - INTEGER

DATE = 1 << 18
LOCAL = 1 << 19
ZONED = 1 << 20
NANOS = 1 << 21
FAR = 1 << 22  # outside the years that nanoseconds can count
SPELLED = 1 << 23  # not in ISO 8601
DAY_FIRST = 1 << 24
MONTH_FIRST = 1 << 25
EITHER_FIRST = 1 << 26
LIKELY_DAY_FIRST = 1 << 27  # 03.04.2025
MOMENT = (1 << 28) - DATE


def matches(values: pa.Array, pattern: str) -> npt.NDArray[np.bool_]:
    """Which of the values, none of them null, match the pattern from start to end."""
    return numbers_of(pc.match_substring_regex(values, f"^(?:{pattern})$"))


def numbers_of(values: pa.Array) -> npt.NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def flagged(kind: int, where: npt.NDArray[np.bool_]) -> Kinds:
    return where.astype(np.int32) * np.int32(kind)


def replaced(values: pa.Array, pattern: str, replacement: str = "") -> pa.Array:
    return pc.replace_substring_regex(values, pattern, replacement)
