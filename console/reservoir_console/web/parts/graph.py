"""A directed graph of linked boxes, for lineage, plans and jobs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from nicegui import ui

from reservoir_console.web.parts.layout import Edge, Place, lay_out
from reservoir_console.web.parts.text import Tone, icon, tag

PICTURES = {
    "bands": "straighten",
    "check": "rule",
    "connector": "cable",
    "database": "storage",
    "extract": "input",
    "file": "description",
    "flow": "view_in_ar",
    "hub": "hub",
    "index": "manage_search",
    "job": "schedule",
    "link": "link",
    "load": "save_alt",
    "notebook": "edit_note",
    "project": "science",
    "reference": "menu_book",
    "satellite": "history",
    "table": "table_chart",
    "topic": "waves",
    "view": "visibility",
}
_BOX, _GAP, _ROW = 164, 44, 56  # a box's width, the space between columns, and a row's height
_LIGHT_EDGES = """(event) => event.currentTarget.querySelector(".lit")
    .setAttribute("d", event.target.closest(".box")?.dataset.edges ?? "")"""


@dataclass(frozen=True)
class Box:
    id: Hashable  # as the edges name it
    label: str
    kind: str = ""  # picks its picture
    detail: str = ""  # a short second line; by default, the kind
    href: str | None = None
    tone: Tone = "plain"
    current: bool = False  # the one that the page is about


def graph(label: str, boxes: Sequence[Box], edges: Iterable[Edge]) -> ui.element:
    """It scrolls sideways if it must, and reads well up to about a hundred boxes. An edge to no box is left out."""
    layout = lay_out([box.id for box in boxes], edges)
    width, height = layout.columns * (_BOX + _GAP) - _GAP, layout.rows * _ROW
    labels = {box.id: box.label for box in boxes}
    paths = {edge: _path(route) for edge, route in layout.routes.items()}
    feeding, touching = defaultdict(list), defaultdict(list)
    for (source, target), path in paths.items():
        feeding[target].append(labels[source])
        touching[source].append(path)
        touching[target].append(path)
    # The boxes shrink with the page, down to a width at which they can still be read.
    extent = f"max-width: {width * 1.25}px; min-width: {width * 0.86}px; height: {height}px"
    with tag("div", classes="graph", role="group", aria_label=label, tabindex=0) as element:
        canvas = tag("div").style(extent)
    with canvas:
        with tag("svg", viewBox=f"0 0 {width} {height}", preserveAspectRatio="none", aria_hidden="true"):
            tag("path", d=" ".join(paths.values()))
            tag("path", classes="lit")
        for box in sorted(boxes, key=lambda box: layout.places[box.id]):
            column, row = layout.places[box.id]
            place = f"left: {column * (_BOX + _GAP) / width:%}; width: {_BOX / width:%}; top: {row * _ROW}px"
            _box(box, feeding[box.id]).style(place).props["data-edges"] = " ".join(touching[box.id])
    for event in ("mouseover", "focusin"):
        element.on(event, js_handler=_LIGHT_EDGES)
    return element


def pipeline(label: str, boxes: Sequence[Box], edges: Iterable[Edge]) -> ui.element:
    """As `graph`, but boxes that only follow one another wrap like words, and so never scroll."""
    layout = lay_out([box.id for box in boxes], edges := list(edges))
    if layout.rows > 1 or len(layout.routes) != len(boxes) - 1:
        return graph(label, boxes, edges)
    with tag("div", classes="graph chain", role="group", aria_label=label) as element:
        for box in sorted(boxes, key=lambda box: layout.places[box.id]):
            with tag("span"):
                icon("east")
                _box(box, [])
    return element


def _box(box: Box, fed_by: list[str]) -> ui.element:
    about = "\n".join(filter(None, [f"{box.kind} {box.label}".strip(), box.detail]))
    about += f"\nfrom {', '.join(fed_by)}" if fed_by else ""
    with tag("a", classes=f"box {box.tone}", href=box.href, title=about) as element:
        element.props.update({"aria-current": str(box.current).lower(), "key": repr(box.id)})
        icon(PICTURES.get(box.kind, "settings"))
        tag("strong", box.label)
        tag("span", box.detail or box.kind)
    return element


def _path(route: list[Place]) -> str:
    """Curves between the columns, straight lines past them, and an arrow's head."""
    way = 1 if route[-1][0] > route[0][0] else -1

    def side(place: Place, which: int) -> tuple[float, float]:
        return place[0] * (_BOX + _GAP) + _BOX / 2 * (1 + which), round(place[1] * _ROW, 1)

    steps = ["M{} {}".format(*side(route[0], way))]
    for here, there in pairwise(route):
        (x, y), (to_x, to_y) = side(here, way), side(there, -way)
        middle = (x + to_x) / 2 - 3 * way
        steps.append(f"H{x} C{middle} {y} {middle} {to_y} {to_x - 6 * way} {to_y} H{to_x}")
    return " ".join([*steps, f"m{-5 * way} -4 l{5 * way} 4 l{-5 * way} 4"])
