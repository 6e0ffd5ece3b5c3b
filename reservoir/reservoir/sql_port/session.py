"""One signed-in connection: who asks, and the running of their queries."""

import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa

from reservoir.access.principal import Principal
from reservoir.access.rights import rights_of
from reservoir.access.tokens import principal_of
from reservoir.project import Project
from reservoir.sql_port import dialect
from reservoir.sql_port.catalogue import Catalogue
from reservoir.sql_port.catalogue_queries import asks_catalogue, over_catalogue
from reservoir.sql_port.failures import Fatal, Refusal
from reservoir.sql_port.parameters import bound
from reservoir.sql_port.portals import Portal
from reservoir.sql_port.spool import Spool
from reservoir.sql_port.tokens import Tokens, tokens_of
from reservoir.sql_port.variables import Variables
from reservoir.sql_port.wire import Wire

MOST_PORTALS, MOST_PREPARED_BYTES = 32, 16 * 2**20


@dataclass
class Statement:
    sql: str
    oids: Sequence[int] = ()  # of its parameters
    promised: list[int] | None = None  # the types of its columns, once the client was told


@dataclass
class Call:
    """A statement with its parameters' values. It runs when its columns or its rows are first asked for."""

    statement: Statement
    tokens: Tokens
    values: Sequence[bytes | None] = ()
    binary_values: Sequence[bool] = ()
    formats: Sequence[int] = ()  # of the result
    portal: Portal | None = None
    held: bool = False  # it outlives its transaction

    def close(self) -> None:
        if self.portal:
            self.portal.close()


class Session:
    def __init__(self, project: Project, token: str, options: Mapping[str, str], wire: Wire) -> None:
        self._project, self._token, self._wire = project, token, wire
        self.id, self.user = secrets.randbits(31), options["user"]
        self._database = options.get("database") or project.name
        self.variables = Variables(options, self._database, self.id)
        self.status = b"I"  # idle, in a transaction, or in one that has failed
        self.savepoints: list[tuple[str, dict[str, str]]] = []  # with the variables then. The first is BEGIN
        self.after_commit: dict[str, str] = {}  # what SET LOCAL has replaced
        self.statements: dict[str, Statement] = {}
        self.calls: dict[str, Call] = {}
        self._cancelled, self._began = threading.Event(), 0.0

    def cancel(self) -> None:
        """Any thread may call it."""
        self._cancelled.set()

    def begin_statement(self) -> None:
        """A request to cancel that came earlier was meant for another."""
        self._cancelled.clear()
        self._began = time.monotonic()

    def principal(self) -> Principal:
        """As they are now."""
        if not (principal := principal_of(self._project, self._token)):
            raise Fatal("28000", f"The token of {self.user} has ended. Connect with another.")
        return principal

    def require_rights(self, portal: Portal) -> None:
        """A query's rows go out only while the user keeps the grants under which it began."""
        if portal.rights and not rights_of(self._project, self.principal()).keeps(portal.rights):
            raise Refusal("42501", f"A grant of {self.user} has ended since the query began. Run it again.")

    def check(self) -> None:
        """Raise if the statement should stop."""
        if self._cancelled.is_set():
            raise Refusal("57014", "The statement was cancelled at the client's request.")
        if 0 < self.variables.timeout < time.monotonic() - self._began:
            raise Refusal("57014", "The statement was cancelled, since it ran longer than statement_timeout.")
        if self._wire.is_gone():
            raise EOFError

    def start(self, call: Call, tokens: Tokens, limit: int | None = None) -> Portal:
        """Begin a query, which is all of the call's statement or the end of it."""
        names, principal = dialect.column_names(tokens), self.principal()
        tokens = dialect.without_system_names(tokens, self.variables)
        if (constant := dialect.lone_constant(tokens)) is not None:
            return Portal(pa.table([constant], [next(filter(None, names), "?column?")]))
        catalogue = Catalogue(self._project, principal, self._database, self.variables, self._rows)
        if asks_catalogue(tokens):
            tokens = tokens_of(over_catalogue(tokens, catalogue))
        else:
            tokens = dialect.for_duckdb(tokens, self._database)
        sql = bound(tokens, call.statement.oids, call.values, call.binary_values)
        rights = rights_of(self._project, principal)
        return Portal(
            Spool(self._project, sql, principal, self.check, limit, self.variables.zone), names, rights
        )

    def prepare(self, name: str, statement: Statement) -> None:
        if name and name in self.statements:
            raise Refusal("42P05", f'The prepared statement "{name}" exists already.')
        if (
            sum(len(key) + len(each.sql) + 1000 for key, each in self.statements.items())
            > MOST_PREPARED_BYTES
        ):
            raise Refusal("54000", "The connection holds too many prepared statements. Run `DEALLOCATE ALL`.")
        self.statements[name] = statement

    def open(self, name: str, call: Call) -> None:
        if name and name in self.calls:
            raise Refusal("42P03", f'The cursor "{name}" exists already.')
        self.close_call(name)
        if name and len(self.calls) >= MOST_PORTALS:
            raise Refusal("54000", f"A connection may have {MOST_PORTALS} cursors open. Close some.")
        self.calls[name] = call

    def call(self, name: str) -> Call:
        if name not in self.calls:
            raise Refusal(
                "34000", f'There is no cursor "{name}". One ends with its transaction, unless WITH HOLD.'
            )
        return self.calls[name]

    def close_call(self, name: str) -> None:
        if call := self.calls.pop(name, None):
            call.close()

    def close(self, *, held_too: bool = True) -> None:
        """Close the cursors."""
        for name in [name for name, call in self.calls.items() if held_too or not call.held]:
            self.close_call(name)

    def _rows(self, sql: str) -> list[dict[str, str]]:
        with closing(Spool(self._project, sql, self.principal(), self.check)) as spool:
            return [row for batch in iter(spool.batch, None) for row in batch.to_pylist()]
