"""A moment in which no task has a transaction open, so that positions and the topics' ends agree.

Each transaction shares one lock, which a standstill takes alone. Transactions that overlap would keep it from
ever being free, so they pass a gate first, which the standstill shuts.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from reservoir.errors import Unavailable
from reservoir.locks import try_lock
from reservoir.project import Project

LONGEST = 15.0  # seconds. After that tasks go on, so that a frozen backup stops no source


class Standstill:
    def __init__(self, project: Project) -> None:
        self._folder: Path = project.state.folder("run")

    @contextmanager
    def passing(self) -> Iterator[None]:
        """Around a transaction."""
        deadline = time.monotonic() + LONGEST
        with (self._folder / "sending.lock").open("a") as lock:
            with (self._folder / "sending.gate").open("a") as gate:
                _take(gate, fcntl.LOCK_SH, deadline)
                _take(lock, fcntl.LOCK_SH, deadline)
            yield

    @contextmanager
    def held(self) -> Iterator[None]:
        """Raises, also after the block, unless tasks stood still throughout."""
        deadline = time.monotonic() + LONGEST
        with (
            (self._folder / "sending.gate").open("a") as gate,
            (self._folder / "sending.lock").open("a") as lock,
        ):
            if not (_take(gate, fcntl.LOCK_EX, deadline) and _take(lock, fcntl.LOCK_EX, deadline)):
                raise Unavailable(f"A connector's transaction has not ended in {LONGEST:g} s. Try again.")
            yield
            if time.monotonic() > deadline:
                raise Unavailable(f"Kafka took over {LONGEST:g} s to tell the positions. Try again.")


def _take(file: IO[str], how: int, deadline: float) -> bool:
    while not try_lock(file.fileno(), how):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True
