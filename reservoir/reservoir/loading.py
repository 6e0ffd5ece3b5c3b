"""`load`: inputs go straight into a lake table, by the same commit protocol as topics."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction
from msgspec.structs import replace

from reservoir.catalog import name_clash
from reservoir.errors import ReservoirError
from reservoir.lake.facts import Facts
from reservoir.lake.files import stage
from reservoir.lake.periods import check_event_time
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded
from reservoir.lake.types import INSTANT, describe, written_schema
from reservoir.lineage import Node, record
from reservoir.naming import table_settings
from reservoir.plugins import plugins
from reservoir.project import Project
from reservoir.settings import Period
from reservoir.sources import Input

OnChange = Literal["refuse", "append", "replace"]
BUFFER = 128 * 2**20
# The marks of a loaded table. Each input gets the next epoch; those from one path form a chain.
EPOCHS = "reservoir/load/epochs"
CONTENT, PATH, EARLIER, REPLACED = (
    f"reservoir/load/{kind}/{{}}" for kind in ("content", "path", "earlier", "replaced")
)


@dataclass
class Loaded:
    table: str
    inputs: int = 0
    already_loaded: int = 0
    rows: int = 0
    rows_replaced: int = 0


def find_inputs(source: str, options: Mapping[str, str]) -> Sequence[Input]:
    for loader in plugins("loaders").values():
        inputs: Sequence[Input] | None = loader.load()(source, options)
        if inputs is not None:
            return inputs
    raise ReservoirError("`load` takes a file or a folder. Download or export this source first.")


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
    files: list[AddAction] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.table = self.project.lake.table(self.name)
        self.result = Loaded(self.name)

    def mark(self, key: str) -> int | None:
        return self.marks.get(key, self.before.mark(key) if self.before and key not in self.marks else None)

    def plan(self, source: Input, digest: str, on_change: OnChange) -> None:
        known, earlier = self.mark(CONTENT.format(digest)), self.mark(PATH.format(source.name))
        if known is not None and not self.mark(REPLACED.format(known)):
            self.result.already_loaded += 1
            return
        if earlier is not None and on_change == "refuse":
            raise ReservoirError(
                f"{source.name} has changed since it was loaded into {self.name}. Add --replace to swap its "
                "earlier rows for these, or --append to keep both. Nothing was written."
            )
        epoch = self.mark(EPOCHS) or 0
        self.marks |= {EPOCHS: epoch + 1, CONTENT.format(digest): epoch, PATH.format(source.name): epoch}
        if earlier is not None and on_change == "append":
            self.marks[EARLIER.format(epoch)] = earlier
        while earlier is not None and on_change == "replace":
            self.marks[REPLACED.format(earlier)] = 1
            self.replaced.append(earlier)
            earlier = self.mark(EARLIER.format(earlier))
        self.pending.append((epoch, source, digest))

    def run(self, on_rows: Callable[[int], None]) -> Loaded:
        if not self.pending:
            return self.result
        buffer: list[Rows] = []
        size = 0
        for rows in self._read():
            buffer.append(rows)
            self.result.rows += len(rows)
            on_rows(self.result.rows)
            if (size := size + rows.nbytes) > BUFFER:
                self._stage(buffer)
                size = 0
        head = self._stage(buffer)
        removed = self._without_replaced(head)
        expect = {EPOCHS: self.before.mark(EPOCHS) if self.before else None}
        note = (
            f"loaded {self.result.rows:,} rows from {', '.join(one.name for _, one, _ in self.pending[:3])}"
        )
        note += f" and {len(self.pending) - 3} more" if len(self.pending) > 3 else ""
        table_id = (self.before or head).table_id
        self.table.commit(Commit(table_id, expect, self.marks, self.files, removed, note))
        for _, source, _ in self.pending:
            record(self.project, Node("file", source.name), Node("table", self.name))
        self.result.inputs = len(self.pending)
        return self.result

    def _read(self) -> Iterator[Rows]:
        columns = self.before.facts.columns if self.before else ()
        now = pa.scalar(int(time.time() * 1e6), INSTANT)
        for epoch, source, digest in self.pending:
            offset = 0
            for batch in source.batches(written_schema(columns)):
                count = len(batch)
                system = {
                    "_epoch": pa.repeat(epoch, count),
                    "_partition": pa.repeat(0, count),
                    "_offset": pa.array(np.arange(offset, offset + count)),
                    "_timestamp": pa.repeat(now, count),
                    "_deleted": pa.repeat(False, count),
                }
                try:
                    rows = Rows.convert(describe(batch.schema), batch.columns, system)
                except pa.ArrowInvalid as error:
                    raise ReservoirError(
                        f"{source.name} has a value that no table can hold: {error}."
                    ) from None
                columns = columns if offset else merge_all(columns, [rows])
                check_event_time(columns, self.wanted.event_time, self.name)
                offset += count
                yield rows
            if source.digest() != digest:
                raise ReservoirError(
                    f"{source.name} changed while it was read. Load it again once it is whole."
                )

    def _stage(self, buffer: list[Rows]) -> Snapshot:
        head = self.table.amend(
            self.wanted, lambda facts: replace(facts, columns=merge_all(facts.columns, buffer))
        )
        batches = [arrange(rows, head.facts.columns) for rows in buffer if len(rows)]
        buffer.clear()
        self.files += stage(head.folder, head.facts, batches)
        return head

    def _without_replaced(self, head: Snapshot) -> list[str]:
        """Stage the other rows of each file that holds replaced ones, and return those files."""
        removed = []
        for file in (
            head.files.select(["path", "min._epoch", "max._epoch"]).to_pylist() if self.replaced else []
        ):
            low, high = file["min._epoch"], file["max._epoch"]
            if low is not None and not any(low <= epoch <= high for epoch in self.replaced):
                continue
            rows = head.read(file["path"])
            kept = rows.filter(pc.invert(pc.is_in(rows["_epoch"], pa.array(self.replaced))))
            self.files += stage(head.folder, head.facts, kept.to_batches())
            self.result.rows_replaced += len(rows) - len(kept)
            removed.append(file["path"])
        return removed
