"""One reading of something slow, for all open pages."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Generic, TypeVar

from reservoir.project import Project

T = TypeVar("T")
_PATIENCE = 0.25  # seconds to wait for a new reading, before an older one will do


class Poller(Generic[T]):
    """Calls `read` at most once in `seconds`, however many pages ask, and never while none does.

    All users get the same value, or error: apply their rights to it afterwards, and do not change it.
    """

    def __init__(self, read: Callable[[Project], T], seconds: float = 1.5) -> None:
        self._read, self._seconds = read, seconds
        self._lock = threading.Lock()
        self._project: Project | None = None
        self._newest = self._before = Future[T]()
        self._began = self._due = 0.0

    def __call__(self, project: Project) -> T:
        """Blocks for as long as it takes only if there is no earlier reading."""
        return self._reading(project).result()

    def if_ready(self, project: Project) -> T | None:
        """None while the first reading is taking long."""
        reading = self._reading(project)
        return reading.result() if reading.done() else None

    def forget(self) -> None:
        """After a change, so that the next call sees it."""
        with self._lock:
            self._project = None

    def begin(self, project: Project) -> None:
        """Start a reading if one is due."""
        with self._lock:
            is_known = project is self._project
            if not is_known or (self._newest.done() and time.monotonic() > self._due):
                self._project, self._began, fresh = project, time.monotonic(), Future[T]()
                self._before, self._newest = self._newest if is_known else fresh, fresh
                threading.Thread(target=self._take, args=(project, fresh), daemon=True).start()

    def _reading(self, project: Project) -> Future[T]:
        self.begin(project)
        newest, before = self._newest, self._before
        return newest if wait([newest], max(0, self._began + _PATIENCE - time.monotonic())).done else before

    def _take(self, project: Project, reading: Future[T]) -> None:
        try:
            settle = partial(reading.set_result, self._read(project))
        except Exception as error:
            settle = partial(reading.set_exception, error)
        self._due = time.monotonic() + self._seconds
        settle()
