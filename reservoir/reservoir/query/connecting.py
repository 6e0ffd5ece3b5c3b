"""A DuckDB database that fetches nothing by itself."""

import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from queue import Empty, SimpleQueue

import duckdb

from reservoir.access.principal import Principal, require_admin
from reservoir.project import Project
from reservoir.query.scans import REMOTE_FILES, cache_folder
from reservoir.query.sql import listed, text
from reservoir.query.statements import NOTHING_FETCHED

_OPENER = ThreadPoolExecutor(thread_name_prefix="spare-database")
_SPARES: SimpleQueue[Future[duckdb.DuckDBPyConnection] | None] = SimpleQueue()


def connect(project: Project, principal: Principal) -> duckdb.DuckDBPyConnection:
    """An empty database that can reach all of the lake. `Relations` defines the tables in it."""
    require_admin(principal, "read tables without their grants")
    spill = project.state.folder("spill") / uuid.uuid4().hex
    database = _unused()
    database.execute(f"SET temp_directory = {text(str(spill))}")
    if not principal.local:
        lake = project.lake.folder
        readable = [str(cache_folder(project)), lake.uri if lake.local else REMOTE_FILES]
        database.execute(f"SET allowed_directories = [{listed(map(text, readable))}]")
        database.execute("SET enable_external_access = false")
    return database


@cache
def open_ahead() -> None:
    """For a service. Opening a database takes longer than a small query, so each use makes the next one ready."""
    _SPARES.put(None)


def _unused() -> duckdb.DuckDBPyConnection:
    try:
        spare = _SPARES.get_nowait()
    except Empty:
        return _opened()
    _SPARES.put(_OPENER.submit(_opened))
    return spare.result() if spare else _opened()


def _opened() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=dict(NOTHING_FETCHED))
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database
