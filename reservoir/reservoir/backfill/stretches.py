"""A sink's files, and the stretches of one partition that they cover together."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from reservoir.backfill.converting import Converter, Part
from reservoir.errors import ReservoirError
from reservoir.lake.rows import Rows

_SLACK = 10_000  # offsets


@dataclass(frozen=True)
class SinkFile:
    """It also serves as a plain `Input`."""

    name: str  # where it is
    size: int
    topic: str
    partition: int
    first: int
    last: int | None  # inclusive. The S3 sink's names do not tell
    batches: Callable[[pa.Schema], Iterator[Part]]

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    def digest(self) -> str:
        return hashlib.sha256(f"{self.name.rpartition('/')[2]} {self.size}".encode()).hexdigest()


@dataclass(frozen=True)
class SinkFolder:
    name: str
    files: Sequence[SinkFile]
    others: Sequence[str] = ()  # data files that are empty, or not named as a sink names its records


class Piece:
    """A file, which is read only if need be."""

    def __init__(self, file: SinkFile, converter: Converter, loaded: Mapping[int, set[int]]) -> None:
        """`loaded` has the stops of the files that were loaded before, by their first offsets."""
        self.file, self._converter = file, converter
        self._stops = loaded.get(file.first, set())
        self.is_new = not self._stops if file.last is None else file.last + 1 not in self._stops

    @cached_property
    def rows(self) -> list[Rows]:
        file = self.file
        rows = list(self._converter.convert(file.name, file.batches(self._converter.known)))
        if file.last is not None and (count := sum(map(len, rows))) > file.last + 1 - file.first:
            raise ReservoirError(
                f"{file.name} holds {count:,} rows, more than the offsets in its name. Move it away, or add "
                "--ignore-offsets if the names do not tell this topic's offsets. Nothing was loaded."
            )
        return rows

    @property
    def count(self) -> int:
        return sum(map(len, self.rows))

    @cached_property
    def stop(self) -> int:
        """Just past its last offset. If the name does not tell that, it may be further."""
        if self.file.last is not None:
            return self.file.last + 1
        return self.file.first + self.count if self.is_new else min(self._stops)


@dataclass
class Stretch:
    """Files whose ranges overlap: they repeat each other, or a partitioner dealt the records among them."""

    start: int
    stop: int
    pieces: list[Piece] = field(default_factory=list)
    following: SinkFile | None = None

    @property
    def is_open(self) -> bool:
        """Whether the names leave the last offsets untold."""
        return self.pieces[-1].file.last is None

    @property
    def room(self) -> int:
        """Its rows may be given the offsets below this."""
        return self.following.first if self.is_open and self.following else self.stop

    def reach(self, has_holes: bool) -> int:
        """No record of its files lies here or beyond. `has_holes` if the topic has offsets without a value."""
        if not (self.is_open and has_holes):
            return self.stop
        if self.following and [piece.file.folder for piece in self.pieces] == [self.following.folder]:
            return self.following.first
        # Each record may have had a marker of its own, and the next stretch may be dealt in among them.
        return self.stop + 2 * (self.stop - self.start) + _SLACK

    def is_exact(self, piece: Piece, has_holes: bool) -> bool:
        """Whether the file has a row for each offset of its range, so that every row's offset is known."""
        if self.is_open:
            return len(self.pieces) == 1 and self.reach(has_holes) == self.stop
        return piece.count == piece.stop - piece.file.first


def stretches(pieces: Iterable[Piece]) -> Iterator[Stretch]:
    """In order of offsets. Hand in the pieces by their first offsets, and lazily, so that rows are let go."""
    current, taken = None, 0
    for piece in pieces:
        first = piece.file.first
        if current and first >= current.stop:
            current.following = piece.file
            yield current
            current = None
        if current is None:
            current, taken = Stretch(first, first), 0
        is_copy = any(other.file.first == first for other in current.pieces)
        taken += piece.stop - first if piece.file.last is None and not is_copy else 0
        current.pieces.append(piece)
        current.stop = max(current.stop, piece.stop, current.start + taken)
    if current:
        yield current
