"""One reading of something slow, for all open pages."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from reservoir.project import Project

T = TypeVar("T")


class Poller(Generic[T]):
    """Calls `read` at most once in `seconds`, however many pages ask, and never while none does.

    All users get the same value: apply their rights to it afterwards, and do not change it.
    """

    def __init__(self, read: Callable[[Project], T], seconds: float = 2) -> None:
        self._read, self._seconds = read, seconds
        self._lock = threading.Lock()
        self._last: tuple[Project, float, T] | None = None

    def __call__(self, project: Project) -> T:
        with self._lock:
            last = self._last
            if not last or last[0] is not project or time.monotonic() - last[1] > self._seconds:
                value = self._read(project)
                last = self._last = project, time.monotonic(), value
            return last[2]

    def forget(self) -> None:
        """After a change, so that the next call sees it. It waits for a reading that is under way."""
        with self._lock:
            self._last = None
