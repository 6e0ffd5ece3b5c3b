"""A soak's totals over time, as SVG."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from benchmarks.operations.footprint import Sample

WIDTH, PANEL, GAP, LEFT = 640, 90, 32, 48
_PANELS = [
    {"rss_mb": "Summed RSS, MB", "private_mb": "Private, MB"},
    {"handles": "File handles", "own_threads": "Threads"},
]
_COLOURS = ("#1f6feb", "#bc4c00")


def chart(samples: Sequence[Sample]) -> bytes:
    """Each panel begins at zero. The warm-up is shaded."""
    height, span = len(_PANELS) * (PANEL + GAP) + 28, WIDTH - LEFT - 12
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}")
    svg.attrib |= {"width": str(WIDTH), "style": "font: 12px sans-serif"}

    def draw(tag: str, text: str | None = None, **attributes: object) -> None:
        SubElement(svg, tag, {key.replace("_", "-"): str(one) for key, one in attributes.items()}).text = text

    seconds, totals = samples[-1].at - samples[0].at, [one.total() for one in samples]
    across = [LEFT + span * (one.at - samples[0].at) / seconds for one in samples]
    draw("rect", width=WIDTH, height=height, fill="white")
    for number, figures in enumerate(_PANELS):
        top = GAP + number * (PANEL + GAP)
        highest = 1.1 * max(getattr(total, figure) for total in totals for figure in figures)
        draw("rect", x=LEFT, y=top, width=round(across[len(samples) // 3] - LEFT), height=PANEL, fill="#eee")
        draw("rect", x=LEFT, y=top, width=span, height=PANEL, fill="none", stroke="#999")
        for value, y in ((highest, top + 9), (0, top + PANEL)):
            draw("text", f"{value:,.0f}", x=LEFT - 6, y=y, text_anchor="end")
        for place, ((figure, label), colour) in enumerate(zip(figures.items(), _COLOURS, strict=True)):
            down = (top + PANEL * (1 - getattr(total, figure) / highest) for total in totals)
            points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))
            draw("polyline", points=points, fill="none", stroke=colour, stroke_width=1.5)
            draw("text", label, x=LEFT + 130 * place, y=top - 6, fill=colour)
    draw("text", "Warm-up", x=LEFT, y=height - 10)
    draw("text", f"{seconds / 60:.0f} minutes", x=LEFT + span, y=height - 10, text_anchor="end")
    return bytes(tostring(svg))
