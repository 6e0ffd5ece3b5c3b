"""Reports for people and for programs, on standard output."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from reservoir.progress import note, progress_bars

if TYPE_CHECKING:
    from reservoir.query.engine import Result

GRID_ROWS = 1000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yield the `update` of one bar. It leaves no trace if the work fails, so that the error stands alone."""
    with progress_bars() as bars:
        bar = bars.add_task(printable(label), total=None)
        try:
            yield partial(bars.update, bar)
        except Exception:
            bars.live.transient = bars.disable = True
            bars.live.stop()
            raise


def print_json(report: object) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
    sys.stdout.flush()


def print_grid(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Print rows under headings, with the columns numbered in `right` aligned to the right."""
    from reservoir_console.grid import grid_lines

    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in (headings, *rows)]
    # Folding a wide result into a narrow window makes it unreadable, so it may overflow instead.
    room = max(shutil.get_terminal_size().columns, 16 * len(headings)) if sys.stdout.isatty() else None
    rule = "─" if (sys.stdout.encoding or "utf-8").lower().startswith("utf") else "-"
    print("\n".join(grid_lines(cells, set(right), room, rule)), flush=True)


def print_result(result: "Result") -> None:
    from reservoir.query.formats import is_number, text_rows

    rows = text_rows(result.relation, GRID_ROWS + 1)
    numbers = [number for number, kind in enumerate(result.relation.types) if is_number(kind)]
    print_grid(result.relation.columns, rows[:GRID_ROWS], numbers)
    if len(rows) > GRID_ROWS:
        note(f"These are the first {GRID_ROWS:,} rows. For all of them, add --format csv or --format json.")


def printable(text: str) -> str:
    """Spell out control characters, so that data cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
