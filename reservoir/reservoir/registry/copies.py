"""How the copies of the registry share its topic. They take turns through the project's folder.

This only saves them from fencing each other and from stale answers. Ids stay unique without it.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from reservoir.errors import Unavailable
from reservoir.state import LocalState


class Stamp:
    """Tells whether another copy has done something since this one last looked."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: str | None = None

    def has_moved(self) -> bool:
        return self._read() != self._seen

    def accept(self) -> None:
        self._seen = self._read()

    def move(self) -> None:
        self._path.write_text(stamp := secrets.token_hex(8))
        self._seen = stamp

    def _read(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._path.read_text()
        return None


class Copies:
    """A stamp is moved or accepted only within a turn."""

    def __init__(self, state: LocalState) -> None:
        folder = state.folder("run", "registry")
        self._lock = FileLock(folder / "turn.lock")
        self.writer = Stamp(folder / "writer")  # moved before taking the topic over
        self.written = Stamp(folder / "written")  # moved before each write

    @contextmanager
    def turn(self, patience: float) -> Iterator[None]:
        try:
            taken = self._lock.acquire(patience, poll_interval=0.005)
        except Timeout:
            raise Unavailable("Another copy of the registry is still waiting for Kafka.") from None
        with taken:
            yield
