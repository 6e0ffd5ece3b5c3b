"""The sweep's tables, in Markdown."""

from collections.abc import Iterable, Sequence

from benchmarks.sweep.model import Case
from benchmarks.sweep.timing import GROWTH, Timing, sizes

# The growth in CPU time that is let pass, which allows for a sort and for noise.
MOST_GROWTH, MOST_FLAT_GROWTH = 1.5 * GROWTH, 2.0
NOISE = 0.05  # seconds


def is_too_steep(usual: float, tenfold: float, flat: bool) -> bool:
    return tenfold > usual * (MOST_FLAT_GROWTH if flat else MOST_GROWTH) + NOISE


def results(cases: Sequence[Case], timings: Sequence[Timing]) -> str:
    """A row for each case and interface, of a sweep over all three sizes."""
    found = {(one.case, one.interface, one.size): one for one in timings}
    rows = [
        ["Case", "Sizes", "Through", "Small", "Usual", "10 times", "Growth"],
        [*["---"] * 3, *["--:"] * 4],
    ]
    for case in cases:
        title = [case.name, ", ".join(f"{size:,}" for size in sizes(case.input)[1:])]
        for way in case.ways:
            runs = [found[case.name, way.interface, size] for size in sizes(case.input)[1:]]
            usual, tenfold = (run.cpu_seconds for run in runs[1:])
            growth = f"{tenfold / usual:.1f}x"
            growth = f"**{growth}, too steep**" if is_too_steep(usual, tenfold, case.flat) else growth
            spent = (f"{run.seconds * 1000:,.0f} ({run.cpu_seconds * 1000:,.0f})" for run in runs)
            rows.append([*title, way.interface, *spent, growth])
            title = ["", ""]
    return _table(rows)


def commands(cases: Sequence[Case]) -> str:
    features: dict[str, list[Case]] = {}
    for case in cases:
        features.setdefault(case.feature, []).append(case)
    rows = [["Feature", "By", "Commands"], ["---"] * 3]
    for feature, alike in features.items():
        units = (case.input.unit + " (flat)" * case.flat for case in alike)
        ways = dict.fromkeys(f"`{way.command}`" for case in alike for way in case.ways)
        rows.append([feature, ", ".join(units), "<br>".join(ways)])
    return _table(rows)


def _table(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
