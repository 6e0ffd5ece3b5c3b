"""What every backfill shares: rows are staged for a topic's table, and land in one commit."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from deltalake.transaction import AddAction
from msgspec.structs import replace

from reservoir.backfill.converting import Converter
from reservoir.catalog import name_clash
from reservoir.erasure.excluding import proven_names
from reservoir.errors import ReservoirError, StackStopped
from reservoir.kafka.cluster import Topic
from reservoir.lake.deletions import DELETED, REVISION, REWOUND, next_revision
from reservoir.lake.event_time import check_event_time, event_times
from reservoir.lake.facts import Encoding, Facts
from reservoir.lake.files import stage
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit
from reservoir.lake.types import INSTANT
from reservoir.lineage import Node, record_all
from reservoir.loading import BUFFER
from reservoir.naming import table_of, table_settings, topic_of
from reservoir.persist.marks import complete_until, reopened_key
from reservoir.persist.starting import begun, follow_settings
from reservoir.project import Project
from reservoir.upkeep.following import announce
from reservoir.upkeep.rejects import REPLAYS
from reservoir.upkeep.removal import advanced

OnRows = Callable[[int], None]


@dataclass
class Backfilled:
    table: str
    topic: str
    inputs: int = 0
    already_loaded: int = 0
    rows: int = 0
    rows_from_kafka: int = 0  # of those
    positions: dict[int, int] = field(default_factory=dict)  # where the persister goes on, by partition
    revised: bool = False  # whether what was made from the table must be made again
    notes: list[str] = field(default_factory=list)


def find_topic(project: Project, table: str) -> tuple[str, Topic | None]:
    """The name of a table's topic, and the topic if Kafka is running and has it."""
    head = project.lake.table(table).snapshot()
    if head and not head.facts.topic:
        raise ReservoirError(
            f"Table {table} is written by {head.facts.writer}, and only a topic's table takes --backfill. "
            "Leave that option out, or name a topic's table."
        )
    name = head.facts.topic if head else table_settings(project.settings, table).topic
    try:
        cluster = project.cluster()
    except StackStopped:
        return name or table, None
    name = name or topic_of(project.settings, table, cluster.topic_names()) or table
    return name, cluster.describe(name)


class Filling:
    """One attempt. Its commit raises `Superseded` after a deletion, a rewind, a replay or another backfill."""

    def __init__(
        self, project: Project, table: str, topic_name: str, topic: Topic | None, on_rows: OnRows
    ) -> None:
        self._project, self._topic, self._on_rows = project, topic, on_rows
        self._settings = table_settings(project.settings, table)
        self._table = project.lake.table(table)
        self._wanted = Facts(f"topic {topic_name}", self._settings.event_time, self._settings.partition)
        self.before = self._opened(table, topic_name)
        self.result = Backfilled(table, topic_name)
        self.columns = self.before.facts.columns if self.before else ()
        self.converter = Converter(project, table, topic_name, self.columns)
        self.encoding: Encoding | None = None  # if records from Kafka have shown it
        self._buffer: list[tuple[Rows, int]] = []
        self._size = 0
        self._files: list[AddAction] = []
        self._timeless = 0

    def mark(self, key: str) -> int | None:
        return self.before.mark(key) if self.before else None

    def add(self, rows: Rows, epoch: int) -> None:
        if len(rows):
            self._buffer.append((rows, epoch))
            self.result.rows += len(rows)
            self._on_rows(self.result.rows)
            self._size += rows.nbytes
        if self._size > BUFFER:
            self.stage()

    def stage(self) -> Snapshot:
        """Write what is buffered. The table exists from now on."""
        head = self._table.amend(self._wanted, self._with_room)
        batches = [self._arranged(rows, epoch, head.facts) for rows, epoch in self._buffer]
        self._buffer, self._size, self.columns = [], 0, head.facts.columns
        self._files += stage(head.folder, head.facts, batches)
        return head

    def commit(
        self,
        head: Snapshot,
        expect: Mapping[str, int | None],
        marks: Mapping[str, int],
        sources: Sequence[Node],
    ) -> None:
        """`head` is from the last `stage`."""
        result = self.result
        fences = {key: self.mark(key) for key in (REVISION, DELETED, REWOUND, REPLAYS)}
        marks = advanced(fences, {**marks, **self._reopened(head)})
        if result.revised:
            announce(self._project, result.table)
            marks[REVISION] = next_revision(head)
        note = f"backfilled {result.rows:,} rows from {result.inputs:,} input(s)"
        table_id = (self.before or head).table_id
        self._table.commit(Commit(table_id, {**fences, **expect}, marks, self._files, note=note))
        record_all(self._project, sources, Node("table", result.table))
        if self._timeless:
            result.notes.append(
                f"{self._timeless:,} rows have no event time, and files hold no Kafka timestamp, so they lie in "
                "the first period of 1970."
            )

    def _opened(self, table: str, topic_name: str) -> Snapshot | None:
        project, head = self._project, self._table.open()
        if (other := table_of(project.settings, topic_name)) != table:
            raise ReservoirError(f"Topic {topic_name} is stored in table {other}. Use --table {other}.")
        if not head and (clash := name_clash(project, table, topic_name)):
            raise ReservoirError(f"Cannot load into table {table}, since {clash}. Choose another name.")
        if self._topic:
            head = begun(project, project.cluster(), self._topic, head)
        if head and head.facts.writer == self._wanted.writer:
            follow_settings(project, head)
        if head := self._table.open():
            head.facts.require(self._wanted, table)
        return head

    def _with_room(self, facts: Facts) -> Facts:
        table, batches = self.result.table, [rows for rows, _ in self._buffer]
        columns = merge_all(facts.columns, batches)
        check_event_time(columns, facts.event_time, table, [] if facts.columns else batches)
        return replace(
            facts.with_topic_id(self._topic.id) if self._topic else facts,
            columns=columns,
            encoding=facts.encoding or self.encoding,
            excluded=proven_names(self._project, table, facts.excluded, batches),
            mended=True,
        )

    def _arranged(self, rows: Rows, epoch: int, facts: Facts) -> pa.RecordBatch:
        """A file's row takes its event time as `_timestamp`: the time of loading would outrank newer rows."""
        batch = arrange(rows, facts.columns, epoch)
        if "_timestamp" in rows.system:
            return batch
        times = event_times(batch, facts.columns, facts.event_time)
        self._timeless += int((timeless := times == 0).sum())
        if self._timeless and self._settings.retain is not None:
            table = self.result.table
            remedy = (
                f"Give them a value of `{facts.event_time}`"
                if facts.event_time
                else "Use a table with an `event_time`"
            )
            raise ReservoirError(
                f"Rows for table {table} have no event time, and files hold no Kafka timestamp. They would lie in "
                f"1970, and expire at once. {remedy}, or remove `retain` from [tables.{table}]. Nothing was loaded."
            )
        stamps = pa.array(times, INSTANT, mask=timeless)
        return batch.set_column(batch.schema.get_field_index("_timestamp"), "_timestamp", stamps)

    def _reopened(self, head: Snapshot) -> dict[str, int]:
        if (until := complete_until(head, self._settings.lateness)) is None:
            return {}
        periods = {str(file.partition_values["_period"]) for file in self._files}
        late = (period for period in periods if np.datetime64(period) < np.datetime64(int(until), "s"))
        return dict.fromkeys(map(reopened_key, late), int(time.time() * 1000))
