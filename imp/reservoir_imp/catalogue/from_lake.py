"""Reads a table's columns, freshness and schema history from its log."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import duckdb
import msgspec
import pyarrow.compute as pc

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.jobs.schedules.changes import writes
from reservoir.lake.job_tables import Published, is_publishing
from reservoir.lake.snapshot import Snapshot
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.reading import Reading
from reservoir.upkeep.delta_log import DeltaLog, commit_path
from reservoir_imp.catalogue.appended import commit_stamp, with_appended
from reservoir_imp.catalogue.fields import own_columns, shown_rows, with_fields
from reservoir_imp.catalogue.model import Found, Listed, SchemaVersion, schema_changes
from reservoir_imp.catalogue.shelves import Shelves

SEARCHED_COMMITS = 2000  # for the versions of a schema that came while the catalogue was not looking


def read_tables(project: Project, shelves: Shelves, stamps: dict[str, str], retry: bool) -> bool:
    """Read those that have changed. False if a job is publishing one, which then changes with no commit."""
    broken = [name for name, found in shelves.tables.all().items() if found.problem] if retry else []
    unsettled = dict[str, str]()
    names, lake = sorted({*shelves.tables.outdated(stamps), *broken} & stamps.keys()), project.lake_uri()
    before = {name: shelves.tables.get(name) or Found() for name in names}
    fresh = {name: found for name in names if (found := with_appended(f"{lake}/{name}", before[name]))}
    if others := {name: known for name, known in before.items() if name not in fresh}:
        with connect(project, OWNER) as database:
            for name, known in others.items():
                try:
                    fresh[name], settled = _read_table(project, database, name, known)
                    unsettled |= {} if settled else {name: ""}
                except Exception as error:  # a broken table hides only itself, whatever is wrong with it
                    fresh[name] = msgspec.structs.replace(known, problem=str(error))
    shelves.update(shelves.tables, fresh, stamps | unsettled)
    return not unsettled


def _read_table(
    project: Project, database: duckdb.DuckDBPyConnection, name: str, known: Found
) -> tuple[Found, bool]:
    """What queries see of a table, and whether that can change only by a commit to it."""
    newest = project.lake.table(name).open()
    settled = not (newest and newest.facts.job and is_publishing(project.lake, newest.facts.job))
    head = newest if settled else Published(project.lake).snapshot(name)
    if head is None or head.facts.is_view or (head.facts.job and not head.facts.columns):
        return Found(), settled
    if head.table_id != known.table_id or head.version < known.version or not known.listed:
        known = Found()
    updated = _last_change(head, known)
    listed = Listed(name=name, kind="table", writer=head.facts.writer, updated=updated)
    listed = with_fields(listed, shown_rows(database, Reading.of_files(name, head)))
    history = known.history
    if not known.listed or known.listed.columns != listed.columns:
        history += tuple(_schema_versions(project, database, head, known, listed.types))
    found = Found(
        listed=listed,
        table_id=head.table_id,
        version=head.version,
        commit=commit_stamp(head.folder.uri, head.version),
        rows=row_count(head),
        history=history,
    )
    return found, settled


def row_count(head: Snapshot) -> int:
    return pc.sum(head.files["num_records"]).as_py() or 0 if len(head.files) else 0


def _last_change(head: Snapshot, known: Found) -> datetime | None:
    for write in writes(head, known.version):
        if write.changes_rows:
            return write.time
    if known.listed or not len(head.files):
        return known.listed.updated if known.listed else None
    # The log no longer reaches back to the change.
    return datetime.fromtimestamp(pc.max(head.files["modification_time"]).as_py() / 1000, UTC)


def _schema_versions(
    project: Project, database: duckdb.DuckDBPyConnection, head: Snapshot, known: Found, now: dict[str, str]
) -> Iterator[SchemaVersion]:
    before = known.listed.types if known.listed else {}
    log = DeltaLog(head.folder)
    first = min(max(known.version + 1, log.oldest_version, head.version - SEARCHED_COMMITS), head.version)
    for version in dict.fromkeys([first, *_redefinitions(head, first), head.version]):
        with suppress(ReservoirError):  # upkeep may have removed an old version meanwhile
            then = head if version == head.version else project.lake.table(head.name).open(version)
            if then and then.facts.columns:
                after = now if then.facts.columns == head.facts.columns else _types(database, then)
                if changes := schema_changes(before, after):
                    at = datetime.fromtimestamp(log.commits[version], UTC) if version in log.commits else None
                    yield SchemaVersion(version, changes, at)
                before = after


def _types(database: duckdb.DuckDBPyConnection, head: Snapshot) -> dict[str, str]:
    columns = own_columns(shown_rows(database, Reading.of_files(head.name, head)))
    return {name: str(kind) for name, kind in columns.items()}


def _redefinitions(head: Snapshot, first: int) -> Iterator[int]:
    """The versions, from `first` on, whose commit gave the table other properties or another schema."""
    last = None
    for version in range(first, head.version):
        with (
            suppress(FileNotFoundError),
            head.folder.filesystem.open_input_file(commit_path(version)) as file,
        ):
            for line in file.read().splitlines():
                if line.startswith(b'{"metaData"') and (told := msgspec.json.decode(line)) != last:
                    last = told
                    yield version
