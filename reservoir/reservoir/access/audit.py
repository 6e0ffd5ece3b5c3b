"""Who read and who granted what: a file of JSON lines for each day, under `data/audit/`.

It is not in the store, so that a query never waits for a lock to be recorded.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import msgspec

from reservoir.access.principal import Principal
from reservoir.errors import Unavailable
from reservoir.project import Project

LONGEST_DETAIL = 8000
_FREQUENT = ("read", "refused", "search")  # these reach the disk within a second, and all others at once
_unsynced: set[Path] = set()


class Event(msgspec.Struct, frozen=True):
    time: datetime
    user: str
    action: str
    subject: str
    detail: str = ""
    sandbox: str | None = None


def record(project: Project, principal: Principal, action: str, subject: str, detail: str = "") -> None:
    """Raises if the event cannot be written, so call it before the deed."""
    subject, detail = (
        part[:LONGEST_DETAIL].encode(errors="backslashreplace").decode() for part in (subject, detail)
    )
    event = Event(datetime.now(UTC), principal.name, action, subject, detail, principal.sandbox)
    path = project.state.folder("audit") / f"{event.time.date()}.jsonl"
    try:
        first = not path.exists()
        with path.open("ab") as file:
            # The line break comes first, so that a line which a full disk cut short spoils no other.
            file.write(b"\n" + msgspec.json.encode(event))
        if first:
            _forget(path.parent, event.time - timedelta(seconds=project.settings.access.audit_history))
    except OSError as error:
        raise Unavailable(f"The audit log cannot be written: {error.strerror}. Check its disk.") from None
    if action not in _FREQUENT:
        _sync(path)
    elif path not in _unsynced:
        _unsynced.add(path)
        later = threading.Timer(1, _sync, [path])
        later.daemon = True
        later.start()


def read_audit(
    project: Project,
    by: Principal,
    *,
    user: str | None = None,
    subject: str | None = None,
    action: str | None = None,
    limit: int = 100,
) -> list[Event]:
    """The newest first. Others than administrators see their own events, and those on what they own."""
    from reservoir.access.rights import rights_of

    rights = rights_of(project, by)

    def shown(event: Event) -> Event | None:
        if rights.everything or (event.user, event.sandbox) == (by.name, by.sandbox):
            return event
        if not rights.owns(event.subject):
            return None
        # A query's text may hold values of other owners' tables.
        return msgspec.structs.replace(event, detail="") if event.action in _FREQUENT else event

    asked = (
        event
        for event in _events(project)
        if user in (None, event.user) and subject in (None, event.subject) and action in (None, event.action)
    )
    return list(islice(filter(None, map(shown, asked)), limit))


def _events(project: Project) -> Iterator[Event]:
    decoder = msgspec.json.Decoder(Event)
    for path in sorted(project.state.folder("audit").glob("*.jsonl"), reverse=True):
        for line in reversed(path.read_bytes().splitlines()):
            with suppress(msgspec.DecodeError):
                yield decoder.decode(line)


def _forget(folder: Path, before: datetime) -> None:
    for path in folder.glob("*.jsonl"):
        if path.stem < str(before.date()):
            path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    _unsynced.discard(path)
    for each in (path, path.parent):
        with suppress(FileNotFoundError):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
