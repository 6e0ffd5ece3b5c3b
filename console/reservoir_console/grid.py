"""Rows under headings, as text. Rich's own tables take seconds over a thousand rows."""

import textwrap
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

_GAP = "   "


def grid_lines(
    rows: Sequence[Sequence[str]], right: Collection[int], room: int | None, rule: str
) -> Iterator[str]:
    """The first row holds the headings. To fit into `room`, the widest columns are folded."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    if room is not None:
        widths = _narrowed(widths, room - len(_GAP) * (len(widths) - 1))
    pads = [(str.rjust if number in right else str.ljust, width) for number, width in enumerate(widths)]
    for number, row in enumerate(rows):
        for cells in [row] if room is None else zip_longest(*map(_folded, row, widths), fillvalue=""):
            yield _GAP.join(
                align(cell, width + len(cell) - _width(cell))
                for cell, (align, width) in zip(cells, pads, strict=True)
            ).rstrip(" ")
        if not number:
            yield rule * (sum(widths) + len(_GAP) * (len(widths) - 1))


def _width(cell: str) -> int:
    return len(cell) if cell.isascii() else cell_len(cell)


def _narrowed(widths: list[int], room: int) -> list[int]:
    """Narrow columns keep their widths, and the others share what is left."""
    for taken, width in enumerate(sorted(widths)):
        if width > (share := room // (len(widths) - taken)):
            return [min(each, share) for each in widths]
        room -= width
    return widths


def _folded(cell: str, width: int) -> Sequence[str]:
    if _width(cell) <= width:
        return (cell,)
    lines = textwrap.wrap(cell, width, break_on_hyphens=False)
    return [part for line in lines for part in chop_cells(line, width)]
