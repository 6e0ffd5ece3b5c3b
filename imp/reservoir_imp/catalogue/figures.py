"""Turns a sketch into the figures of a profile."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from reservoir_imp.catalogue.model import Bin, ColumnProfile, Frequent, Value
from reservoir_imp.catalogue.sketches import Distribution
from reservoir_imp.catalogue.sketching import TOP, Sketch, flipped

PERCENTS = (1, 5, 25, 50, 75, 95, 99)
BINS = 20
Show = Callable[[Any], Value]


def column_profile(sketch: Sketch, rows: int) -> ColumnProfile:
    part, spread, show = sketch.part, sketch.distribution, _shower(sketch)
    figures: dict[str, Any] = {"measure": "length" if part.family in ("text", "bytes", "list") else "value"}
    if part.family not in ("struct", "list"):
        figures |= {"distinct": min(sketch.frequencies.distinct(), sketch.count), "top": _top(sketch, show)}
        figures["not_finite"] = sketch.count - spread.count
        if spread.count:
            figures["min"], figures["max"] = sketch.ends or (show(spread.least), show(spread.greatest))
    if spread.count and part.family != "boolean":
        figures |= _spread(spread, show, timed=part.family == "time")
    return ColumnProfile(
        name=part.name,
        column=part.column,
        type=part.type,
        count=sketch.count,
        nulls=sketch.nulls if part.in_list else rows - sketch.count,
        exact=spread.exact and sketch.frequencies.registers is None,
        **figures,
    )


def _shower(sketch: Sketch) -> Show:
    if sketch.part.family == "time":
        return lambda number: _time(int(number), sketch.unit)
    return (
        bool
        if sketch.part.family == "boolean"
        else lambda number: number if math.isfinite(number) else str(number)
    )


def _time(number: int, arrow_type: str) -> str:
    """In ISO 8601, in any year."""
    unit = arrow_type.partition("[")[2].rstrip("]").partition(",")[0].replace("day", "D")
    if abs(number) >= (2**31 if unit == "D" else 2**63) - 1:
        return "infinity" if number > 0 else "-infinity"
    whole, _, fraction = str(np.array(number).astype(f"datetime64[{unit}]")).partition(".")
    written = whole + f".{fraction}".rstrip("0").rstrip(".") + "Z" * ("tz=" in arrow_type)
    return written.partition("T")[2] if arrow_type.startswith(("time32", "time64")) else written


def _top(sketch: Sketch, show: Show) -> tuple[Frequent, ...]:
    """Without those that an uncounted value may outnumber."""
    keys, counts = sketch.frequencies.top(TOP)
    if sketch.labels:
        values: list[Value] = [sketch.labels[key] for key in keys.tolist()]
    else:
        doubles = sketch.part.type in ("FLOAT", "DOUBLE", "INTERVAL")
        values = list(map(show, (flipped(keys).view(np.float64) if doubles else keys).tolist()))
    pairs = zip(values, counts.tolist(), strict=True)
    return tuple(Frequent(value, count) for value, count in pairs if count > sketch.frequencies.slack)


def _spread(spread: Distribution, show: Show, timed: bool) -> dict[str, Any]:
    points = spread.points
    quantiles = points.at(np.array(PERCENTS) / 100).tolist()
    deviation = math.sqrt(spread.squares / (spread.count - 1)) if spread.count > 1 else math.nan
    edges = _edges(spread.least, spread.greatest)
    below = np.append(0, np.cumsum(points.counts))[np.searchsorted(points.values, edges[:-1])]
    counts = np.diff(below, append=spread.count).tolist()
    # A bin of whole numbers is named by the last that it holds.
    highs = [edge - 1 for edge in edges[1:]] if isinstance(spread.least, int) and not timed else edges[1:]
    return {
        "mean": show(spread.mean) if math.isfinite(spread.mean) else None,
        "deviation": deviation if math.isfinite(deviation) and not timed else None,
        "quantiles": {f"{percent}%": show(value) for percent, value in zip(PERCENTS, quantiles, strict=True)},
        "histogram": tuple(
            Bin(show(low), show(min(high, spread.greatest)), count)
            for low, high, count in zip(edges, highs, counts, strict=False)
        ),
    }


def _edges(least: float, greatest: float) -> list[float]:
    """Of bins of equal width."""
    if isinstance(least, int) and isinstance(greatest, int):
        width = -((least - greatest - 1) // BINS)
        return list(range(least, greatest + width + 1, width))
    inner = {least * (1 - step / BINS) + greatest * (step / BINS) for step in range(1, BINS)}
    return [least, *sorted(edge for edge in inner if least < edge < greatest), greatest]
