"""Knowing a file by its bytes, and knowing which earlier file it continues."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

from reservoir.sources import Position

_CHUNK = 2**20


@dataclass(frozen=True)
class Content:
    """A file's first `size` bytes."""

    size: int
    digest: str
    head: str  # the digest of as many first bytes as the largest power of two within `size`


@dataclass(frozen=True)
class Survey:
    content: Content
    base: Content | None  # the longest content begun so far that the file starts with


class History:
    """The contents that have a position.

    They are filed by head, so one pass over a file finds those that it starts with, without trying
    the size of every file ever read.
    """

    def __init__(self, positions: Mapping[str, Position]) -> None:
        self._positions = positions
        self._sizes: dict[str, set[int]] = defaultdict(set)
        for position in positions.values():
            self._sizes[str(position["head"])].add(int(position["size"]))

    def position(self, content: Content, rows: int, *, done: bool) -> Position:
        """Say that the first `rows` rows of `content` are in the topic. True once the runner takes it."""
        self._sizes[content.head].add(content.size)
        return {"size": content.size, "head": content.head, "rows": rows, "done": int(done)}

    def rows(self, content: Content) -> int:
        return int(self._positions[content.digest]["rows"])

    def is_done(self, content: Content) -> bool:
        return not content.size or bool(self._positions.get(content.digest, {}).get("done"))

    def survey(self, file: BinaryIO, size: int, cut: int) -> Survey:
        """Identify a file's first `cut` bytes, and look for a base in its first `size`."""
        file.seek(0)
        hasher = hashlib.sha256()
        content, base = Content(0, "", ""), None
        for power in range(size.bit_length()):
            _feed(hasher, file, 2**power)
            head = hasher.hexdigest()[:16]
            for stop in sorted({cut, *self._sizes.get(head, ())}):
                if stop.bit_length() - 1 != power or stop > size:
                    continue
                _feed(hasher, file, stop)
                found = Content(stop, hasher.hexdigest(), head)
                if stop == cut:
                    content = found
                if found.digest in self._positions:
                    base = found
        # The last row of a longer base was sent already, so there is nothing to hold back in it.
        return Survey(base if base and base.size > cut else content, base)


def _feed(hasher: "hashlib._Hash", file: BinaryIO, stop: int) -> None:
    while chunk := file.read(min(_CHUNK, stop - file.tell())):
        hasher.update(chunk)
