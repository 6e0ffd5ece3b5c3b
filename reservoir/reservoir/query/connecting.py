"""A DuckDB database that fetches nothing by itself."""

import uuid

import duckdb

from reservoir.access.principal import Principal, require_admin
from reservoir.project import Project
from reservoir.query.scans import REMOTE_FILES, cache_folder
from reservoir.query.sql import listed, text
from reservoir.query.statements import NOTHING_FETCHED


def connect(project: Project, principal: Principal) -> duckdb.DuckDBPyConnection:
    """An empty database that can reach all of the lake. `Relations` defines the tables in it."""
    require_admin(principal, "read tables without their grants")
    spill = project.state.folder("spill") / uuid.uuid4().hex
    database = duckdb.connect(config=NOTHING_FETCHED | {"temp_directory": str(spill)})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if not principal.local:
        lake = project.lake.folder
        readable = [str(cache_folder(project)), lake.uri if lake.local else REMOTE_FILES]
        database.execute(f"SET allowed_directories = [{listed(map(text, readable))}]")
        database.execute("SET enable_external_access = false")
    return database
