"""The store as a SQLite file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from reservoir.errors import ReservoirError, Unavailable

LOCK_SECONDS = 30


class Damaged(ReservoirError):
    pass


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    @contextmanager
    def begun(self, *, writing: bool) -> Iterator[Connection]:
        # A lock taken at the start is waited for; one raised from read to write fails at once.
        with self._connected() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection

    def vacuum(self) -> None:
        with self._connected() as connection:
            connection.exec_driver_sql("VACUUM")

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with _engine(self.path).begin() as connection:
                yield connection
        except DBAPIError as error:
            if not type(error.orig).__module__.startswith("sqlite3"):  # of a store that the block copies
                raise
            failure = f"Could not use the project's store, {self.path}: {error.orig}."
            if (code := getattr(error.orig, "sqlite_errorname", None)) == "SQLITE_BUSY":
                raise Unavailable(f"{failure} Close the program that holds it, and try again.") from error
            kind = Damaged if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT") else ReservoirError
            raise kind(f"{failure} Check the file and its disk, or restore a backup.") from error


@cache
def _engine(path: Path) -> Engine:
    return create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        connect_args={"timeout": LOCK_SECONDS, "isolation_level": None},
    )
