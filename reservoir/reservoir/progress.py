"""Progress bars and notes, on standard error."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def progress_bars() -> "Progress":
    """Bars that move on a terminal. Elsewhere only their last state is printed."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f}", justify="right"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
