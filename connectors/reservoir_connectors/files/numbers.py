"""Recognises numbers as people write them, and reads them without losing a digit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir_connectors.files import kinds as k
from reservoir_connectors.files.kinds import Kinds, flagged, matches, numbers_of, replaced

_MINUS = "\N{MINUS SIGN}"
_GAPS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = f"[-+{_MINUS}]?"
_WHOLE = r"(?:0|[1-9]\d*)"
_LEAD = r"[1-9]\d{0,2}"
_POWER = r"[eE][-+]?\d{1,3}"
_SAFE_DIGITS = 15  # a double holds any number of this many digits

# The first spelling that matches gives the kind.
_SPELLINGS = [
    (k.POINT_OR_GROUP, rf"[-+]?{_LEAD}\.\d{{3}}"),
    (k.POINT, rf"[-+]?(?:{_WHOLE})?\.\d+"),
    (k.POINT | k.EXPONENT, rf"[-+]?{_WHOLE}(?:\.\d*{_POWER}|[eE][-+]\d{{1,3}})"),
    (k.HUGE, rf"-?{_WHOLE}"),
    (k.CODE, r"[-+]?\d+(?:\.\d+)?"),
    (k.POWER | k.EXPONENT, rf"-?{_WHOLE}[eE]\d\d?"),
    (k.GROUPED | k.POINT_OR_GROUP, rf"{_MINUS}{_LEAD}\.\d{{3}}"),
    (k.GROUPED | k.COMMA_OR_GROUP, rf"{_SIGN}{_LEAD},\d{{3}}"),
    (k.GROUPED | k.POINT, rf"{_SIGN}(?:{_LEAD}(?:,\d\d)*(?:,\d{{3}})+(?:\.\d+)?|{_WHOLE}\.\d+)"),
    (k.GROUPED | k.POINT, rf"{_SIGN}{_LEAD}(?:[ {_GAPS}]\d{{3}})+\.\d+"),
    (k.GROUPED | k.COMMA, rf"{_SIGN}{_LEAD}(?:[. {_GAPS}]\d{{3}})+,\d+"),
    (k.GROUPED | k.COMMA | k.EXPONENT, rf"{_SIGN}{_WHOLE},\d+{_POWER}"),
    (k.GROUPED | k.BARE_COMMA, rf"{_SIGN}{_WHOLE},\d+"),
    (k.GROUPED | k.DOTTED, rf"-?{_LEAD}(?:\.\d{{3}}){{2,}}"),
    (k.GROUPED | k.INTEGER, rf"[-{_MINUS}]?{_LEAD}(?:[{_GAPS}]\d{{3}}){{1,5}}|{_MINUS}[1-9]\d{{0,17}}"),
]


def number_kinds(values: pa.Array) -> Kinds:
    """Each value's kind of number, or 0."""
    kinds = flagged(k.INTEGER, matches(values, r"-?(?:0|[1-9]\d{0,17})"))
    rest = np.flatnonzero(kinds == 0)
    rest = rest[matches(values.take(rest), rf"{_SIGN}[\d.][\d., {_GAPS}]*(?:{_POWER})?")]
    for kind, pattern in _SPELLINGS:
        if not rest.size:
            break
        found = matches(values.take(rest), pattern)
        kinds[rest[found]] = kind
        rest = rest[~found]
    if (huge := np.flatnonzero(kinds == k.HUGE)).size:
        kinds[huge[_fits_64_bits(values.take(huge))]] = k.INTEGER
    return kinds


def _fits_64_bits(integers: pa.Array) -> np.ndarray:
    digits = pc.ascii_ltrim(integers, "-")
    in_range = pc.or_(pc.less(digits, str(2**63)), pc.equal(integers, str(-(2**63))))
    return numbers_of(pc.and_(pc.equal(pc.binary_length(digits), 19), in_range))


def measure(values: pa.Array, kinds: Kinds) -> tuple[Kinds, Kinds, Kinds]:
    """For numbers: their kinds with what a type must allow for, and their digits around the point."""
    if (grouped := np.flatnonzero(kinds & k.GROUPED)).size:
        has_comma = (kinds[grouped] & (k.COMMA | k.BARE_COMMA | k.COMMA_OR_GROUP | k.DOTTED)) != 0
        written = values.take(grouped)
        respelled = pc.if_else(has_comma, plain(written, ","), plain(written, "."))
        values = pc.replace_with_mask(values, pa.array(kinds & k.GROUPED != 0), respelled)
    values = pc.ascii_ltrim(values, "+-")
    length = numbers_of(pc.binary_length(values))
    point = numbers_of(pc.find_substring(values, "."))
    # Which side of the point the last digits of 1.234 are on is settled with the whole column.
    has_places = (point >= 0) & (kinds & (k.POINT_OR_GROUP | k.COMMA_OR_GROUP) == 0)
    whole = np.where(point < 0, length, point) - numbers_of(pc.starts_with(values, "0"))
    scale = np.where(has_places, length - point - 1, 0)
    if has_places.any():
        kinds = kinds | flagged(k.FRACTION, has_places & ~numbers_of(_ends_at_point(values)))
    if (doubtful := np.flatnonzero((whole + scale > _SAFE_DIGITS) | (kinds & k.EXPONENT != 0))).size:
        kinds[doubtful] |= flagged(k.INEXACT, ~_survive_as_doubles(values.take(doubtful)))
    return kinds, whole, scale


def _ends_at_point(values: pa.Array) -> pa.Array:
    return pc.ends_with(pc.ascii_rtrim(values, "0"), ".")


def _survive_as_doubles(values: pa.Array) -> np.ndarray:
    """Whether each unsigned number is what its double prints as, at shortest or at the same length."""
    doubles = values.cast(pa.float64())
    digits = _significant(values)
    survive = numbers_of(pc.equal(digits, _significant(doubles.cast(pa.string())))).copy()
    # C and NumPy print doubles with 17 and 19 digits: 0.1 as 0.10000000000000001.
    count = numbers_of(pc.binary_length(digits))
    size = numbers_of(doubles)
    rest = np.flatnonzero(~survive & (count <= 19) & (size > 1e-30) & (size < 1e12))
    scales = count[rest] - 1 - np.floor(np.log10(size[rest])).astype(int)
    for scale in np.unique(scales):
        group = rest[scales == scale]
        printed = doubles.take(group).cast(pa.decimal256(76, scale)).cast(pa.string())
        survive[group] = numbers_of(pc.equal(digits.take(group), _significant(printed)))
    return survive


def _significant(values: pa.Array) -> pa.Array:
    mantissas = pc.list_element(pc.split_pattern(pc.ascii_lower(values), "e"), 0)
    return pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "0")


def plain(values: pa.Array, decimal_separator: str) -> pa.Array:
    """The same numbers with a decimal point, an ASCII minus and no thousands separators."""
    thousands = "," if decimal_separator == "." else "."
    values = pc.replace_substring(replaced(values, f"[{thousands} {_GAPS}]"), _MINUS, "-")
    return pc.replace_substring(values, decimal_separator, ".")


def read_numbers(values: pa.Array, target: pa.DataType, kinds: int, decimal_separator: str) -> pa.Array:
    if kinds & k.GROUPED or decimal_separator == ",":
        values = plain(values, decimal_separator)
    if pa.types.is_integer(target) and kinds & ~(k.INTEGER | k.INEXACT | k.MISSING):
        values = values.cast(pa.decimal128(38, 0))  # takes `+7` and `12.0`
    return values.cast(target)
