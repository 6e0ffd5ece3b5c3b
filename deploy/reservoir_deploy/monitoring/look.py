"""What the parts of one measurement share."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from reservoir.durable import replace_file
from reservoir.locks import read_held
from reservoir.project import Project
from reservoir_deploy.monitoring.background import in_background
from reservoir_deploy.status import COPY, SUPERVISOR, read_status

T = TypeVar("T")


class Look:
    def __init__(self, project: Project, now: float | None = None) -> None:
        self.project = project
        self.now = now or time.time()
        self.status = read_status(project.state)
        self._starts = _announced_at(project, SUPERVISOR) | _announced_at(project, COPY)
        self._lock = threading.Lock()
        self._shared: dict[object, Future[Any]] = {}

    def once(self, read: Callable[["Look"], T]) -> T:
        """Every part that asks gets the same value, or the same error."""
        with self._lock:
            if read not in self._shared:
                self._shared[read] = in_background(partial(read, self))
        value: T = self._shared[read].result()
        return value

    def running_since(self, role: str | None = None) -> float | None:
        """Since when a role, or else any, has had the chance to work. None if no copy of it is running."""
        running = (one for one in self.status.roles if role in (None, one.name) and one.state == "running")
        starts = (
            self._starts.get(one.label if one.host else str(self.status.pid), self.now) for one in running
        )
        return min(starts, default=None)

    def problem(self, role: str, part: str | None) -> str:
        """What a role reports of one of its parts; empty if nothing."""
        return next((one.problem for one in self.status.problems if (one.role, one.part) == (role, part)), "")

    def recall(self, name: str, kind: type[T]) -> dict[str, T]:
        """What any process last kept under this name."""
        try:
            kept = (self.project.state.folder("run", "monitoring") / name).read_bytes()
            return msgspec.msgpack.decode(kept, type=dict[str, kind])  # type: ignore[valid-type]
        except (OSError, msgspec.DecodeError):  # it only saves work
            return {}

    def keep(self, name: str, values: dict[str, T]) -> None:
        with suppress(OSError):  # a full disk is when metrics are needed most
            replace_file(
                self.project.state.folder("run", "monitoring") / name, msgspec.msgpack.encode(values)
            )


def _announced_at(project: Project, service: str) -> dict[str, float]:
    times = {}
    for file in project.state.folder("run").glob(f"{service}.*address"):
        with suppress(FileNotFoundError):
            times[read_held(file) or ""] = file.stat().st_mtime
    return times
