"""The fields that state a grant's terms."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from reservoir.access.terms import Terms, column_names, end_of
from reservoir_console.web.parts.controls import field


def terms_fields(given: Terms | None = None, no_end: str = "no end") -> Callable[[], Terms]:
    """Adds the fields, filled from `given`, and returns what reads them. An empty field sets no limit."""
    given = given or Terms()
    end = f"{given.until:%Y-%m-%dT%H:%M:%SZ}" if given.until and given.until > datetime.now(UTC) else ""
    fields = [
        field(
            "Only these columns", _listed(given.columns or ()), "As name, city. Empty: all that it has now."
        ),
        field("Only rows where", given.where or "", "A SQL condition, as country = 'DE'."),
        field("Mask these columns", _listed(given.masks), "Their values are hidden."),
        field("Last day", end, f"As 2030-01-31, in UTC. Empty: {no_end}."),
    ]

    def read() -> Terms:
        columns, where, masks, until = (one.value.strip() for one in fields)
        return Terms(
            column_names([columns]) if columns else None,
            where or None,
            column_names([masks]) if masks else (),
            end_of(until) if until else None,
        )

    return read


def _listed(names: Iterable[str]) -> str:
    """As `column_names` reads them."""
    return ", ".join(name if name.isidentifier() else '"' + name.replace('"', '""') + '"' for name in names)
