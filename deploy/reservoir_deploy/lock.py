"""One stack for each project.

The supervisor shares its lock with the keepers of all its processes. So even after `kill -9` of the
supervisor, the lock is free only once the last of them is gone, and with it every port and data file.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from reservoir.errors import ReservoirError
from reservoir.locks import try_lock
from reservoir.state import LocalState
from reservoir_deploy.status import SUPERVISOR

_PATIENCE = 60


class AlreadyUp(ReservoirError):
    def __init__(self, pid: str) -> None:
        super().__init__(
            f"This project is already up, as process {pid}. "
            "See it with `reservoir status`, or stop it with `reservoir down`."
        )


@contextmanager
def claim(state: LocalState) -> Iterator[int]:
    """Yield the lock's descriptor, after waiting for the remains of a killed stack to go."""
    path = state.folder("run") / "stack.lock"
    deadline = time.monotonic() + _PATIENCE
    with path.open("w") as lock:
        while not try_lock(lock.fileno()):
            if pid := state.address(SUPERVISOR):
                raise AlreadyUp(pid)
            if time.monotonic() > deadline:
                raise ReservoirError(
                    f"Processes of an earlier stack still hold {path} after {_PATIENCE} s. "
                    "Find them with `lsof` on that file, and end them."
                )
            time.sleep(0.02)
        yield lock.fileno()
