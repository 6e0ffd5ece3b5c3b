"""Lets a purge outwait this machine's compactions and builds, which may still write rows that it has deleted."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reservoir.project import Project


@contextmanager
def rewriting(project: Project) -> Iterator[None]:
    """Hold this from before a table is opened until the files made from it are written. It never waits."""
    with tempfile.NamedTemporaryFile(dir=project.state.folder("run", "rewriting")) as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        yield


def outwait_rewriters(project: Project) -> None:
    """Return once all that have begun by now have ended."""
    for path in list(project.state.folder("run", "rewriting").iterdir()):
        with suppress(FileNotFoundError), path.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
