"""Holds a file's parsed blocks until its types are known, so that it is read only once."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Generic, TypeVar

from reservoir.errors import ReservoirError
from reservoir_connectors.files.limits import HELD_BYTES

T = TypeVar("T")


class Spool(ExitStack, Generic[T]):
    """Items in order: the first in memory, the rest in a private file that no crash leaves behind."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[T] = []
        self._size = 0
        self._file: IO[bytes] | None = None
        self._spilled = 0

    def append(self, item: T, size: int) -> None:
        self._size += size
        if self._size <= HELD_BYTES:
            self._held.append(item)
            return
        try:
            self._file = self._file or self.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            self._file.seek(0, os.SEEK_END)
            pickle.dump(item, self._file, protocol=5)
        except OSError as error:
            raise ReservoirError(
                f"Cannot write to {tempfile.gettempdir()}: {error.strerror}. Reading a large text file "
                "needs about as much room there as its text. Free some, or set TMPDIR to another folder."
            ) from None
        self._spilled += 1

    def __iter__(self) -> Iterator[T]:
        yield from self._held
        if self._file:
            self._file.seek(0)
            for _ in range(self._spilled):
                yield pickle.load(self._file)
