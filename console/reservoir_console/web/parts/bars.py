"""Named amounts, as bars with their figures. They need no script, so a page may hold many."""

from collections.abc import Sequence
from dataclasses import dataclass

from reservoir_console.web.parts.text import tag


@dataclass(frozen=True)
class Bar:
    name: str
    amount: float
    figure: str  # the amount, as it is written
    href: str | None = None


def bars(label: str, rows: Sequence[Bar]) -> None:
    if not rows:
        return
    most = max(row.amount for row in rows) or 1
    with tag("ul", classes="bars", aria_label=label):
        for row in rows:
            with tag("li").style(f"--share: {row.amount / most:.1%}"):
                tag("a", row.name, href=row.href, title=row.name)
                tag("span", row.figure)
