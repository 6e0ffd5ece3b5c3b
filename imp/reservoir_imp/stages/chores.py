"""The role's threads. Each repeats one piece of work, and a failure of it stops nothing else."""

import logging
import threading
import time
from collections.abc import Callable

from reservoir.errors import ReservoirError
from reservoir.roles import Duty

LONGEST_PAUSE = 60.0  # seconds after a failure
LONGEST_REST = 600.0
_PARTING = 3.0  # seconds for the work in hand. All of it survives being cut short
log = logging.getLogger("reservoir.marketplace")
Pause = float | Callable[[], float]


class Chores:
    def __init__(self, duty: Duty) -> None:
        self._duty = duty
        self._threads: list[threading.Thread] = []

    def repeat(self, name: str, work: Callable[[], object], pause: Pause, rest: float = 0) -> None:
        """After each turn it pauses, and for at least `rest` times as long as the turn took."""
        thread = threading.Thread(target=self._repeat, args=(name, work, pause, rest), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def finish(self) -> None:
        self._duty.stop.set()
        deadline = time.monotonic() + _PARTING
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _repeat(self, name: str, work: Callable[[], object], pause: Pause, rest: float) -> None:
        wait, failures = 0.0, 0
        while not self._duty.stop.wait(wait):
            began = time.monotonic()
            try:
                work()
            except Exception as error:
                if self._duty.stop.is_set():
                    return
                log.error("%s: %s", name, error, exc_info=not isinstance(error, ReservoirError))
                self._duty.report(name, str(error) or repr(error))
                wait, failures = min(2.0 ** min(failures, 10), LONGEST_PAUSE), failures + 1
                continue
            if failures:
                self._duty.report(name, None)
            least = pause() if callable(pause) else pause
            wait, failures = max(least, min(rest * (time.monotonic() - began), LONGEST_REST)), 0
