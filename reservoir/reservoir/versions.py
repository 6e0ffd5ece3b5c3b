"""Format versions. Stored state names the one that it needs, and state without one has format 1."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError

if TYPE_CHECKING:
    from confluent_kafka import Message

DATA_FORMAT = 1  # of the layout of `data/`, and of every file in it that has no version of its own
RECORD_FORMAT = 1  # of the records in our internal topics
MARKER = "format"  # the file in `data/`, and the field in JSON
_HEADER = "reservoir.format"
HEADERS: list[tuple[str, str | bytes | None]] = [(_HEADER, str(RECORD_FORMAT))]


class NewerFormat(ReservoirError):
    def __init__(self, what: object, found: object, known: object) -> None:
        super().__init__(
            f"{what} was written by a newer Reservoir: it has format {found}, and this release reads up to "
            f"{known}. Upgrade Reservoir."
        )


def require_known(what: object, found: int | str | bytes, known: int) -> None:
    try:
        number = int(found)
    except ValueError:
        raise ReservoirError(f"{what} is damaged: its format is {found!r:.40}, and not a number.") from None
    if number > known:
        raise NewerFormat(what, number, known)


def check_data_folder(data: Path) -> None:
    """Refuse a newer `data/`, and mark one that has no marker."""
    try:
        require_known(data / MARKER, (data / MARKER).read_bytes(), DATA_FORMAT)
    except (FileNotFoundError, NotADirectoryError):
        with suppress(OSError):  # it is yet to be made, or may only be read
            if data.stat().st_uid == os.geteuid():  # or its owner could not read the marker
                replace_file(data / MARKER, b"%d\n" % DATA_FORMAT)


def check_records(messages: Iterable["Message"]) -> None:
    """Refuse newer records of an internal topic."""
    for message in messages:
        if found := dict(message.headers() or ()).get(_HEADER):
            require_known(f"A record of topic {message.topic()}", found, RECORD_FORMAT)
