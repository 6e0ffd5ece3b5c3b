"""Periods: the hours, days or months, in UTC, that a table is partitioned by."""

from typing import Literal

import numpy as np
import numpy.typing as npt

from reservoir.settings import Period

Numbers = npt.NDArray[np.int64]
_UNITS: dict[Period, Literal["h", "D", "M"]] = {"hour": "h", "day": "D", "month": "M"}
_HOUR = 3_600_000_000


def period_numbers(instants: Numbers, period: Period) -> Numbers:
    """Count periods from 1970."""
    if period != "month":
        return instants // (_HOUR if period == "hour" else 24 * _HOUR)
    days = instants // (24 * _HOUR)
    starts = run_starts(days)  # calendar arithmetic is slow, and neighbours mostly share their day
    months = days[starts].view("M8[D]").astype("M8[M]").view(np.int64)
    return np.repeat(months, np.diff(starts, append=len(days)))


def run_starts(numbers: Numbers) -> Numbers:
    """Where each run of equal numbers starts."""
    return np.flatnonzero(np.concatenate(([len(numbers) > 0], numbers[1:] != numbers[:-1])))


def period_name(number: int, period: Period) -> str:
    """Such as `2013-01`, `2013-01-31` or `2013-01-31T23`."""
    return str(np.datetime64(number, _UNITS[period]))
