"""Chooses each column's type from its profile, and reads its text as that type."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import suggestion
from reservoir_connectors.files import kinds as k
from reservoir_connectors.files.moments import read_moments
from reservoir_connectors.files.numbers import read_numbers
from reservoir_connectors.files.options import ReadOptions
from reservoir_connectors.files.profile import FINEST, LONGEST, MISSING_WORDS, Profile
from reservoir_connectors.files.text import shown

log = logging.getLogger(__name__)

_MAX_DIGITS = 38
_SAYS_COMMA = k.COMMA | k.BARE_COMMA | k.DOTTED
_NEVER_ALONE = k.DOTTED | k.POWER | k.EXPONENT | k.NOT_FINITE | k.GROUPED | k.INEXACT


class Unsettled(Exception):
    """A value that needs the user's word. Its reader adds where it is."""

    def __init__(self, value: str, problem: str) -> None:
        self.value, self.problem = value, problem

    def about(self, column: str) -> str:
        return f"{shown(self.value)} in column {shown(column)} {self.problem}"


@dataclass(frozen=True)
class Habits:
    """How the file writes numbers and dates, by its options or by its unambiguous columns."""

    options: ReadOptions
    decimal_separator: str | None = "."
    date_order: str | None = None
    separator: str = ""

    @classmethod
    def of(cls, profiles: Iterable[Profile], options: ReadOptions, separator: str) -> "Habits":
        seen = 0
        for profile in profiles:
            if not profile.kinds & (k.TEXT | k.CODE):
                seen |= profile.kinds
        says_comma = seen & (k.COMMA if separator == "," else k.COMMA | k.BARE_COMMA)
        decimal_separator = options.decimal_separator or _only({".": seen & k.POINT, ",": says_comma})
        order = options.date_order or _only({"dmy": seen & k.DAY_FIRST, "mdy": seen & k.MONTH_FIRST})
        return cls(options, decimal_separator, order, separator)


def _only(evidence: dict[str, int]) -> str | None:
    found = [answer for answer, seen in evidence.items() if seen]
    return found[0] if len(found) == 1 else None


@dataclass(frozen=True)
class Rule:
    """How to read a column. Columns with equal rules can be read as one array."""

    type: pa.DataType
    kinds: int = 0
    convention: str = ""  # the decimal separator or the date order

    def read(self, values: pa.Array, null_values: Sequence[str]) -> pa.Array:
        """The values in this rule's type. Every one of them must have been in the profile."""
        if self.type == pa.string():
            return _without(values, values, null_values) if null_values else values
        if not self.kinds & ~k.MISSING:
            return pa.nulls(len(values), self.type)
        trimmed = pc.utf8_trim_whitespace(_without(values, values, null_values) if null_values else values)
        words = pc.ascii_lower(trimmed) if self.kinds & k.MISSING else trimmed
        values = _without(trimmed, words, ["", *MISSING_WORDS])
        if self.kinds & k.NUMBER:
            return read_numbers(values, self.type, self.kinds, self.convention)
        if self.kinds & k.MOMENT:
            return read_moments(values, self.type, self.kinds, self.convention)
        return values.cast(self.type)


TEXT_RULE = Rule(pa.string())


def _without(values: pa.Array, words: pa.Array, nulls: Sequence[str]) -> pa.Array:
    is_null = pc.is_in(words, pa.array(nulls, pa.string()))
    return pc.if_else(is_null, pa.scalar(None, pa.string()), values) if is_null.true_count else values


def choose(profile: Profile, habits: Habits, known: pa.DataType | None, asked: pa.DataType | None) -> Rule:
    """The type that was asked for; else the known one, if the values fit; else the values' own."""
    if (asked or known) == pa.string():
        return TEXT_RULE
    if asked is not None:
        return _insist(profile, habits, asked)
    if _best_type(profile, known) == pa.string() or (convention := _convention(profile, habits)) is None:
        return TEXT_RULE
    target = _best_type(_resolved(profile, convention), known)
    return TEXT_RULE if target == pa.string() else Rule(target, profile.kinds, convention)


def _best_type(profile: Profile, known: pa.DataType | None) -> pa.DataType:
    return known if known is not None and not _misfits(profile, known) else _own_type(profile)


def _insist(profile: Profile, habits: Habits, asked: pa.DataType) -> Rule:
    waived = k.CODE | k.INEXACT if asked == pa.float64() or _is_exact(asked) else 0
    misfits = _misfits(profile, asked, waived)
    if not misfits and (convention := _convention(profile, habits)) is not None:
        misfits = _misfits(_resolved(profile, convention), asked, waived)
        if not misfits:
            return Rule(asked, profile.kinds, convention)
    raise Unsettled(
        profile.example(misfits or k.POINT | _SAYS_COMMA | k.DAY_FIRST | k.MONTH_FIRST),
        f"does not fit {asked}, which `column.types` asks for. "
        "Correct it, list it in `null.values`, or ask for another type.",
    )


def _resolved(profile: Profile, decimal_separator: str) -> Profile:
    """The profile once it is known whether 1.234 has three places or four digits."""
    places, thousands = k.POINT_OR_GROUP, k.COMMA_OR_GROUP
    if decimal_separator == ",":
        places, thousands = thousands, places
    if profile.kinds & thousands:
        profile = replace(profile, whole=max(profile.whole, 6))
    if profile.kinds & places:
        profile = replace(profile, kinds=profile.kinds | k.FRACTION, scale=max(profile.scale, 3))
    return profile


