"""A source whose partitions are file contents, so that names, times and copies do not matter."""

import os
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from reservoir.errors import ReservoirError, Unavailable
from reservoir.sources import Batch, Context, Position, Source
from reservoir_connectors.files.folder_columns import (
    FolderColumns,
    Pairs,
    folder_pairs,
    names_a_column,
    spelled,
)
from reservoir_connectors.files.read import read_file
from reservoir_connectors.folder import rows, settings
from reservoir_connectors.folder.contents import Content, History, Survey
from reservoir_connectors.folder.disk import Stamp, is_open_for_writing, move_if_unchanged, stamp_of

_NO_ROWS = pa.record_batch([], names=[])
_LULL_SECONDS = 1.0


@dataclass
class _File:
    """What is known of one file, for as long as its stamp stays the same."""

    path: Path
    pairs: Pairs  # the `key=value` folders that it lies in
    stamp: Stamp
    settles_at: float  # on the monotonic clock
    unread_since: float
    settled: bool = False
    survey: Survey | None = None
    problem: str | None = None  # why it cannot be read
    stuck: str | None = None  # why it cannot be moved


class FolderSource(Source):
    KEYS = settings.KEYS
    parse = staticmethod(settings.parse)

    def __init__(self, chosen: settings.Settings, context: Context) -> None:
        self._settings, self._context = chosen, context
        self._folder = (context.root / chosen.folder).resolve()
        self._finished = chosen.finished and (context.root / chosen.finished).resolve()
        self._errors = chosen.errors and (context.root / chosen.errors).resolve()
        settings.check_apart(self._folder, self._finished, self._errors)
        self._history = History(context.positions)
        self._files: dict[str, _File] = {}
        self._unread: dict[str, tuple[Content, list[_File]]] = {}
        self._set_aside: dict[Path, str] = {}
        self._columns = FolderColumns.of([], chosen.reading)

    def partitions(self) -> Sequence[str]:
        """The digests of contents with rows left to send, the oldest file first."""
        self._files = {str(file.path): file for file in self._list()}
        self._unread = {}
        for file in sorted(self._files.values(), key=lambda file: (file.stamp.modified_ns, file.stamp.size)):
            self._examine(file)
            if not file.survey or file.problem:
                continue
            # A base that a crash left half sent is finished first, out of the file that grew from it.
            for content in (file.survey.base, file.survey.content):
                if content and not self._history.is_done(content):
                    self._unread.setdefault(content.digest, (content, []))[1].append(file)
        if self._unread:
            self._columns = FolderColumns.of(
                [file.pairs for file in self._files.values()], self._settings.reading
            )
        return list(self._unread)

    def read(self, partition: str, start: Position | None) -> Iterator[Batch]:
        if partition not in self._unread:
            return
        content, files = self._unread[partition]
        file = files[0]
        with tempfile.TemporaryDirectory(dir=self._context.scratch) as private:
            # Only a private copy is parsed, and only if it has the digest that names this partition.
            copy = Path(private, file.path.name)
            if (skip := self._prepare(file, content, copy, start)) is None:
                return
            try:
                yield from self._batches(copy, content, skip, file)
            except Unavailable:
                raise
            except ReservoirError as error:
                reason = str(error).replace(private, str(file.path.parent))
                file.problem = reason if file.path.name in reason else f"{file.path}: {reason}"

    def committed(self) -> None:
        """Move finished and bad files. This looks at positions alone, so a crash only delays it."""
        for name, file in list(self._files.items()):
            if not (file.settled and file.survey and (folder := self._destination(file))):
                continue
            folder /= file.path.parent.relative_to(self._folder)
            try:
                target = move_if_unchanged(file.path, file.stamp, folder)
            except OSError as error:
                file.stuck = f"Cannot move {file.path} to {folder}: {error.strerror}. Check both folders."
                continue
            if target:
                del self._files[name]
                if file.problem:
                    self._set_aside[target] = f"{file.problem} It was moved to {target}."

    def problems(self) -> Sequence[str]:
        self._set_aside = {path: why for path, why in self._set_aside.items() if path.exists()}
        present = (why for file in self._files.values() for why in (file.problem, file.stuck) if why)
        return [*present, *self._set_aside.values()]

    def ready_in(self) -> float:
        waiting = [file.settles_at for file in self._files.values() if self._is_waiting(file)]
        return max(max(waiting) - time.monotonic(), 0) + 0.01 if waiting else 0

    def _entries(self, folder: Path) -> Iterator[os.DirEntry[str]]:
        """What the folder holds, with the contents of its `key=value` folders in their place."""
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            if folder != self._folder and isinstance(error, FileNotFoundError):
                return
            raise ReservoirError(
                f"Cannot list the folder {folder}: {error.strerror}. "
                "Create it or check its permissions, or change `input.path`."
            ) from None
        for entry in entries:
            if not (names_a_column(entry.name) and entry.is_dir(follow_symlinks=False)):
                yield entry
            elif not entry.name.startswith(".") and Path(entry) not in (self._finished, self._errors):
                yield from self._entries(Path(entry))

    def _list(self) -> Iterator[_File]:
        for entry in self._entries(self._folder):
            try:
                stamp = stamp_of(entry)
            except OSError:  # gone since the listing, or a link to nothing
                continue
            former = self._files.get(entry.path)
            if former and former.stamp == stamp:
                yield former
            elif entry.is_file() and self._settings.takes(path := Path(entry.path)):
                now, age = time.monotonic(), max(time.time() - stamp.modified_ns / 1e9, 0)
                unread_since = former.unread_since if former and not former.survey else now
                pairs = folder_pairs(path, self._folder)
                yield _File(path, pairs, stamp, now + self._settings.settle - age, unread_since)

    def _examine(self, file: _File) -> None:
        """Hash a file when it has changed, and once more when it settles."""
        now = time.monotonic()
        if not file.settled and now >= file.settles_at and not is_open_for_writing(file.path):
            file.settled, file.survey = True, None
        if file.survey or self._is_pouring_in(file, now):
            return
        size = file.stamp.size
        try:
            with file.path.open("rb") as stream:
                shape = rows.shape_of(file.path, stream, self._settings.reading)
                cut = size if file.settled else rows.end_of_whole_rows(stream, size, shape)
                survey = self._history.survey(stream, size, cut, spelled(file.pairs))
            if not self._may_be_half_a_copy(file, survey.content, now):
                file.survey, file.problem = survey, None
        except FileNotFoundError:
            pass
        except OSError as error:
            file.problem = f"Cannot read {file.path}: {error.strerror}. Check its permissions."

    def _is_pouring_in(self, file: _File, now: float) -> bool:
        """A file that is being copied in is better read once, when whole. One that never rests is not."""
        settle = self._settings.settle
        fresh = now < file.settles_at - settle + _LULL_SECONDS
        return fresh and now < file.unread_since + settle and is_open_for_writing(file.path)

    def _may_be_half_a_copy(self, file: _File, content: Content, now: float) -> bool:
        """The first part of a file that was read before would pass for a new file, so wait for the rest."""
        if now >= file.settles_at or not self._history.may_start_another(content):
            return False
        return content.size < file.stamp.size or is_open_for_writing(file.path)

    def _prepare(self, file: _File, content: Content, copy: Path, start: Position | None) -> int | None:
        """Put `content` in `copy` and say how many of its rows to skip; None if it cannot be read now."""
        try:
            shutil.copyfile(file.path, copy)
        except FileNotFoundError:
            return None
        with copy.open("r+b") as stream:
            # A content that has been begun goes on from its own position, whatever else is known.
            size = content.size if start else copy.stat().st_size
            survey = self._history.survey(stream, size, content.size, spelled(file.pairs))
            base = None if start else survey.base
            if survey.content != content or (base and not self._history.is_done(base)):
                file.survey = None
                return None
            stream.truncate(content.size)
            if not base:
                return int(start["rows"]) if start else 0
            # If a row that seemed finished has grown after all, its whole form is sent too.
            shape = rows.shape_of(copy, stream, self._settings.reading)
            return max(self._history.rows(base) - rows.splits_a_row(stream, base.size, shape), 0)

    def _batches(self, copy: Path, content: Content, skip: int, file: _File) -> Iterator[Batch]:
        options, known, step = self._settings.reading, self._context.columns(), self._settings.batch_size
        with copy.open("rb") as stream:
            shape = rows.shape_of(copy, stream, options)
        if shape == "binary":
            # Only text is checked before its first row. Rows sent before a fault would come twice.
            deque(read_file(copy, options, known), 0)
        passed, origin = 0, str(file.path)
        for batch in self._columns.add(read_file(copy, options, known), file.path, file.pairs, known):
            for offset in range(max(skip - passed, 0), len(batch), step):
                part = batch.slice(offset, step)
                position = self._history.position(content, passed + offset + len(part), done=False)
                yield Batch(part, position, origin)
            passed += len(batch)
        yield Batch(_NO_ROWS, self._history.position(content, passed, done=True), origin)

    def _is_waiting(self, file: _File) -> bool:
        if file.survey is None:
            return file.problem is None
        held_back = file.survey.content.size < file.stamp.size
        return not file.settled and (held_back or self._destination(file) is not None)

    def _destination(self, file: _File) -> Path | None:
        if file.problem:
            return self._errors
        return self._finished if file.survey and self._history.is_done(file.survey.content) else None
