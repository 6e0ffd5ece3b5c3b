"""Errors, with the SQLSTATE by which PostgreSQL's clients tell them apart."""

import logging
import re

from pg_mimic import messages

from reservoir.errors import Forbidden, ReservoirError, Unavailable
from reservoir.query.statements import PURE_TABLES

_LOG = logging.getLogger(__name__)
_STATES = {
    r"There is no table or view named|Catalog Error: Table with name": "42P01",
    r"The query was stopped": "57014",
    r"(The query|The query's process .*) needs more than its memory|Out of Memory Error": "53200",
    r"The result is over": "54000",
    r"Parser Error": "42601",
    r"Catalog Error: Type": "42704",
    r"Catalog Error: [\w ]*Function|Binder Error: (No function matches|Cannot compare)": "42883",
    r"Catalog Error|Binder Error: Referenced table": "42P01",
    r"Binder Error: (Referenced column|.* does not have a column|Column .* does not exist)": "42703",
    r"Binder Error: Ambiguous": "42702",
    r"Binder Error: .*(GROUP BY|[Aa]ggregate)": "42803",
    r"Binder Error": "42000",
    r"[\w ]+ Error: Division by zero": "22012",
    r"Out of Range Error|Conversion Error: .* out of range for": "22003",
    r"Conversion Error: .*\b(date|timestamp|time) field": "22007",
    r"Conversion Error": "22P02",
    r"Invalid Input Error": "22023",
    r"Permission Error": "42501",
    r"Not implemented Error": "0A000",
}


class Refusal(ReservoirError):
    def __init__(self, state: str, message: str) -> None:
        super().__init__(message)
        self.state = state


class Fatal(Refusal):
    """It ends the connection."""


def read_only(deed: str) -> Refusal:
    return Refusal(
        "25006",
        f"This port is read-only, so it cannot run {deed}. Write tables with `reservoir load`, a topic or a job.",
    )


def error_message(error: Exception) -> bytes:
    refusal = _as_refusal(error)
    level = "FATAL" if isinstance(refusal, Fatal) else "ERROR"
    text = str(refusal).replace("\0", " ")
    return bytes(messages.make_error_response({"S": level, "V": level, "C": refusal.state, "M": text}))


def notice_message(text: str) -> bytes:
    return bytes(messages.make_notice_response({"S": "NOTICE", "V": "NOTICE", "C": "00000", "M": text}))


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, UnicodeDecodeError):
        return Refusal("22021", "The text is not UTF-8. Set the client's encoding to UTF8.")
    if not isinstance(error, ReservoirError):
        _LOG.error("A statement failed", exc_info=error)
        return Refusal(
            "XX000", "The statement failed inside the server. `reservoir logs sql` has the reason."
        )
    message = str(error)
    if message.startswith("Over HTTP, send one SELECT"):
        return read_only("anything but SELECT")
    if message.startswith("Over HTTP, the only table functions"):
        return Refusal(
            "42501", f"The only table functions are {', '.join(PURE_TABLES)}. Put others in a view."
        )
    otherwise = (
        "42501" if isinstance(error, Forbidden) else "58000" if isinstance(error, Unavailable) else "22000"
    )
    return Refusal(
        next((state for start, state in _STATES.items() if re.match(start, message)), otherwise), message
    )