def _is_exact(target: pa.DataType) -> bool:
    return bool(target == pa.int64() or pa.types.is_decimal(target))


def _own_type(profile: Profile) -> pa.DataType:
    kinds = profile.kinds & ~k.MISSING
    if not profile.kinds:
        return pa.null()
    if not kinds & ~_NEVER_ALONE:
        return pa.string()
    if kinds & k.MOMENT:
        timestamp = pa.timestamp("ns" if kinds & k.NANOS else "us", "UTC" if kinds & k.ZONED else None)
        candidates = [pa.date32(), timestamp]
    elif not profile.scale and not kinds & (k.BOOLEAN | k.EXPONENT | k.NOT_FINITE):
        candidates = [pa.int64()]
    else:
        candidates = [pa.bool_(), pa.float64(), pa.decimal128(_MAX_DIGITS, min(profile.scale, _MAX_DIGITS))]
    return next((candidate for candidate in candidates if not _misfits(profile, candidate)), pa.string())


def _misfits(profile: Profile, target: pa.DataType, waived: int = 0) -> int:
    """The kinds in a column that a type cannot hold without change."""
    numbers = k.NUMBER & ~k.CODE
    allowed = 0
    if target == pa.bool_():
        allowed = k.BOOLEAN
    elif target == pa.float64():
        allowed = numbers & ~k.INEXACT
    elif _is_exact(target):
        allowed = numbers & ~(k.EXPONENT | k.POWER | k.NOT_FINITE)
        allowed &= ~(k.HUGE | k.FRACTION) if target == pa.int64() else allowed
        if not profile.kinds & ~(allowed | waived | k.MISSING):
            return _excess_digits(profile, target)
    elif target == pa.date32():
        allowed = k.MOMENT & ~(k.LOCAL | k.ZONED)
    elif pa.types.is_timestamp(target) and target.unit in ("us", "ns"):
        allowed = k.MOMENT & ~(k.DATE | k.LOCAL if target.tz else k.ZONED)
        allowed &= ~(k.FAR if target.unit == "ns" else k.NANOS)
    return profile.kinds & ~(allowed | waived | (k.MISSING if allowed else 0))


def _excess_digits(profile: Profile, target: pa.DataType) -> int:
    if target == pa.int64():
        # A plain integer has been compared with the range itself.
        whole, scale = 18 if profile.kinds & (k.POINT | k.CODE | _SAYS_COMMA) else 19, 0
    else:
        whole, scale = target.precision - target.scale, target.scale
    if profile.whole > whole:
        return LONGEST
    has_places = profile.scale > scale and profile.kinds & k.FRACTION
    return FINEST if has_places or profile.whole + profile.scale > _MAX_DIGITS else 0


def _convention(profile: Profile, habits: Habits) -> str | None:
    """The column's date order or decimal separator. None if no single one reads all its values."""
    return _date_order(profile, habits) if profile.kinds & k.MOMENT else _decimal_separator(profile, habits)


def _date_order(profile: Profile, habits: Habits) -> str | None:
    kinds, asked = profile.kinds, habits.options.date_order
    if kinds & k.DAY_FIRST and kinds & k.MONTH_FIRST:
        return None
    own = _only({"dmy": kinds & k.DAY_FIRST, "mdy": kinds & k.MONTH_FIRST})
    if own and asked and own != asked and kinds & (k.EITHER_FIRST | k.LIKELY_DAY_FIRST):
        raise Unsettled(
            profile.example(k.DAY_FIRST | k.MONTH_FIRST),
            f"is no date in the order `{asked}`. Correct it, or set `date.order` to `{own}`.",
        )
    if not kinds & k.EITHER_FIRST:
        return own or asked or "dmy"
    if order := own or habits.date_order:
        return order
    raise Unsettled(
        profile.example(k.EITHER_FIRST),
        "may have the day or the month first, and no other date settles it. "
        "Set `date.order` to `dmy` or `mdy`.",
    )


def _decimal_separator(profile: Profile, habits: Habits) -> str | None:
    kinds, asked, usual = profile.kinds, habits.options.decimal_separator, habits.decimal_separator
    own = _only({".": kinds & k.POINT, ",": kinds & _SAYS_COMMA})
    if kinds & (k.POINT | _SAYS_COMMA) and (own is None or own != (asked or own)):
        return None
    if own == "," and not kinds & k.COMMA and habits.separator == "," and usual != ",":
        if usual == ".":
            return None
        doubt = _SAYS_COMMA
    elif own or not kinds & (k.POINT_OR_GROUP | k.COMMA_OR_GROUP):
        return own or "."
    elif usual:
        return usual
    elif not kinds & k.COMMA_OR_GROUP and habits.separator != ";":
        return "."
    else:
        doubt = k.POINT_OR_GROUP | k.COMMA_OR_GROUP
    raise Unsettled(
        profile.example(doubt),
        "reads differently with a decimal point and with a decimal comma, and no other number "
        "settles it. Set `decimal.separator` to `.` or `,`.",
    )


def note_absent_columns(path: Path, names: Collection[str], options: ReadOptions) -> None:
    """Point out a typing slip. It is no error, since older files of a folder may lack a column."""
    for name in options.column_types.keys() - set(names):
        log.warning("%s has no column %r, which `column.types` names.%s", path, name, suggestion(name, names))
