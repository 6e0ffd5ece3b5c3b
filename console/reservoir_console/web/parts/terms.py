"""The fields that state a grant's terms."""

from collections.abc import Callable

from reservoir.access.terms import Terms, column_names, end_of
from reservoir_console.web.parts.controls import field


def terms_fields(no_end: str = "no end") -> Callable[[], Terms]:
    """Adds the fields, and returns what reads them. An empty field sets no limit."""
    fields = [
        field("Only these columns", hint="As name, city. Empty: all that it has now."),
        field("Only rows where", hint="A SQL condition, as country = 'DE'."),
        field("Mask these columns", hint="Their values are hidden."),
        field("Last day", hint=f"As 2030-01-31, in UTC. Empty: {no_end}."),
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
