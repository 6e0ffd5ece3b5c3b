"""The log files in `data/logs`: one for each process, and beside it the one that filled up before."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import BinaryIO

import msgspec

from reservoir.log_format import log_to as log_to
from reservoir.state import LocalState


class _Record(msgspec.Struct, frozen=True):
    """A line of a log in JSON."""

    time: datetime
    message: str
    exception: str | None = None


def _record(line: str) -> _Record | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(line, type=_Record)
    return None


def is_json(line: str) -> bool:
    return _record(line) is not None


def log_file(state: LocalState, role: str, index: int = 0) -> Path:
    return state.folder("logs") / (f"{role}.{index}.log" if index else f"{role}.log")


def last_words(log: Path) -> str:
    """Sentences that quote how a dead process's log ends, leaving out the frames of a stack trace."""
    with closing(_Reader(log)) as reader:
        said = "\n".join(map(_words, reader.last_lines(200)))
    lines = [line for line in said.splitlines() if line[:1].strip()]
    return f"Its log ends with: {lines[-1][:300].rstrip('.')}. See {log}." if lines else "It logged nothing."


def _words(line: str) -> str:
    return (record.exception or record.message) if (record := _record(line)) else line


def read_logs(state: LocalState, role: str | None, last: int, follow: bool) -> Iterator[tuple[str, str]]:
    """Yield (log name, line): the `last` lines of each log in order of time, then new ones if following."""
    with ExitStack() as readers:

        @cache
        def reader(log: Path) -> _Reader:
            return readers.enter_context(closing(_Reader(log)))

        history = [entry for log in _logs(state, role) for entry in _dated(log, reader(log).last_lines(last))]
        yield from ((name, line) for _, name, line in sorted(history, key=lambda entry: entry[0]))
        while follow:
            time.sleep(0.2)
            yield from ((log.stem, line) for log in _logs(state, role) for line in reader(log).new_lines())


def _dated(log: Path, lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """A line with no time of its own, as in a stack trace, takes that of the line before."""
    moment = ""
    for line in lines:
        if match := re.match(r"\d{4}-[\d-]+ [\d:,]+", line):
            moment = match[0]
        elif record := _record(line):  # as the broker's log spells it, which is always text
            moment = f"{record.time.astimezone():%Y-%m-%d %H:%M:%S,%f}"[:-3]
        yield moment, log.stem, line


def _logs(state: LocalState, role: str | None) -> list[Path]:
    logs = sorted({Path(str(file).removesuffix(".1")) for file in state.folder("logs").glob("*.log*")})
    return [log for log in logs if role in (None, log.name.split(".")[0])]


class _Reader:
    """Reads each whole line once, also when the log fills up and is renamed in between."""

    def __init__(self, log: Path) -> None:
        self._paths = (Path(f"{log}.1"), log)
        self._files: dict[int, BinaryIO] = {}  # by inode, oldest first; while open, no new file can get it
        self._unfinished = b""

    def last_lines(self, count: int) -> list[str]:
        lines = self.new_lines()
        return lines[max(0, len(lines) - count) :]

    def new_lines(self) -> list[str]:
        for path in self._paths:
            with suppress(FileNotFoundError):
                file = path.open("rb")
                if self._files.setdefault(os.fstat(file.fileno()).st_ino, file) is not file:
                    file.close()
        text = self._unfinished + b"".join(file.read() for file in self._files.values())
        for inode in list(self._files)[: -len(self._paths)]:
            self._files.pop(inode).close()
        whole, _, self._unfinished = text.rpartition(b"\n")
        return [line.decode(errors="replace") for line in whole.splitlines()]

    def close(self) -> None:
        for file in self._files.values():
            file.close()
