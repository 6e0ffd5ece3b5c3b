"""Helpers for tests of the store and of backups."""

import os
import subprocess
import sys

import psycopg

from reservoir.project import open_project
from support import unique

RECORD = """
import sys
from reservoir.lineage import Node, record
from reservoir.project import open_project
assert "sqlalchemy" not in sys.modules
import reservoir.store.database
print(flush=True)
record(open_project(sys.argv[1]), Node("file", sys.stdin.read()), Node("table", "t"))
print("alembic" in sys.modules)
"""


def record_in_processes(project, names):
    """Lets them all go at one moment, and returns whether each imported Alembic."""
    command = [sys.executable, "-c", RECORD, project.root]
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in names]
    for writer in writers:
        writer.stdout.readline()
    for writer, name in zip(writers, names, strict=True):
        writer.stdin.write(name.encode())
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * len(names)
    return [writer.stdout.read().strip() == b"True" for writer in writers]


def store_section():
    """A new database on the server of RESERVOIR_TEST_STORE, a URL that ends in `/`. Without it, SQLite."""
    if not (server := os.environ.get("RESERVOIR_TEST_STORE")):
        return ""
    with psycopg.connect(f"{server}postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := unique('store'))}")
    return f'[store]\nurl = "{server}{name}"\n'


def with_store(project, url):
    """The project, with `store.url` set in its file; with None, taken out again."""
    settings = project.root / "reservoir.toml"
    text = settings.read_text().partition("[store]")[0]
    settings.write_text(text + (f'[store]\nurl = "{url}"\n' if url else ""))
    return open_project(project.root)
