"""The log files in `data/logs`: one for each process, and beside it the one that filled up before."""

import logging
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from reservoir.state import LocalState


def log_file(state: LocalState, role: str, index: int = 0) -> Path:
    return state.folder("logs") / (f"{role}.{index}.log" if index else f"{role}.log")


def log_to(handler: logging.Handler) -> None:
    """Send this process's `logging` records to `handler`, from INFO up."""
    layout = "%(asctime)s %(levelname)s %(name)s - %(message)s"
    logging.basicConfig(level=logging.INFO, format=layout, handlers=[handler], force=True)
    for chatty in ("httpx", "httpx2"):  # they log the URL of every request, credentials included
        logging.getLogger(chatty).setLevel(logging.WARNING)


def last_words(log: Path) -> str:
    """Sentences that quote how a dead process's log ends, leaving out the frames of a stack trace."""
    lines = [line for line in _Reader(log).last_lines(200) if line[:1].strip()]
    return f"Its log ends with: {lines[-1][:300].rstrip('.')}. See {log}." if lines else "It logged nothing."


def read_logs(state: LocalState, role: str | None, last: int, follow: bool) -> Iterator[tuple[str, str]]:
    """Yield (log name, line): the `last` lines of each log in order of time, then new ones if following."""
    readers = {log: _Reader(log) for log in _logs(state, role)}
    history = []
    for log, reader in readers.items():
        moment = ""
        for line in reader.last_lines(last):
            moment = match[0] if (match := re.match(r"\d{4}-[\d-]+ [\d:,]+", line)) else moment
            history.append((moment, log.stem, line))
    yield from ((name, line) for _, name, line in sorted(history, key=lambda entry: entry[0]))
    while follow:
        time.sleep(0.2)
        for log in _logs(state, role):
            yield from ((log.stem, line) for line in readers.setdefault(log, _Reader(log)).new_lines())


def _logs(state: LocalState, role: str | None) -> list[Path]:
    logs = sorted(state.folder("logs").glob("*.log"))
    return [log for log in logs if role in (None, log.name.split(".")[0])]


class _Reader:
    """Reads each whole line once, also when the log fills up and is renamed in between."""

    def __init__(self, log: Path) -> None:
        self._files = (Path(f"{log}.1"), log)
        self._read: dict[int, int] = {}  # bytes, by inode
        self._unfinished = b""

    def last_lines(self, count: int) -> list[str]:
        lines = self.new_lines()
        return lines[max(0, len(lines) - count) :]

    def new_lines(self) -> list[str]:
        text, read = self._unfinished, {}
        for path in self._files:
            try:
                with path.open("rb") as file:
                    inode = os.fstat(file.fileno()).st_ino
                    file.seek(read.get(inode, self._read.get(inode, 0)))
                    text += file.read()
                    read[inode] = file.tell()
            except FileNotFoundError:
                continue
        whole, _, self._unfinished = text.rpartition(b"\n")
        self._read = read
        return whole.decode(errors="replace").splitlines()
