"""Errors that are shown to users as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class ReservoirError(Exception):
    """Says what happened, why, and what to do."""


class Unavailable(ReservoirError):
    """A server did not answer. The same call may succeed later."""


class Forbidden(ReservoirError):
    """The caller is known, and may not do this."""


class NotFound(ReservoirError):
    """There is no such thing, or none that the caller may know of."""


class StackStopped(Unavailable):
    def __init__(self, service: str) -> None:
        super().__init__(f"This project's {service} is not running. Start it with `reservoir up --detach`.")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a leading space; empty if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""
