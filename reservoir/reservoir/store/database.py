"""Opening the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, inspect, text
from sqlalchemy.exc import DBAPIError

from reservoir.errors import ReservoirError, Unavailable
from reservoir.project import Project
from reservoir.store.tables import REVISION

LOCK_SECONDS = 30


@contextmanager
def transaction(project: Project) -> Iterator[Connection]:
    """A transaction on a store that is up to date. It commits unless the block raises.

    Transactions take turns, across processes too, so keep them short.
    """
    # A lock taken at the start is waited for; one raised from read to write fails at once.
    with _begun(project, "BEGIN IMMEDIATE") as connection:
        if (revision := _revision(connection)) != REVISION:
            from reservoir.store.upgrade import upgrade

            upgrade(connection, revision)
        yield connection


@contextmanager
def reading(project: Project) -> Iterator[Connection]:
    """One state of the store, to be read only. Readers do not wait for each other."""
    with _begun(project, "BEGIN") as connection:
        if _revision(connection) == REVISION:
            yield connection
            return
    with transaction(project) as connection:
        yield connection


def vacuum(project: Project) -> None:
    """Write the file afresh, so that no free page keeps what was deleted."""
    with _begun(project, "VACUUM"):
        pass


@contextmanager
def _begun(project: Project, begin: str) -> Iterator[Connection]:
    path = project.state.folder() / "state.db"
    try:
        with _engine(path).begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection
    except DBAPIError as error:
        failure = f"Could not use the project's store, {path}: {error.orig}."
        if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_BUSY":
            raise Unavailable(f"{failure} Close the program that holds it, and try again.") from error
        raise ReservoirError(f"{failure} Check the file and its disk, or restore a backup.") from error


@cache
def _engine(path: Path) -> Engine:
    return create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        connect_args={"timeout": LOCK_SECONDS, "isolation_level": None},
    )


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
