"""Starts the processes that run users' SQL, keeps them warm, and limits how many work at once."""

import atexit
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from reservoir.errors import Unavailable
from reservoir.query.channel import Channel
from reservoir.settings import AccessSettings

KEPT_SECONDS = 540  # a little less than an idle process waits before it ends itself
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from reservoir.process import lean_process; lean_process(); "
    "from reservoir.query.worker import main; main()"
)


class Worker:
    """It serves one principal only, so that no user's rows ever lie in another's process."""

    def __init__(self, key: Hashable, memory: int) -> None:
        self.key, self.used = key, time.monotonic()
        self.reusable = False  # set once its query has ended in good order
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-c", _START, str(memory), *filter(None, sys.path)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                cwd="/",
                start_new_session=True,
            )

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.channel.close()


class Workers:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._busy: Counter[Hashable] = Counter()
        self._idle: list[Worker] = []

    @contextmanager
    def lend(self, who: Hashable, settings: AccessSettings) -> Iterator[Worker]:
        """Waits for a turn. Nobody gets more than half of them, so one user cannot shut out the rest."""
        memory = int(settings.query_memory)
        with self._turn(who, settings):
            worker = self._warm((who, memory)) or Worker((who, memory), memory)
            try:
                yield worker
            finally:
                self._take_back(worker, 2 * settings.queries)

    def end_idle(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().end()

    @contextmanager
    def _turn(self, who: Hashable, settings: AccessSettings) -> Iterator[None]:
        def free() -> bool:
            return self._busy.total() < settings.queries and self._busy[who] < max(settings.queries // 2, 1)

        with self._changed:
            if not self._changed.wait_for(free, settings.query_time):
                raise Unavailable(
                    f"Other queries kept this one waiting for {settings.query_time:g} s. Try again, "
                    f"or ask an administrator to raise `access.queries` above {settings.queries}."
                )
            self._busy[who] += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= Counter([who])
                self._changed.notify_all()

    def _warm(self, key: Hashable) -> Worker | None:
        with self._changed:
            for worker in [worker for worker in reversed(self._idle) if worker.key == key]:
                self._idle.remove(worker)
                if worker.process.poll() is None and time.monotonic() - worker.used < KEPT_SECONDS:
                    worker.reusable = False
                    return worker
                worker.end()
        return None

    def _take_back(self, worker: Worker, most: int) -> None:
        with self._changed:
            if worker.reusable:
                worker.used = time.monotonic()
                self._idle.append(worker)
            spare = (
                [self._idle.pop(0) for _ in range(len(self._idle) - most)] if worker.reusable else [worker]
            )
        for each in spare:
            each.end()


WORKERS = Workers()
atexit.register(WORKERS.end_idle)
