"""`load`: inputs go straight into a lake table, by the same commit protocol as topics."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction
from msgspec.structs import replace

from reservoir.catalog import name_clash
from reservoir.erasure.excluding import Exclusion, proven_names
from reservoir.errors import ReservoirError
from reservoir.lake.columns import Columns
from reservoir.lake.deletions import DELETED, Ranges, carried, record
from reservoir.lake.event_time import check_event_time
from reservoir.lake.facts import Facts
from reservoir.lake.files import stage, stage_parts
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded
from reservoir.lake.types import INSTANT, describe, written_schema
from reservoir.lineage import Node, forget, record_all
from reservoir.naming import table_settings
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.settings import Period
from reservoir.sources import Input
from reservoir.upkeep.delta_log import all_marks

OnChange = Literal["refuse", "append", "replace"]
BUFFER = 128 * 2**20
_DATABASE = re.compile(r"jdbc:|(postgres|postgresql|mysql|mariadb|sqlite|mssql|oracle|\w+\+\w+)://")
# The marks of a loaded table.
EPOCHS = "reservoir/load/epochs"  # how many inputs it has had: each gets the next epoch
CONTENT = "reservoir/load/content/{}"  # the epoch of a digest
VERSIONS = "reservoir/load/versions/{}"  # how many inputs came from a path
VERSION = "reservoir/load/version/{}"  # the epoch of each of those
REPLACED = "reservoir/load/replaced/{}"  # 1 once an epoch's rows are gone


@dataclass
class Loaded:
    table: str
    inputs: int = 0
    already_loaded: int = 0
    rows: int = 0
    rows_replaced: int = 0


def is_database(source: str) -> bool:
    return bool(_DATABASE.match(source))


def find_inputs(source: str, options: Mapping[str, str]) -> Sequence[Input]:
    for loader in plugins("loaders").values():
        inputs: Sequence[Input] | None = loader.load()(source, options)
        if inputs is not None:
            return inputs
    raise ReservoirError(
        "`load` takes a file, a folder or a database's URL. Download or export this source first."
    )


def load(
    project: Project,
    inputs: Sequence[Input],
    table: str,
    *,
    event_time: str | None = None,
    partition: Period | None = None,
    on_change: OnChange = "refuse",
    on_rows: Callable[[int], None] = lambda count: None,
) -> Loaded:
    """Store the inputs that the table lacks, all in one commit or not at all."""
    digests = [source.digest() for source in inputs]
    while True:
        head = project.lake.table(table).open()
        loading = _Loading(project, table, head, _wanted(project, table, head, event_time, partition))
        for source, digest in zip(inputs, digests, strict=True):
            loading.plan(source, digest, on_change)
        try:
            return loading.run(on_rows)
        except Superseded:
            continue  # another load got in first, and may have stored the same inputs


def _wanted(
    project: Project, table: str, head: Snapshot | None, event_time: str | None, partition: Period | None
) -> Facts:
    settings = table_settings(project.settings, table)
    if head is None:
        if clash := name_clash(project, table, None):
            raise ReservoirError(f"Cannot load into table {table}, since {clash}. Choose another name.")
        return Facts("load", event_time or settings.event_time, partition or settings.partition)
    event_time = event_time or settings.event_time or head.facts.event_time
    wanted = Facts("load", event_time, partition or head.facts.period)
    head.facts.require(wanted, table)
    return wanted


@dataclass
class _Loading:
    project: Project
    name: str
    before: Snapshot | None
    wanted: Facts
    marks: dict[str, int] = field(default_factory=dict)
    pending: list[tuple[int, Input, str]] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    again: dict[int, int] = field(default_factory=dict)  # the new epochs of inputs that had one before
    files: list[AddAction] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.table = self.project.lake.table(self.name)
        self.result = Loaded(self.name)
        self.exclusion = Exclusion(self.project, self.name)
        self.stored = all_marks(self.before) if self.before else {}

    def mark(self, key: str) -> int | None:
        return self.marks.get(key, self.stored.get(key))

    def plan(self, source: Input, digest: str, on_change: OnChange) -> None:
        epoch = self.mark(CONTENT.format(digest))
        earlier = self._versions(source.name)
        if epoch is None or self.mark(REPLACED.format(epoch)):
            self.again |= {} if epoch is None else {epoch: self.mark(EPOCHS) or 0}
            epoch = self.mark(EPOCHS) or 0
            self.marks |= {EPOCHS: epoch + 1, CONTENT.format(digest): epoch}
            self.pending.append((epoch, source, digest))
        else:
            self.result.already_loaded += 1
        if earlier and epoch not in earlier and on_change == "refuse":
            raise ReservoirError(
                f"{source.name} has changed since it was loaded into {self.name}. Add --replace to swap its "
                "earlier rows for these, or --append to keep both; in a job's step, set `on_change`. "
                "Nothing was written."
            )
        if on_change == "replace":
            self.replaced += (gone := [other for other in earlier if other != epoch])
            self.marks |= {REPLACED.format(other): 1 for other in gone}
        if epoch not in earlier and self.pending and self.pending[-1][1] is source:
            count = self.mark(VERSIONS.format(source.name)) or 0
            self.marks |= {
                VERSIONS.format(source.name): count + 1,
                VERSION.format(f"{count}/{source.name}"): epoch,
            }

    def _versions(self, path: str) -> list[int]:
        """The epochs that were loaded from a path, and not replaced since."""
        numbers = range(self.mark(VERSIONS.format(path)) or 0)
        epochs = (self.mark(VERSION.format(f"{number}/{path}")) for number in numbers)
        return [epoch for epoch in epochs if epoch is not None and not self.mark(REPLACED.format(epoch))]

    def run(self, on_rows: Callable[[int], None]) -> Loaded:
        if not self.marks:
            return self.result
        buffer: list[Rows] = []
        size = 0
        deleted = carried(self.before, self.again)
        for rows in self._read(Ranges(deleted)):
            buffer.append(rows)
            self.result.rows += len(rows)
            on_rows(self.result.rows)
            if (size := size + rows.nbytes) > BUFFER:
                self._stage(buffer)
                size = 0
        head = self._stage(buffer)
        removed = self._without_replaced(head)
        expect = {EPOCHS: self.before.mark(EPOCHS) if self.before else None}
        if self.before and len(deleted):
            expect[DELETED] = self.before.mark(DELETED)
            self.marks[DELETED] = record(self.before, deleted.to_batches())
        note = (
            f"loaded {self.result.rows:,} rows from {', '.join(one.name for _, one, _ in self.pending[:3])}"
        )
        note += f" and {len(self.pending) - 3} more" if len(self.pending) > 3 else ""
        table_id = (self.before or head).table_id
        self.table.commit(Commit(table_id, expect, self.marks, self.files, removed, note))
        sources = [Node(getattr(source, "kind", "file"), source.name) for _, source, _ in self.pending]
        if not self.before:  # an earlier table of this name may have been deleted
            forget(self.project, Node("table", self.name))
        record_all(self.project, sources, Node("table", self.name))
        self.result.inputs = len(self.pending)
        return self.result

    def _read(self, deleted: Ranges) -> Iterator[Rows]:
        columns = self.before.facts.columns if self.before else ()
        now = pa.scalar(int(time.time() * 1e6), INSTANT)
        known, schema = written_schema(columns), None
        fields: Columns = ()
        merged: Columns = ()
        for epoch, source, digest in self.pending:
            offset = 0
            for batch in source.batches(known):
                count = len(batch)
                system = {
                    "_epoch": pa.repeat(epoch, count),
                    "_partition": pa.repeat(0, count),
                    "_offset": pa.array(np.arange(offset, offset + count)),
                    "_timestamp": pa.repeat(now, count),
                    "_deleted": pa.repeat(False, count),
                }
                try:
                    if schema is None or not batch.schema.equals(schema, check_metadata=True):
                        schema, fields = batch.schema, describe(batch.schema)
                    rows = self.exclusion.rows(Rows.convert(fields, batch.columns, system))
                except pa.ArrowInvalid as error:
                    raise ReservoirError(
                        f"{source.name} has a value that no table can hold: {error}."
                    ) from None
                if not offset:
                    if rows.fields != merged:  # the files of a folder are mostly alike
                        columns, merged = merge_all(columns, [rows]), rows.fields
                        known = written_schema(columns)
                    check_event_time(columns, self.wanted.event_time, self.name, [rows])
                offset += count
                yield from deleted.spared([rows], epoch)
            if source.digest() != digest:
                raise ReservoirError(
                    f"{source.name} changed while it was read. Load it again once it is whole."
                )

    def _stage(self, buffer: list[Rows]) -> Snapshot:
        def with_room(facts: Facts) -> Facts:
            excluded = proven_names(self.project, self.name, facts.excluded, buffer)
            return replace(facts, columns=merge_all(facts.columns, buffer), excluded=excluded)

        self.exclusion.prove(rows.fields for rows in buffer)
        head = self.table.amend(self.wanted, with_room)
        batches = [arrange(rows, head.facts.columns) for rows in buffer if len(rows)]
        buffer.clear()
        self.files += stage(head.folder, head.facts, batches)
        return head

    def _without_replaced(self, head: Snapshot) -> list[str]:
        """Stage the other rows of each file that holds replaced ones, and return those files."""
        removed = []
        for file in head.files.to_pylist() if self.replaced else []:
            low, high = file["min._epoch"], file["max._epoch"]
            if low is not None and not any(low <= epoch <= high for epoch in self.replaced):
                continue
            removed.append(file["path"])
            self.result.rows_replaced += file["num_records"]
            groups = head.row_groups(file["path"], file["num_records"])
            kept = filter(len, (rows.filter(~pc.field("_epoch").isin(self.replaced)) for rows in groups))
            if first := next(kept, None):
                rest = stage_parts(head.folder, head.facts, file["partition._period"], chain([first], kept))
                self.files.append(rest)
                self.result.rows_replaced -= json.loads(rest.stats)["numRecords"]
        return removed
