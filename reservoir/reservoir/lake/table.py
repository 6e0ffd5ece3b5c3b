"""A lake table, and the commit protocol that every writer uses."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

import msgspec
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from reservoir.durable import sync_folder
from reservoir.errors import ReservoirError, Unavailable
from reservoir.lake.columns import Columns
from reservoir.lake.facts import Facts
from reservoir.lake.rows import table_schema
from reservoir.lake.snapshot import COLUMN, Snapshot
from reservoir.lake.storage import Folder

STAGING_LIMIT = 24 * 3600  # upkeep takes files of twice this age that no commit names for orphans
_PROPERTIES = {"delta.checkpointInterval": "20", "delta.dataSkippingNumIndexedCols": "-1"}
_RACES = 50
CONDEMNED = "reservoir.condemned"  # a property: the uncommitted files that the last purge deleted


class Superseded(ReservoirError):
    """The table has moved since we read it: a rival has committed, or an attempt of our own landed unseen."""


@dataclass(frozen=True)
class Commit:
    table_id: str
    expect: Mapping[str, int | None]  # it lands only while these marks have these values
    marks: Mapping[str, int]
    add: Sequence[AddAction] = ()
    remove: Sequence[str] = ()
    note: str = ""  # for the table's history
    data_change: bool = True  # False if it only moves rows between files: readers of changes then skip it
    columns: Columns | None = None  # a job's table takes these in place of its own. Every live file must fit
    # As `expect`, but not written again, so that writers who watch one mark do not race each other.
    watch: Mapping[str, int | None] = field(default_factory=dict)


def objection(commit: Commit, head: Snapshot | None) -> str | None:
    """Why a commit must not land on the table as it is now."""
    if head is None or head.table_id != commit.table_id:
        return "it was deleted or replaced"
    for key, expected in {**commit.expect, **commit.watch}.items():
        if head.mark(key) != expected:
            return f"{key} is at {head.mark(key)}, not {expected}"
    if commit.remove and not set(commit.remove) <= set(head.paths):
        return "a file to be replaced is no longer part of it"
    condemned = head.handle.metadata().configuration.get(CONDEMNED, "").split()
    if condemned and not {file.path.rpartition("/")[2] for file in commit.add}.isdisjoint(condemned):
        return "a purge has deleted the files that we had written"
    if any(file.modification_time / 1000 < time.time() - STAGING_LIMIT for file in commit.add):
        return "the files were written over a day ago, so upkeep may have removed them"
    return None


class Table:
    def __init__(self, name: str, folder: Folder) -> None:
        self.name = name
        self.folder = folder
        self._latest: Snapshot | None = None

    def snapshot(self) -> Snapshot | None:
        """The newest version; None if the table does not exist."""
        head, known = self.open(), self._latest
        if head and known and (head.table_id, head.version) == (known.table_id, known.version):
            return known  # it may have listed its files already
        self._latest = head
        return head

    def open(self, at: int | datetime | None = None) -> Snapshot | None:
        """A snapshot on a handle of its own, which the caller may commit through."""
        if self.folder.local and not Path(self.folder.uri, "_delta_log").is_dir():
            return None
        with self.folder.errors("open the table"):
            try:
                handle = DeltaTable(self.folder.uri, storage_options=self.folder.options)
            except TableNotFoundError:
                return None
            if at is not None:
                handle.load_as_version(at)
            return Snapshot(self.name, self.folder, handle)

    def amend(self, wanted: Facts, change: Callable[[Facts], Facts]) -> Snapshot:
        """Create the table if need be, and apply `change` to its facts. Its schema then covers them.

        `change` may be called again if another writer gets in first.
        """
        self.folder.require_atomic()
        for attempt in range(_RACES):
            head = self.open()
            if head:
                head.facts.require(wanted, self.name)
                head.require_writable()
            facts = change(head.facts if head else wanted)
            try:
                with self.folder.errors("change the table's schema"):
                    if head is None:
                        self._create(facts)
                    elif facts != head.facts:
                        head.handle.alter.set_table_properties(facts.properties(), raise_if_not_exists=False)
                    elif not _covers(head):
                        head.handle.alter.add_columns(_delta_schema(facts).fields)
                    else:
                        return head
            except Unavailable as error:
                if not isinstance(error.__cause__, DeltaError) or attempt > 5 + _lost_race(error) * _RACES:
                    raise
                _pause(attempt)
        raise Unavailable(f"Other writers keep changing table {self.name}. Try again.")

    def commit(self, commit: Commit) -> None:
        """Phase two: publish files and marks together, or raise.

        After an error the commit may have landed all the same, so its files are never deleted here.
        """
        self.folder.require_atomic()
        for attempt in range(_RACES):
            head = self.open()
            if reason := objection(commit, head):
                raise Superseded(f"Table {self.name} changed while we wrote to it: {reason}.")
            assert head
            head.require_writable()
            if commit.columns and commit.remove and len(commit.remove) < len(head.files):
                # Delta changes a schema only along with all files or none. Those that stay fit both schemas.
                self.commit(
                    Commit(commit.table_id, commit.expect, {}, note="added columns", columns=commit.columns)
                )
                self.commit(replace(commit, columns=None))
                return
            try:
                with self.folder.errors("commit"):
                    _publish(head.handle, commit)
                return
            except Unavailable as error:
                if attempt >= (_RACES - 1 if _lost_race(error) else 2):
                    raise
                _pause(attempt)

    def _create(self, facts: Facts) -> None:
        if self.folder.local:
            Path(self.folder.uri).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        DeltaTable.create(
            self.folder.uri,
            _delta_schema(facts),
            partition_by=["_period"],
            name=self.name,
            configuration={**_PROPERTIES, **facts.properties()},
            storage_options=self.folder.options,
            commit_properties=CommitProperties(max_commit_retries=0),  # a retry would replace a rival's table
            raise_if_key_not_exists=False,
        )
        if self.folder.local:
            sync_folder(Path(self.folder.uri).parent)


def _publish(handle: DeltaTable, commit: Commit) -> None:
    """Delta refuses this if a commit after the handle's version set one of our marks, or changed the schema."""
    now = int(time.time() * 1000)
    held = {key: value for key, value in commit.expect.items() if value is not None}
    added = [replace(file, data_change=commit.data_change) for file in commit.add]
    handle.create_write_transaction(
        [
            *added,
            *(RemoveAction(path, commit.data_change, now) for path in commit.remove if not commit.columns),
        ],
        "overwrite" if commit.columns else "append",
        _told_schema(commit.columns) if commit.columns else handle.schema(),
        ["_period"],
        # Only an overwrite may change the schema. To remove no file, it overwrites a period that never exists.
        partition_filters=[("_period", "=", "none")] if commit.columns and not commit.remove else None,
        commit_properties=CommitProperties(
            custom_metadata={"userMetadata": commit.note},
            max_commit_retries=100,
            app_transactions=[Transaction(key, value) for key, value in {**held, **commit.marks}.items()],
        ),
    )


def _delta_schema(facts: Facts) -> Schema:
    return Schema.from_arrow(table_schema(facts.columns))


def _told_schema(columns: Columns) -> Schema:
    told = {column.name: {COLUMN: msgspec.json.encode(column)} for column in columns}
    fields = [each.with_metadata(told.get(each.name, {})) for each in table_schema(columns)]
    return Schema.from_arrow(pa.schema(fields))


def _covers(head: Snapshot) -> bool:
    stored = pa.schema(head.handle.schema().to_arrow())
    wanted = pa.schema(_delta_schema(head.facts).to_arrow())
    return bool(pa.unify_schemas([stored, wanted], promote_options="permissive").equals(stored))


def _lost_race(error: Unavailable) -> bool:
    return isinstance(error.__cause__, CommitFailedError)


def _pause(attempt: int) -> None:
    time.sleep(random.uniform(0, min(0.02 * (attempt + 1), 0.5)))
