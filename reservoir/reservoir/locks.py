"""Locks on files. The kernel frees them however a process ends, and unlike a pid they hold between containers."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def try_lock(descriptor: int, how: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def held(path: Path, text: str = "") -> Iterator[None]:
    """A file that is locked from when it appears until the block removes it. Found free, its maker has died."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        file.write(text.encode())
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX)
        Path(file.name).replace(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def read_held(path: Path) -> str | None:
    """The text of a file that is `held`; None if it is free or gone."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        if not try_lock(file.fileno(), fcntl.LOCK_SH):
            return file.read().decode()
    return None


def is_held(path: Path) -> bool:
    return read_held(path) is not None
