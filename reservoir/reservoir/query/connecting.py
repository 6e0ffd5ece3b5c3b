"""A DuckDB database that fetches nothing by itself."""

import uuid

import duckdb

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir.query.scans import REMOTE_FILES, cache_folder
from reservoir.query.sql import listed, text


def connect(project: Project, principal: Principal) -> duckdb.DuckDBPyConnection:
    """An empty database that can reach what `principal` may. `Relations` defines the tables in it."""
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "temp_directory": str(project.state.folder("spill") / uuid.uuid4().hex),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if not principal.local:
        lake = project.lake.folder
        readable = [str(cache_folder(project)), lake.uri if lake.local else REMOTE_FILES]
        database.execute(f"SET allowed_directories = [{listed(map(text, readable))}]")
        database.execute("SET enable_external_access = false")
    return database
