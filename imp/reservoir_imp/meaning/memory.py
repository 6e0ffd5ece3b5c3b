"""What the analyst keeps between runs. All of it can be worked out again from the entries."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir_imp.entries import Position, open_database
from reservoir_imp.meaning.topics import TopicModel
from reservoir_imp.model import Source

FORMAT = 1
TABLES = ("progress", "documents", "outlines", "sample", "models")
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS progress (one INTEGER PRIMARY KEY, progress BLOB);
CREATE TABLE IF NOT EXISTS documents (id TEXT PRIMARY KEY, guard TEXT, digest INTEGER, stored, due);
CREATE INDEX IF NOT EXISTS documents_by_guard ON documents (guard);
CREATE INDEX IF NOT EXISTS documents_due ON documents (due) WHERE due;
CREATE TABLE IF NOT EXISTS outlines (id TEXT PRIMARY KEY, outline BLOB);
CREATE TABLE IF NOT EXISTS sample (
    arrival INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, guard TEXT, luck INTEGER, bag BLOB
);
CREATE INDEX IF NOT EXISTS sample_by_guard ON sample (guard, luck);
CREATE TABLE IF NOT EXISTS models (guard TEXT PRIMARY KEY, stamp INTEGER, model BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Progress(msgspec.Struct, frozen=True):
    """The documents stored up to `position` agree with `sources`, but for those that are marked as due."""

    position: Position | None = None
    sources: tuple[Source, ...] = ()


class Memory:
    def __init__(self, database: sqlite3.Connection, loaded: dict[str, tuple[int, TopicModel]]) -> None:
        self.database = database
        self._loaded = loaded

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All that the block writes lands together or not at all. Trainers take turns, and readers never wait."""
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield

    def progress(self) -> Progress:
        row = self.database.execute("SELECT progress FROM progress").fetchone()
        return msgspec.msgpack.decode(row[0], type=Progress) if row else Progress()

    def save_progress(self, progress: Progress) -> None:
        self.database.execute("REPLACE INTO progress VALUES (1, ?)", (msgspec.msgpack.encode(progress),))

    def model(self, guard: str) -> TopicModel | None:
        have = self._loaded.get(guard, (None,))[0]
        query = "SELECT stamp, iif(stamp IS ?, NULL, model) FROM models WHERE guard = ?"
        if not (row := self.database.execute(query, (have, guard)).fetchone()):
            return None
        if row[1]:
            self._loaded[guard] = row[0], msgspec.msgpack.decode(row[1], type=TopicModel)
        return self._loaded[guard][1]

    def save_model(self, guard: str, model: TopicModel | None) -> None:
        if model:
            saved = msgspec.msgpack.encode(model)
            self.database.execute("REPLACE INTO models VALUES (?, random(), ?)", (guard, saved))
        else:
            self.database.execute("DELETE FROM models WHERE guard = ?", (guard,))

    def clear(self) -> None:
        for table in TABLES:
            self.database.execute(f"DELETE FROM {table}")


@contextmanager
def open_memory(project: Project, loaded: dict[str, tuple[int, TopicModel]]) -> Iterator[Memory]:
    """`loaded` keeps the models from one opening to the next."""
    path = project.state.folder("marketplace") / "meaning.db"
    with ExitStack() as stack:
        try:
            database = stack.enter_context(open_database(path, FORMAT, _SCHEMA))
        except sqlite3.OperationalError:
            raise  # a lock or a full disk
        except sqlite3.DatabaseError as error:
            raise ReservoirError(
                f"{path} is damaged ({error}). Run `reservoir down` and delete it: the topics are learnt again."
            ) from None
        database.execute("PRAGMA synchronous = NORMAL")  # a power cut undoes whole steps, which are redone
        yield Memory(database, loaded)
