"""Copying the whole store to and from a SQLite file, which is its form in a backup."""

from pathlib import Path

from sqlalchemy import Connection, func, select

from reservoir.project import Project
from reservoir.store import database
from reservoir.store.columns import insert_if_new
from reservoir.store.database import configured, local_store, make_current, revision_of
from reservoir.store.sqlite import SqliteStore
from reservoir.store.tables import REVISION, lineage, metadata


def export_store(project: Project, path: Path) -> None:
    """Write one state of the store to a new file. One that is yet to move is read where it still is."""
    with SqliteStore(path).begun(writing=True) as target:
        make_current(SqliteStore(path), target, None, project.name)
        if not database.awaits_move(project):
            with database.reading(project) as source:
                return _copy(source, target)
        with (local := local_store(project)).begun(writing=True) as source:
            make_current(local, source, revision_of(source), project.name)
            return _copy(source, target)


def migrate_file(path: Path) -> None:
    """Bring an exported store up to date. Refuses a newer one."""
    with (exported := SqliteStore(path)).begun(writing=True) as connection:
        make_current(exported, connection, revision_of(connection), "")


def count_rows(project: Project) -> int:
    """The rows that `import_store` would replace. Nothing is created. Refuses a store that is not ours."""
    store = configured(project)
    if isinstance(store, SqliteStore) and not store.path.exists():
        return 0
    with store.begun(writing=True) as connection:
        if not (revision := revision_of(connection)):
            return 0
        make_current(store, connection, revision, project.name)
        return sum(
            connection.scalar(select(func.count()).select_from(table)) or 0
            for table in metadata.sorted_tables
        )


def import_store(project: Project, path: Path) -> None:
    """Replace the rows of the store that the settings name, in one transaction, by those of a migrated file.

    Lineage is only added to: rights to a job's tables rest on all that the job has ever read.
    """
    store = configured(project)
    with SqliteStore(path).begun(writing=False) as source, store.begun(writing=True) as target:
        assert revision_of(source) == REVISION
        make_current(store, target, revision_of(target), project.name)
        for table in metadata.sorted_tables:
            if table is not lineage:
                target.execute(table.delete())
        _copy(source, target)
    (project.state.folder() / database.RECEIPT).unlink(missing_ok=True)
    database.note_use(project, store)
    if not isinstance(store, SqliteStore):
        local_store(project).path.unlink(missing_ok=True)  # no revocation or purge would reach it


def _copy(source: Connection, target: Connection) -> None:
    """Numbered rows keep their order and are numbered anew, so that the target's counter stays ahead."""
    for table in metadata.sorted_tables:
        columns = [column for column in table.columns if column is not table.autoincrement_column]
        rows = source.execute(select(*columns).order_by(*table.primary_key)).mappings()
        for some in rows.partitions(10_000):
            target.execute(insert_if_new(target, table), list(map(dict, some)))
