"""The notebooks in a sandbox's home. The sandbox writes there, so no link is followed and all is bounded."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

MOST_FOLDERS, MOST_NOTEBOOKS, DEEPEST = 2000, 200, 8
LARGEST = 64 * 2**20


class Notebook(msgspec.Struct, frozen=True):
    path: str  # within the home
    changed: datetime


def notebooks(home: Path) -> list[Notebook]:
    return [notebook for notebook, _ in _opened(home)]


def notebook_contents(home: Path) -> Iterator[tuple[Notebook, bytes]]:
    for notebook, descriptor in _opened(home):
        yield notebook, os.read(descriptor, LARGEST)


def _opened(home: Path) -> Iterator[tuple[Notebook, int]]:
    for path, folder in islice(_found(home), MOST_NOTEBOOKS):
        with suppress(OSError, OverflowError, ValueError):
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                if stat.S_ISREG((facts := os.fstat(descriptor)).st_mode):
                    shown = os.fsencode(path).decode(errors="replace")
                    yield Notebook(shown, datetime.fromtimestamp(facts.st_mtime, UTC)), descriptor
            finally:
                os.close(descriptor)


def _found(home: Path) -> Iterator[tuple[Path, int]]:
    with suppress(OSError):
        for path, folders, files, descriptor in islice(os.fwalk(home), MOST_FOLDERS):
            within = Path(path).relative_to(home)
            visible = sorted(name for name in folders if not name.startswith("."))
            folders[:] = visible if len(within.parts) < DEEPEST else []
            yield from ((within / name, descriptor) for name in sorted(files) if name.endswith(".ipynb"))
