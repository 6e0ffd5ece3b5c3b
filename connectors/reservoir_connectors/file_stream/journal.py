"""Appending to a file exactly once, without ever cutting or rewriting it.

1. The journal, a hidden file beside it, takes the new offsets, the lines, and the place where they will go.
2. The lines are appended.
3. The journal drops the lines.

Whoever finds lines in the journal looks at that place, and appends those that are not there.
"""

import fcntl
import json
import mmap
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError, Unavailable
from reservoir.records import Place
from reservoir.sinks import Offsets
from reservoir.versions import MARKER, require_known
from reservoir_connectors.file_stream.rotation import neighbours

FORMAT = 1
_LOCK_SECONDS = 10


class Journal:
    def __init__(self, file: Path, connector: str) -> None:
        self._file = file
        self._path = file.with_name(f".{file.name}.{quote(connector, safe='')}.offsets")
        self._owner = secrets.token_hex(8)

    def take_over(self) -> Offsets:
        """Finish what an earlier task began, keep it from writing more, and return how far it came."""
        with self._locked() as stream:
            entry, lines = self._load()
            offsets = {Place(*place): offset for *place, offset in entry.get("offsets", [])}
            self._append(stream, self._missing(stream, entry, lines) if lines else b"", offsets)
        return offsets

    def append(self, lines: bytes, offsets: Offsets) -> None:
        with self._locked() as stream:
            if self._load()[0].get("owner", self._owner) != self._owner:
                raise ReservoirError(f"Another task of this connector has taken {self._file} over.")
            self._append(stream, lines, offsets)

    def _append(self, stream: BinaryIO, lines: bytes, offsets: Offsets) -> None:
        entry = {"owner": self._owner, "offsets": [[*astuple(place), at] for place, at in offsets.items()]}
        if lines:
            stat = os.fstat(stream.fileno())
            self._store(entry | {"inode": stat.st_ino, "start": stat.st_size}, lines)
            stream.write(lines)
            stream.flush()
            os.fsync(stream.fileno())
        self._store(entry, b"")

    def _missing(self, stream: BinaryIO, entry: dict[str, Any], lines: bytes) -> bytes:
        """What is left to append. The file may have been rotated, or added to by others, since the crash."""
        start = entry["start"]
        rotated = [file.path for file in neighbours(self._file) if file.stamp.inode == entry["inode"]]
        written = _written(rotated[0] if rotated else self._file, start, lines)
        if not rotated and os.fstat(stream.fileno()).st_size == start + written:
            return lines[written:]
        return lines[lines.rfind(b"\n", 0, written) + 1 :]

    def _load(self) -> tuple[dict[str, Any], bytes]:
        try:
            head, _, lines = self._path.read_bytes().partition(b"\n")
            entry = json.loads(head)
        except FileNotFoundError:
            return {}, b""
        except ValueError:
            raise ReservoirError(
                f"{self._path} is damaged. Delete it; the last lines may come twice."
            ) from None
        require_known(self._path, entry.get(MARKER, 1), FORMAT)
        return entry, lines

    def _store(self, entry: dict[str, Any], lines: bytes) -> None:
        replace_file(self._path, json.dumps(entry | {MARKER: FORMAT}).encode() + b"\n" + lines)

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        """The file that has the name now, so that a rotated one is let go."""
        deadline = time.monotonic() + _LOCK_SECONDS
        with self._file.open("ab") as stream:
            while not _lock(stream):
                if time.monotonic() > deadline:
                    raise Unavailable(f"Another process keeps {self._file} locked. End it, or let it finish.")
                time.sleep(0.02)
            yield stream


def _lock(stream: BinaryIO) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _written(path: Path, start: int, lines: bytes) -> int:
    """How many bytes of `lines` reached the file at `start`. Another writer may have got in just before."""
    if path.stat().st_size <= start:
        return 0
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        there = content[start : start + len(lines)]
        if there == lines or content.find(b"\n" + lines, start) >= 0:
            return len(lines)
    differs = np.frombuffer(there, np.uint8) != np.frombuffer(lines, np.uint8, len(there))
    return int(differs.argmax()) if differs.any() else len(there)
