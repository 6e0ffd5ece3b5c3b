"""Erases rows from a table's earlier versions, from files that no version holds, and from its log and cache."""

import json
import time
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import cache
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.erasure.log_editing import Action, edit_log, replacing
from reservoir.erasure.table_files import Files, Test, parts
from reservoir.errors import Unavailable
from reservoir.jobs.resources import job_lock
from reservoir.lake.job_tables import is_publishing
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.statistics import file_statistics
from reservoir.lake.table import CONDEMNED, Commit, Table
from reservoir.project import Project
from reservoir.query.scans import cache_folder
from reservoir.query.time_travel import ERASED_BEFORE
from reservoir.upkeep.delta_log import written_at
from reservoir.upkeep.sweeping import ORPHAN_AGE


def cut_from_history(project: Project, table: Table, test: Test, columns: list[str] | None = None) -> None:
    """Every earlier version goes on showing all its other rows. The test needs only `columns`, if given."""
    files = _without_orphans(project, table)
    for path in files.old:
        if any(test(rows).any() for rows in parts(files.head, path, columns)):
            _rewrite(files.head, path, test)
    _tidy(project, table)


def drop_history(project: Project, table: Table) -> None:
    """For rows that cannot be told from others: only the newest version stays."""
    files = _without_orphans(project, table)
    if files.old and (head := files.head).facts.job:
        marks = {ERASED_BEFORE: head.version}
        table.commit(Commit(head.table_id, {}, marks, note="a purge erased the earlier versions"))
    _delete(table, files.old)
    _tidy(project, table)


def _without_orphans(project: Project, table: Table) -> Files:
    """A writer may be about to commit an orphan, so:

    1. We name it in a property. Delta refuses every commit that began before that change.
    2. Whoever tries again finds the name, and writes its rows afresh.
    3. So what is still an orphan after the change stays one.
    """
    head = project.lake.existing(table.name)
    head.require_writable()
    # A run brings its files here before it says that it is publishing, and cannot write them afresh.
    with job_lock(project, head.facts.job) if head.facts.job else nullcontext():
        if (job := head.facts.job) and is_publishing(project.lake, job):
            raise Unavailable(f"Job {job} was stopped while it published. Run it, to finish that.")
        return _delete_orphans(table)


def _delete_orphans(table: Table) -> Files:
    files = Files.of(table)
    doomed = {entry.path for entry in files.orphans}
    if young := [entry.base_name for entry in files.orphans if written_at(entry) > time.time() - ORPHAN_AGE]:
        _condemn(table, young)
        files = Files.of(table)
    _delete(table, doomed.intersection(entry.path for entry in files.orphans))
    return files


def _condemn(table: Table, names: list[str]) -> None:
    for attempts_left in reversed(range(20)):
        head = table.open()
        assert head
        try:
            with table.folder.errors("fence the table's writers"):
                head.handle.alter.set_table_properties(
                    {CONDEMNED: " ".join(names)}, raise_if_not_exists=False
                )
            return
        except Unavailable:
            if not attempts_left:
                raise


def _rewrite(head: Snapshot, path: str, test: Test) -> None:
    """Under the same name, so that no version's list of files changes."""
    groups = parts(head, path)
    first = next(groups)
    with (
        head.folder.errors(f"rewrite {path}"),
        replacing(head.folder, path) as sink,
        pq.ParquetWriter(sink, first.schema, write_page_checksum=True, store_schema=False) as writer,
    ):
        for rows in chain([first], groups):
            if len(kept := rows.filter(~test(rows))):
                writer.write_table(kept)


def _tidy(project: Project, table: Table) -> None:
    """Bring the log and the cache in line with the files. It needs no record of what was changed."""
    files = Files.of(table)
    head, live = files.head, set(files.live)

    @cache
    def footer(path: str) -> pq.FileMetaData:
        with head.folder.filesystem.open_input_file(path) as source:
            return pq.read_metadata(source)

    def edit(add: Action) -> Action:
        if (path := add["path"]) in live:
            return {}
        logged = json.loads(add["stats"] or "{}")
        if path not in files.old:
            return {"stats": json.dumps({"numRecords": logged["numRecords"]})} if len(logged) > 1 else {}
        if logged.get("numRecords") == footer(path).num_rows:
            return {}
        return {"size": files.old[path], "stats": _statistics(footer(path), logged.get("nullCount", ()))}

    # A handle fails once a checkpoint that it has listed changes. A new version makes every process open another.
    with table.folder.errors("write a checkpoint"):
        head.handle.create_checkpoint()
    table.commit(Commit(head.table_id, {}, {}, note="purged the earlier versions"))
    edit_log(head, edit)
    for copy in (copies := cache_folder(project) / head.table_id).glob("*/*"):
        if copy.relative_to(copies).as_posix() not in live:
            copy.unlink(missing_ok=True)


def _statistics(footer: pq.FileMetaData, columns: Iterable[str]) -> str:
    leaves = {footer.schema.column(number).path: number for number in range(footer.num_columns)}
    schema: pa.Schema = footer.schema.to_arrow_schema()
    return file_statistics(footer, schema, {column: leaves[column] for column in columns if column in leaves})


def _delete(table: Table, paths: Iterable[str]) -> None:
    with table.folder.errors("delete a file"):
        for path in paths:
            with suppress(FileNotFoundError):
                table.folder.filesystem.delete_file(path)
            table.folder.sync([path])
