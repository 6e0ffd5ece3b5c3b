"""Rows under headings, which the browser sorts, filters and pages."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from nicegui import ui

from reservoir_connectors.catalog import as_text
from reservoir_console.web.parts.controls import Act, perform
from reservoir_console.web.parts.figures import moment, number
from reservoir_console.web.parts.text import Badge, tone_of
from reservoir_console.web.urls import safe_href


@dataclass(frozen=True)
class Link:
    text: str
    href: str | None


@dataclass(frozen=True)
class Figure:
    """A number that is written in a way of its own, such as a size."""

    text: str
    value: float


@dataclass(frozen=True)
class Action:
    """A button."""

    text: str
    act: Act = field(compare=False)


Cell = str | int | float | datetime | Badge | Link | Figure | Action | None


class _Grid(ui.element, component="grid.js"):
    pass


def grid(
    label: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Cell]],
    *,
    numeric: Collection[int] = (),
    verbatim: bool = False,
) -> ui.element:
    """`label` names it for screen readers. It suits up to some thousand rows.

    Columns of numbers are set to the right, and so are the `numeric` ones, whose cells are numbers as text.
    `verbatim` is for data: cells keep to one line, and None shows as `null`.
    """
    acts: list[Act] = []
    right = set(numeric)

    def shown(place: int, cell: Cell) -> object:
        match cell:
            case None:
                return None
            case str():
                return as_text(cell)
            case bool():
                return "yes" if cell else "no"
            case int() | float():
                return shown(place, Figure(number(cell), cell))
            case Figure(text, value):
                right.add(place)
                return {"text": text, "order": float(value)}
            case datetime():
                return {"text": moment(cell), "whole": True}
            case Badge(state, tone):
                return {"text": state, "tone": tone or tone_of(state)}
            case Link(text, href):
                return {"text": as_text(text), "href": safe_href(href)}
            case Action(text, act):
                acts.append(act)
                return {"text": text, "act": len(acts) - 1}

    # Tuples, since NiceGUI would watch every list for changes.
    cells = tuple(tuple(shown(place, cell) for place, cell in enumerate(row)) for row in rows)
    element = _Grid().on("act", lambda event: perform(acts[event.args]))
    element.props.update(
        label=label, columns=tuple(columns), rows=cells, right=tuple(right), verbatim=verbatim
    )
    return element
