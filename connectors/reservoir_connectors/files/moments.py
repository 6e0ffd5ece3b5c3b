"""Recognises dates and timestamps as people write them, and respells them in ISO 8601."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir_connectors.files import kinds as k
from reservoir_connectors.files.kinds import Kinds, flagged, matches, numbers_of, replaced

_LEAP_YEAR = r"\d\d(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00"
_MONTH_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_DATE = rf"(?:(?:[1-9]\d\d\d|0[1-9]\d\d|00[1-9]\d|000[1-9])-(?:{_MONTH_DAY})|(?:{_LEAP_YEAR})-02-29)"
_CLOCK = r"[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
_ZONE = r"(?:Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)"

_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_MONTH_NUMBERS = {
    spelling: f"{number:02}"
    for number, name in enumerate(_MONTHS, 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": "09"}
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|\. )"
    r"(?P<second>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[.,] )(?P<third>\d{4}|\d\d?)"
    r"(?:(?:t|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d{1,9})?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)


def iso_kinds(values: pa.Array) -> Kinds:
    """Each value's kind of ISO 8601 date or timestamp, or 0. A day that no calendar has is none."""
    kinds = np.zeros(len(values), np.int32)
    found = np.flatnonzero(matches(values, r"\d{4}-\d\d-\d\d.*"))
    if found.size:
        found = found[matches(values.take(found), f"{_DATE}(?:{_CLOCK}{_ZONE}?)?")]
        values = values.take(found)
        has_clock = numbers_of(pc.binary_length(values)) > 10
        kinds[found] = (
            np.where(has_clock, np.where(matches(values, r".{16,}[Z+-].*"), k.ZONED, k.LOCAL), k.DATE)
            | flagged(k.SPELLED, matches(values, r".{20}\d{7}.*"))
            | flagged(k.NANOS, matches(values, r".{20}\d{6}0*[1-9].*"))
            | flagged(k.FAR, numbers_of(pc.or_(pc.less(values, "1678"), pc.greater(values, "2262"))))
        )
    return kinds


def spelled_kinds(values: pa.Array) -> Kinds:
    """Each value's kind of date or timestamp in another spelling, with the orders it allows, or 0."""
    kinds = np.zeros(len(values), np.int32)
    found = np.flatnonzero(matches(values, r"[\w ,]{1,20}[-/. ]\w+[-/., ]+\d.{0,40}"))
    if found.size:
        values = values.take(found)
        parts = _parts(values)
        day_first, month_first = _respell(parts, "dmy"), _respell(parts, "mdy")
        as_dmy, as_mdy = iso_kinds(day_first), iso_kinds(month_first)
        either = np.where(matches(values, r"\d+\..*"), k.LIKELY_DAY_FIRST, k.EITHER_FIRST)
        order = np.select([as_mdy == 0, as_dmy == 0], [k.DAY_FIRST, k.MONTH_FIRST], either)
        order[numbers_of(pc.equal(day_first, month_first))] = 0
        kinds[found] = np.where(as_dmy | as_mdy, as_dmy | as_mdy | order | k.SPELLED, 0)
    return kinds


def read_moments(values: pa.Array, target: pa.DataType, kinds: int, order: str) -> pa.Array:
    if kinds & k.SPELLED:
        respelled = pc.if_else(values.is_valid(), _respell(_parts(values), order), values)
        values = respelled if kinds & k.NANOS else replaced(respelled, r"(\.\d{6})0+", r"\1")
    return values.cast(target)


def _parts(values: pa.Array) -> list[pa.Array]:
    lowered = pc.replace_substring(pc.ascii_lower(values), "\N{NARROW NO-BREAK SPACE}", " ")
    return [part.fill_null("") for part in pc.extract_regex(lowered, _SPELLED).flatten()]


def _respell(parts: list[pa.Array], order: str) -> pa.Array:
    """ISO 8601 for what is a date in this order, and something that is not ISO 8601 for the rest."""
    first, second, third, hour, rest, half, zone = parts
    year_first = pc.and_(pc.equal(pc.binary_length(first), 4), pc.ascii_is_decimal(first))
    leads = pc.ascii_is_alpha(first) if order == "dmy" else pc.invert(pc.ascii_is_alpha(second))
    month_first = pc.and_not(leads, year_first)
    year = pc.if_else(year_first, first, third)
    month = _looked_up(pc.if_else(month_first, first, second), _MONTH_NUMBERS)
    day = pc.ascii_lpad(pc.if_else(year_first, third, pc.if_else(month_first, second, first)), 2, "0")
    hour = _looked_up(pc.binary_join_element_wise(pc.ascii_lpad(hour, 2, "0"), half, ""), _HOURS)
    rest, zone = pc.replace_substring(rest, ",", "."), replaced(zone, "[a-z]+", "Z")
    date = pc.binary_join_element_wise(year, month, day, "-")
    return pc.if_else(pc.equal(rest, ""), date, pc.binary_join_element_wise(date, "T", hour, rest, zone, ""))


_HOURS = {f"{hour:02}": f"{hour:02}" for hour in range(24)}
_HOURS |= {f"{hour % 12 or 12:02}{'am' if hour < 12 else 'pm'}": f"{hour:02}" for hour in range(24)}


def _looked_up(values: pa.Array, meanings: dict[str, str]) -> pa.Array:
    return (
        pa.array(list(meanings.values())).take(pc.index_in(values, pa.array(list(meanings)))).fill_null("?")
    )
