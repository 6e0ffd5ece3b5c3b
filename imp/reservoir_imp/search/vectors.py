"""A vector for each entry, and the entries nearest to a vector. They are kept here whatever the engine."""

import fcntl
import hashlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reservoir.project import Project
from reservoir_imp.entries import LOCK_SECONDS, Change, Entries, Position, open_entries
from reservoir_imp.meaning.embedding import Encoder, encoder
from reservoir_imp.model import Entry
from reservoir_imp.search.guards import Guards

Vector = NDArray[np.float32]
BATCH = 32
_THREADS = min(os.cpu_count() or 1, 8)
SHORTLIST = 300  # by the signs of their numbers; these are then compared exactly
EMBEDDED_CHARACTERS = 2560
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS progress (origin TEXT, change INTEGER);
CREATE TABLE IF NOT EXISTS vectors (id TEXT PRIMARY KEY, digest BLOB, vector BLOB);
CREATE TABLE IF NOT EXISTS signs (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, guard TEXT, signs BLOB
);
"""


def update_vectors(
    project: Project,
    stop: threading.Event | None = None,
    *,
    most: int | None = None,
    wait: bool = True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> bool:
    """Compute the vectors that are missing, if there is a model, and say whether none is left.

    It does nothing if over `most` entries have changed, or, without `wait`, if another process is at it.
    With `stop` it is background work, and takes one core.
    """
    with open_entries(project) as entries:
        if not entries.position().change or not (model := encoder(project)):
            return True
        with (
            (project.state.folder("marketplace") / "vectors.lock").open("w") as lock,
            open_vectors(project, model, entries) as vectors,
        ):
            total = entries.count_changes(vectors.resume_at(entries.position()), most + 1 if most else -1)
            if most and total > most:
                return False
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                return False
            done = 0
            while not (stop and stop.is_set()):
                if not (changes := entries.changes(vectors.resume_at(entries.position()), BATCH)):
                    return True
                vectors.follow(changes, entries.position().origin, 1 if stop else _THREADS)
                progress(done := done + len(changes), max(done, total))
            return False


class Vectors:
    def __init__(self, database: sqlite3.Connection, model: Encoder, signs: "_Signs") -> None:
        self._database, self.model, self._signs = database, model, signs

    def resume_at(self, now: Position) -> int:
        row = self._database.execute("SELECT origin, change FROM progress").fetchone()
        return int(row[1]) if row and Position(*row).leads_to(now) else 0

    def follow(self, changes: Sequence[Change], origin: str, threads: int = 1) -> None:
        """Store what these changes need, with the progress."""
        texts = {id: _embedded(entry) for _, id, entry in changes if entry and _has_meaning(entry)}
        digests = {id: hashlib.blake2b(text.encode(), digest_size=16).digest() for id, text in texts.items()}
        kept = self.of([id for id in texts if self._digest(id) == digests[id]])
        missing = [id for id in texts if id not in kept]
        shares = [missing[at::threads] for at in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            encoded = pool.map(self.model.encode, [[texts[id] for id in share] for share in shares])
            found = kept | dict(zip(chain(*shares), chain(*encoded), strict=True))
        with self._database:
            for _, id, entry in changes:
                self._store(id, entry.guard if entry else None, digests.get(id), found.get(id))
            self._database.execute("DELETE FROM progress")
            self._database.execute("INSERT INTO progress VALUES (?, ?)", (origin, changes[-1].number))

    def of(self, ids: Sequence[str]) -> dict[str, Vector]:
        """Those that have one."""
        marks = ", ".join("?" * len(ids))
        rows = self._database.execute(f"SELECT id, vector FROM vectors WHERE id IN ({marks})", ids).fetchall()
        numbers = np.frombuffer(b"".join(vector for _, vector in rows), np.float16).astype(np.float32)
        return dict(zip((id for id, _ in rows), numbers.reshape(-1, self.model.dimensions), strict=True))

    def nearest(self, vector: Vector, guards: Guards, limit: int, least: float) -> list[str]:
        """Readable entries whose cosine with `vector` is at least `least`, nearest first."""
        found = self.of(self._signs.nearest(self._database, _signs_of(vector), guards))
        cosines = sorted(((float(other @ vector), id) for id, other in found.items()), reverse=True)
        return [id for cosine, id in cosines[:limit] if cosine >= least]

    def _digest(self, id: str) -> bytes | None:
        row = self._database.execute("SELECT digest FROM vectors WHERE id = ?", (id,)).fetchone()
        return row[0] if row else None

    def _store(self, id: str, guard: str | None, digest: bytes | None, vector: Vector | None) -> None:
        if vector is None:
            self._database.execute("DELETE FROM vectors WHERE id = ?", (id,))
        else:
            row = (id, digest, vector.astype(np.float16).tobytes())
            self._database.execute("REPLACE INTO vectors VALUES (?, ?, ?)", row)
        signs = None if vector is None else _signs_of(vector).tobytes()
        self._database.execute("REPLACE INTO signs (id, guard, signs) VALUES (?, ?, ?)", (id, guard, signs))


class _Signs:
    """One bit for each number of each vector, in memory. Few differing bits mean a small angle."""

    _GONE = 0

    def __init__(self, words: int) -> None:
        self._lock = threading.Lock()
        self._number = 0
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._codes: dict[str | None, int] = {}
        self._guards = np.zeros(0, np.int32)
        self._bits = np.zeros((words, 0), np.uint64)

    def nearest(self, database: sqlite3.Connection, signs: NDArray[np.uint64], guards: Guards) -> list[str]:
        with self._lock:
            self._catch_up(database)
            readable = np.zeros(len(self._codes) + 1, bool)
            readable[[code for guard, code in self._codes.items() if guards is None or guard in guards]] = (
                True
            )
            distances = np.zeros(len(self._guards), np.uint16)
            for word, column in zip(signs, self._bits, strict=True):
                distances += np.bitwise_count(column ^ word)
            rows = np.flatnonzero(readable[self._guards])
            if len(rows) > SHORTLIST:
                rows = rows[np.argpartition(distances[rows], SHORTLIST)[:SHORTLIST]]
            return [self._ids[row] for row in rows.tolist()]

    def _catch_up(self, database: sqlite3.Connection) -> None:
        news = database.execute("SELECT * FROM signs WHERE number > ? ORDER BY 1", (self._number,)).fetchall()
        if not news:
            return
        fresh = [id for _, id, _, _ in news if id not in self._rows]
        self._rows.update((id, row) for row, id in enumerate(fresh, len(self._ids)))
        self._ids += fresh
        self._guards = np.pad(self._guards, (0, len(fresh)))
        self._bits = np.pad(self._bits, ((0, 0), (0, len(fresh))))
        rows, blank = [self._rows[id] for _, id, _, _ in news], bytes(8 * len(self._bits))
        self._guards[rows] = [
            self._codes.setdefault(guard, len(self._codes) + 1) if signs else self._GONE
            for _, _, guard, signs in news
        ]
        packed = b"".join(signs or blank for *_, signs in news)
        self._bits[:, rows] = np.frombuffer(packed, np.uint64).reshape(len(news), -1).T
        self._number = news[-1][0]


@contextmanager
def open_vectors(project: Project, model: Encoder, entries: Entries) -> Iterator[Vectors]:
    """Each model and each database of entries has its own file. A damaged one is started afresh."""
    key = hashlib.blake2b(f"{model.name} {entries.position().origin}".encode(), digest_size=8).hexdigest()
    path = project.state.folder("marketplace", "vectors") / f"{key}.db"
    try:
        database = _connect(path)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        for file in path.parent.glob(f"{path.name}*"):
            file.unlink(missing_ok=True)
        database = _connect(path)
    with closing(database):
        [(made,)] = database.execute("SELECT name FROM made")
        yield Vectors(database, model, _signs_in(made, -(-model.dimensions // 64)))


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=LOCK_SECONDS)
    database.executescript(f"{_SCHEMA}CREATE TABLE IF NOT EXISTS made AS SELECT hex(randomblob(16)) AS name;")
    return database


@cache
def _signs_in(_file: str, words: int) -> _Signs:
    return _Signs(words)


def _signs_of(vector: Vector) -> NDArray[np.uint64]:
    return np.packbits(np.pad(vector > 0, (0, -len(vector) % 64))).view(np.uint64)


def _has_meaning(entry: Entry) -> bool:
    """A person's name, or the name of a file that could not be read, lies near to any other name."""
    return entry.kind != "person" and bool(entry.text or entry.columns)


def _embedded(entry: Entry) -> str:
    start = entry.text[:EMBEDDED_CHARACTERS]
    return "\n".join(
        filter(None, ["" if start.startswith(entry.title) else entry.title, start, ", ".join(entry.columns)])
    )
