"""How a purge takes turns with other purges, and with the compactions and builds of this machine."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from reservoir.errors import ReservoirError
from reservoir.project import Project


@contextmanager
def rewriting(project: Project) -> Iterator[None]:
    """Hold this from before a table is opened until the files made from it are written. It never waits."""
    with tempfile.NamedTemporaryFile(dir=project.state.folder("run", "rewriting")) as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        yield


def purge_lock(project: Project, timeout: float = -1) -> FileLock:
    return FileLock(project.state.folder("run") / "purge.lock", timeout=timeout)


def require_no_stopped_purge(project: Project) -> None:
    if project.state.names_in("purges"):
        with suppress(Timeout), purge_lock(project, timeout=0):
            for table in project.state.names_in("purges"):
                raise ReservoirError(
                    f"A purge of {table} was stopped halfway. Repeat its command, to finish it."
                )


def outwait_rewriters(project: Project) -> None:
    """Return once all that have begun by now have ended. They may still write rows that were deleted."""
    for path in list(project.state.folder("run", "rewriting").iterdir()):
        with suppress(FileNotFoundError), path.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
