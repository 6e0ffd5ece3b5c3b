"""Opening the store, which is in `data/state.db` or in the PostgreSQL database of `store.url`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.store.sqlite import SqliteStore
from reservoir.store.tables import REVISION, metadata

if TYPE_CHECKING:
    from reservoir.store.postgresql import PostgresStore

    Store = SqliteStore | PostgresStore

FILE = "state.db"
RECEIPT = "store.receipt"  # names the database, once the store is in PostgreSQL
_MOVE = "`reservoir down`, `reservoir backup FILE` and `reservoir restore FILE --only store --yes`"


@contextmanager
def transaction(project: Project) -> Iterator[Connection]:
    """A transaction on a store that is up to date. It commits unless the block raises.

    Transactions take turns, across processes too, so keep them short.
    """
    store = _in_use(project)
    with store.begun(writing=True) as connection:
        revision = revision_of(connection)
        if not revision and (receipt := _receipt(project)).exists():
            raise ReservoirError(
                f"The database {store.name} holds no store, but this project has kept one in "
                f"{receipt.read_text()}. Correct `store.url`, or run `reservoir restore FILE --only store`. "
                f"To start with no users, grants or history, delete {receipt}."
            )
        make_current(store, connection, revision, project.name)
        yield connection
    note_use(project, store)


@contextmanager
def reading(project: Project) -> Iterator[Connection]:
    """One state of the store, to be read only. Readers do not wait for each other."""
    store = _in_use(project)
    with store.begun(writing=False) as connection:
        if revision_of(connection) == REVISION:
            make_current(store, connection, REVISION, project.name)
            note_use(project, store)
            yield connection
            return
    with transaction(project) as connection:
        yield connection


def vacuum(project: Project) -> None:
    """Write the tables afresh, so that no free page keeps what was deleted."""
    _in_use(project).vacuum()


def configured(project: Project) -> "Store":
    """The store that the settings name, whether or not the project's rows are there."""
    if not project.settings.store.url:
        return local_store(project)
    from reservoir.store.postgresql import PostgresStore

    return PostgresStore(project.settings.store.url)


def local_store(project: Project) -> SqliteStore:
    return SqliteStore(project.state.folder() / FILE)


def make_current(store: "Store", connection: Connection, revision: str | None, project: str) -> None:
    """Create or migrate the tables. Refuses a newer store, and another project's."""
    if not isinstance(store, SqliteStore):
        (store.require_owner if revision else store.create)(connection, project)
    if revision != REVISION:
        from reservoir.store.upgrade import upgrade

        upgrade(connection, revision, store.name)


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def awaits_move(project: Project) -> bool:
    """Whether `store.url` is set while the project's rows are still in its file."""
    local = local_store(project)
    if not (project.settings.store.url and local.path.exists()) or _receipt(project).exists():
        return False
    with local.begun(writing=False) as connection:
        tables = metadata.tables.keys() & inspect(connection).get_table_names()
        return any(connection.scalar(text(f"SELECT 1 FROM {table} LIMIT 1")) for table in tables)


def note_use(project: Project, store: "Store") -> None:
    """Remember where the rows are, so that a lost or changed `store.url` never opens an empty store."""
    receipt = _receipt(project)
    if not isinstance(store, SqliteStore) and not receipt.exists():
        replace_file(receipt, store.name.encode())


def _in_use(project: Project) -> "Store":
    store = configured(project)
    if awaits_move(project):
        raise ReservoirError(
            f"`store.url` names {store.name}, but this project's users, grants and history are in "
            f"{local_store(project).name}. To move them, run {_MOVE}. To drop them, delete that file."
        )
    if isinstance(store, SqliteStore) and (receipt := _receipt(project)).exists():
        raise ReservoirError(
            f"This project's store is in {receipt.read_text()}, but `store.url` is not set. Set it, in "
            "reservoir.toml or as RESERVOIR_STORE_URL. To move the store into data/, take a backup with it "
            "set, and run `reservoir restore FILE --only store --yes` without."
        )
    return store


def _receipt(project: Project) -> Path:
    return project.state.folder() / RECEIPT
