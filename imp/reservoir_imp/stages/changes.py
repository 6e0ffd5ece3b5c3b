"""What the operating system says has changed. It only tells the scan where to look."""

import os
import threading
import time
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

QUIET = 0.2  # seconds without news of a path before it is looked at
WRITING = 2.0  # the same, while a writer has not closed it
LONGEST = 30.0  # a file that is never left alone is read this often
_WANTED: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Changes(events.FileSystemEventHandler):
    def __init__(self, ignored: Path) -> None:
        self._ignored = f"{ignored}/"
        self._lock = threading.Lock()
        self._times: dict[
            str, tuple[float, float]
        ] = {}  # when each path was first touched, and when it is due
        self._observers: dict[str, BaseObserver] = {}

    def watch(self, folder: str) -> None:
        """Begin anew, since a watch ends with the folder that it was put on. Raises at the system's limits."""
        self.unwatch(folder)
        observer = self._observers[folder] = Observer()
        observer.start()
        observer.schedule(self, folder, recursive=True, event_filter=_WANTED)

    def unwatch(self, folder: str) -> None:
        if observer := self._observers.pop(folder, None):
            observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        quiet = WRITING if type(event) is events.FileModifiedEvent else QUIET
        for path in map(os.fsdecode, (event.src_path, event.dest_path)):
            if path and not path.startswith(self._ignored):
                self.touch(path, quiet)

    def touch(self, path: str, quiet: float) -> None:
        now = time.monotonic()
        with self._lock:
            first = self._times.get(path, (now,))[0]
            self._times[path] = (first, min(now + quiet, first + LONGEST))

    def restless(self) -> set[str]:
        with self._lock:
            return set(self._times)

    def settled(self) -> list[str]:
        """Take the paths that are due."""
        now = time.monotonic()
        with self._lock:
            paths = [path for path, (_, due) in self._times.items() if due <= now]
            for path in paths:
                del self._times[path]
        return paths
