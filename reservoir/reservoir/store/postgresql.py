"""The store as the schema `reservoir` of a PostgreSQL database, which holds nothing else of ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from reservoir.errors import ReservoirError, Unavailable
from reservoir.store.sqlite import LOCK_SECONDS
from reservoir.store.tables import metadata

_TURN = int.from_bytes(b"reservoi")  # the key of the lock that writers take turns on
# Set for each transaction, and not for the session, so that a pooler may stand in between. A writer whose
# machine has gone loses its turn by the last of them.
_SETTINGS = (
    f"SET LOCAL search_path = reservoir; SET LOCAL lock_timeout = '{LOCK_SECONDS}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '{2 * LOCK_SECONDS}s'"
)
# A writer must see what was committed while it waited, which a snapshot from before the wait would hide.
_WRITING = (
    f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_SETTINGS}; SELECT pg_advisory_xact_lock({_TURN})"
)
_READING = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; {_SETTINGS}"
_UNLESS_GIVEN = {
    "application_name": "reservoir",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
}
_REFUSED = re.compile("authentication failed|does not exist|no password supplied|pg_hba|permission denied")


class PostgresStore:
    def __init__(self, url: str) -> None:
        parsed = _parsed(url)
        self._engine = _engine(parsed)
        port = f":{parsed.port}" if parsed.port else ""
        self.name = f"postgresql://{parsed.host or ''}{port}/{parsed.database or ''}"

    @contextmanager
    def begun(self, *, writing: bool) -> Iterator[Connection]:
        with self._errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(_WRITING if writing else _READING)
            yield connection

    def vacuum(self) -> None:
        """The planner's statistics hold values too. A table at a time, so that no reader is deadlocked."""
        with self._errors(), self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as lone:
            for table in metadata.tables:
                lone.exec_driver_sql(f"VACUUM (FULL, ANALYZE) reservoir.{table}")

    def create(self, connection: Connection, project: str) -> None:
        """Make the empty schema, as this project's."""
        if (encoding := connection.scalar(text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
            raise ReservoirError(
                f"The database {self.name} has the encoding {encoding}, which cannot hold all text. "
                "Name one in `store.url` that was created with ENCODING 'UTF8'."
            )
        if not connection.scalar(text("SELECT 1 FROM pg_namespace WHERE nspname = 'reservoir'")):
            connection.exec_driver_sql("CREATE SCHEMA reservoir")  # an administrator may have made it for us
        connection.exec_driver_sql("CREATE TABLE project (name text PRIMARY KEY)")
        connection.execute(text("INSERT INTO project VALUES (:name)"), {"name": project})

    def require_owner(self, connection: Connection, project: str) -> None:
        if (owner := connection.scalar(text("SELECT name FROM project"))) != project:
            raise ReservoirError(
                f"The store in {self.name} belongs to project {owner}, whose users and grants must not count "
                f"in {project}. Name another database in `store.url`. If the project was only renamed, run "
                f"UPDATE reservoir.project SET name = '{project}' there."
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            if not isinstance(error.orig, psycopg.Error):  # of a store that the block copies
                raise
            cause = str(error.orig).partition("\n")[0].rstrip(".")  # later lines quote rows
            failure = f"Could not use the project's store, {self.name}: {cause}."
            if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise Unavailable(f"{failure} End the session that holds it, and try again.") from None
            is_away = isinstance(error.orig, psycopg.OperationalError) or error.connection_invalidated
            if is_away and not _REFUSED.search(cause):
                raise Unavailable(f"{failure} Check that the server runs, and `store.url`.") from None
            raise ReservoirError(f"{failure} Check `store.url`, and its user's rights.") from None


def _parsed(url: str) -> URL:
    """A second `@` is refused, since part of the password would pass for the host, which messages name."""
    try:
        if re.fullmatch(r"postgres(ql)?(\+psycopg)?://([^@]*@)?[^@]*", url):
            return make_url(url).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass
    raise ReservoirError(
        "`store.url` must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE. "
        "In the password, write %40 for `@` and %25 for `%`."
    )


@cache
def _engine(url: URL) -> Engine:
    options = {key: value for key, value in _UNLESS_GIVEN.items() if key not in url.query}
    return create_engine(
        url,
        connect_args={**options, "client_encoding": "utf8", "prepare_threshold": None},
        pool_size=2,
        max_overflow=-1,
        pool_pre_ping=True,
        hide_parameters=True,
        use_native_hstore=False,
    )
