"""What each connector is doing, kept in `data/connect/` so that it can be read while Kafka is down."""

import fcntl
import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from reservoir.durable import replace_file
from reservoir.project import Project
from reservoir_connectors.catalog import Listing

log = logging.getLogger("reservoir.connect")
State = Literal["running", "retrying", "paused", "stopped", "invalid"]


class Status(msgspec.Struct, frozen=True):
    name: str
    state: State = "stopped"
    topic: str | None = None
    rows_sent: int = 0
    last_success: datetime | None = None  # of the latest commit
    last_error: str | None = None
    last_error_at: datetime | None = None
    problems: tuple[str, ...] = ()  # those that stand now


class StatusFile:
    def __init__(self, project: Project, name: str) -> None:
        self._name = name
        # Hashed, since an invalid config may give any name.
        folder = project.state.folder("connect")
        self._stem = folder / hashlib.sha256(ascii(name).encode()).hexdigest()[:24]

    def read(self) -> Status:
        try:
            return msgspec.json.decode(self._path("json").read_bytes(), type=Status)
        except FileNotFoundError:
            return Status(self._name)

    def write(self, status: Status) -> None:
        replace_file(self._path("json"), msgspec.json.encode(status))

    def paused(self) -> bool:
        return self._path("paused").exists()

    def pause(self) -> None:
        replace_file(self._path("paused"), b"")

    def resume(self) -> None:
        self._path("paused").unlink(missing_ok=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count as running until the block ends or this process dies."""
        with self._path("lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield

    def is_running(self) -> bool:
        with self._path("lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _path(self, kind: str) -> Path:
        return self._stem.with_suffix(f".{kind}")


class Recorder:
    """Keeps a running connector's status up to date. An idle connector writes nothing."""

    def __init__(self, file: StatusFile) -> None:
        self._file = file
        self.status = file.read()

    def started(self) -> None:
        self._change(state="running", problems=())

    def connected(self, rows_sent: int) -> None:
        self._change(rows_sent=rows_sent)

    def committed(self, rows_sent: int) -> None:
        self._change(state="running", rows_sent=rows_sent, last_success=_now())

    def found(self, state: State, problems: Sequence[str]) -> None:
        # A file's name may hold bytes that are not text.
        problems = [problem.encode(errors="backslashreplace").decode() for problem in problems]
        standing = set(self.status.problems)
        new = [problem for problem in problems if problem not in standing]
        for problem in new:
            log.warning("Connector %s: %s", self.status.name, problem)
        latest = {"last_error": new[-1], "last_error_at": _now()} if new else {}
        self._change(state=state, problems=tuple(problems), **latest)

    def _change(self, **changes: object) -> None:
        if (changed := msgspec.structs.replace(self.status, **changes)) != self.status:
            self._file.write(changed)
            self.status = changed


def status_of(project: Project, listing: Listing) -> Status:
    file = StatusFile(project, listing.name)
    status = file.read()
    if listing.config is None:
        problem = listing.problem
        return msgspec.structs.replace(
            status, state="invalid", last_error=problem, last_error_at=None, problems=(problem,)
        )
    state = "paused" if file.paused() else status.state if file.is_running() else "stopped"
    return msgspec.structs.replace(status, state=state, topic=listing.config.topic)


def summary(problems: Sequence[str], most: int = 5) -> str | None:
    more = [f"And {len(problems) - most:,} more."] if len(problems) > most else []
    return "\n".join([*problems[:most], *more]) or None


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
