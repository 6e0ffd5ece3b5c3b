"""The stages. `imp index` calls them in turn; under `up` each is a Faust agent. Any of them may be repeated."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_imp.convert.pool import Converters
from reservoir_imp.folders import shown
from reservoir_imp.meaning.analyst import Analyst
from reservoir_imp.model import Converted, Entry
from reservoir_imp.stages.disk import stamp_at
from reservoir_imp.stages.ledger import File, open_ledger
from reservoir_imp.stages.scan import guard_of

PASSING = (ReservoirError, OSError, sqlite3.Error)  # no document's fault, so the batch is tried again later
_BATCH_BYTES = 16 * 2**20
log = logging.getLogger("reservoir.marketplace")


class Batch(msgspec.Struct, frozen=True):
    files: list[File]  # the versions that were asked for
    entries: list[Entry] = []


@dataclass
class Tools:
    """One set for a process. Threads may share it."""

    project: Project
    converters: Converters
    analyst: Analyst
    learns: bool
    analysing: threading.Lock = field(default_factory=threading.Lock)


def convert(tools: Tools, batch: Batch) -> Batch:
    """A file that has changed since the scan is left out: it may be half written, or now a link."""
    results = tools.converters.convert(Path(file.path) for file in batch.files)
    pairs = zip(batch.files, results, strict=True)
    return Batch(batch.files, [_entry(file, result) for file, result in pairs if _is_unchanged(file)])


def classify(tools: Tools, batch: Batch) -> Batch:
    return _analysed(tools, tools.analyst.classify, batch)


def summarise(tools: Tools, batch: Batch) -> Batch:
    return _analysed(tools, tools.analyst.summarise, batch)


def describe(tools: Tools, batch: Batch) -> Batch:
    """Keywords and topics. Under `up` the leader learns from documents once they are stored, so none waits."""

    def learn(entries: list[Entry]) -> list[Entry]:
        tools.analyst.learn(entries)
        return entries

    return _analysed(tools, tools.analyst.describe, _analysed(tools, learn, batch) if tools.learns else batch)


def store(tools: Tools, batch: Batch) -> Batch:
    """Keep only the versions that the ledger still waits for, and return those.

    So a repeated batch doubles nothing, and a late one neither undoes a change nor revives a deleted file.
    """
    versions, kept = {file.id: file.version for file in batch.files}, []
    with open_ledger(tools.project) as ledger, ledger.entries.writing():
        for entry in batch.entries:
            file = ledger.get(entry.id)
            if file and (file.state, file.version) == ("waiting", versions[entry.id]):
                ledger.put(file._replace(state=entry.status))
                kept.append(entry)
        ledger.entries.put(kept)
    return Batch(batch.files, kept)


Stage = Callable[[Tools, Batch], Batch]
STAGES: tuple[Stage, ...] = (convert, classify, summarise, describe, store)


def batches(files: Iterable[File], most: int) -> Iterator[list[File]]:
    """A large file travels alone, so that it fills no memory with others and keeps none waiting."""
    batch: list[File] = []
    size = 0
    for file in files:
        if batch and (len(batch) == most or size + file.size > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.size
    if batch:
        yield batch


@contextmanager
def open_tools(project: Project, converters: int, learns: bool) -> Iterator[Tools]:
    with Converters(converters) as pool:
        yield Tools(project, pool, Analyst(project), learns)


def _is_unchanged(file: File) -> bool:
    with suppress(OSError):
        return stamp_at(file.path) == file.stamp
    return False


def _entry(file: File, converted: Converted) -> Entry:
    path = shown(file.path)
    return Entry(
        id=file.id,
        kind="document",
        title=converted.title or Path(path).stem,
        guard=guard_of(file.department),
        path=path,
        text=converted.text,
        authors=converted.authors,
        date=converted.date or _modified(file),
        format=converted.format,
        department=file.department,
        status=converted.status,
        problem=converted.problem,
    )


def _modified(file: File) -> datetime | None:
    with suppress(OSError, ValueError, OverflowError):
        return datetime.fromtimestamp(int(Path(file.path).stat().st_mtime), UTC)
    return None


def _analysed(tools: Tools, analyse: Callable[[list[Entry]], list[Entry]], batch: Batch) -> Batch:
    """A document on which an analysis fails goes on without it, and holds up no other."""

    def attempt(entries: list[Entry]) -> list[Entry]:
        try:
            return analyse(entries)
        except PASSING:
            raise
        except Exception:
            if len(entries) > 1:
                return [each for entry in entries for each in attempt([entry])]
            log.exception("Could not %s %s", analyse.__name__, entries[0].path)
            return entries

    with tools.analysing:
        return Batch(batch.files, attempt(batch.entries)) if batch.entries else batch
