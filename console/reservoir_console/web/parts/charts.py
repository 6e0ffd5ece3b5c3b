"""Bar, line and scatter charts, in colours that suit both themes."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from nicegui import ui

Kind = Literal["bar", "line", "scatter"]
Axis = Literal["category", "value", "time"]
_COLOURS = ["#2f86d6", "#d9772b", "#2a9d78", "#a267d4", "#d45578", "#7f8b99"]
_TEXT = {"color": "var(--muted)", "fontFamily": "Roboto, sans-serif"}
_LINE = {"lineStyle": {"color": "var(--line)"}}
_ROUNDED = """(value) => [value].flat().map((one) => one?.toLocaleString("en",
    Math.abs(one) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 }) ?? "null").join(" · ")"""


def chart(
    label: str,
    kind: Kind,
    x: Sequence[str | float],
    series: Mapping[str, Sequence[float | None]],
    *,
    axis: Axis = "category",
    height: int = 320,
) -> ui.echart:
    """One value of each series for each of `x`, which for a `time` axis are in ISO 8601.

    `label` says what is shown, for those who cannot see it.
    """
    # Names are only ever values here: NiceGUI runs what stands under a key that begins with a colon.
    drawn = [
        {"name": name, "type": kind, "barMaxWidth": 48, "symbolSize": 6, "data": _points(x, values, axis)}
        | ({"showSymbol": len(x) < 60} if kind == "line" else {})
        for name, values in series.items()
    ]
    options: dict[str, Any] = {
        "animation": False,
        "useUTC": True,
        "color": _COLOURS,
        "grid": {"left": 8, "right": 16, "top": 40 if len(series) > 1 else 16, "bottom": 8},
        "legend": {"show": len(series) > 1, "top": 0, "type": "scroll", "textStyle": _TEXT},
        "tooltip": {
            "trigger": "item" if kind == "scatter" else "axis",
            "confine": True,
            "backgroundColor": "var(--card)",
            "borderColor": "var(--line)",
            "textStyle": {**_TEXT, "color": "var(--text)"},
            ":valueFormatter": _ROUNDED,
        },
        "xAxis": {
            "type": axis,
            "scale": True,
            "axisLabel": {**_TEXT, "hideOverlap": True, "width": 120, "overflow": "truncate"},
            "axisLine": _LINE,
            "splitLine": {"show": False},
            **({"data": tuple(x)} if axis == "category" else {}),
        },
        "yAxis": {"type": "value", "scale": kind == "scatter", "axisLabel": _TEXT, "splitLine": _LINE},
        "series": drawn,
    }
    element = ui.echart(options, renderer="svg").classes("chart").style(f"height: {height}px")
    element.props.update({"role": "img", "aria-label": label})
    return element


def _points(x: Sequence[str | float], values: Sequence[float | None], axis: Axis) -> tuple[object, ...]:
    return tuple(values if axis == "category" else zip(x, values, strict=True))
