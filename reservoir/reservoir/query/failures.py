"""DuckDB's errors, as messages for the user."""

import re
from collections.abc import Sequence

import duckdb

from reservoir.errors import ReservoirError, Unavailable

# What we raised while DuckDB read a remote file. It hands that back as the text of a traceback.
_OUR_OWN = re.compile(r"^(ReservoirError|Unavailable): (Could not read .*)", re.MULTILINE)
_LAKE_FILE = re.compile(r"/_period=[\w-]+/")
_KINDED = re.compile(r"(?!Invalid Error)[\w ]+ Error: ")  # what Parquet's reader throws has no kind


def explained(error: duckdb.Error, tables: Sequence[str]) -> ReservoirError:
    """`tables` are those that the query read."""
    message = str(error).strip()
    if found := _OUR_OWN.search(message):
        return (Unavailable if found[1] == "Unavailable" else ReservoirError)(found[2])
    if tables and (_LAKE_FILE.search(message) or not _KINDED.match(message)):
        checks = ", ".join(f"`reservoir table verify {table}`" for table in tables)
        message = f"{message.rstrip('.')}. A stored file may be missing or damaged. Find it with {checks}."
    return ReservoirError(message)
