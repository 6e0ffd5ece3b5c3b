"""One database for many look-ups or builds, which so share its memory and what it has read of footers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import duckdb

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir_datavault.vault import Vault, open_relations


class Sessions:
    def __init__(self, project: Project, principal: Principal) -> None:
        self.project, self._principal = project, principal
        self._open: set[duckdb.DuckDBPyConnection] = set()

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        database = connect(self.project, self._principal)
        database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL parquet_metadata_cache = true")
        return database

    @contextmanager
    def vault(self, committed: bool) -> Iterator[Vault]:
        """The model and the tables as they are now. Thread-safe."""
        with open_relations(self.project, self._database.cursor(), committed) as relations:
            relations.database.execute("SET enable_progress_bar = false")
            self._open.add(relations.database)
            try:
                yield Vault(relations)
            finally:
                self._open.remove(relations.database)

    def interrupt(self) -> None:
        """Make the queries that are running fail."""
        for cursor in self._open.copy():
            with suppress(duckdb.ConnectionException):  # it has just been closed
                cursor.interrupt()
