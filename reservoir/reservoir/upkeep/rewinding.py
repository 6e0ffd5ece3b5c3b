"""`table rewind`: rows and positions go back in one commit, so that their source is read again."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa
from confluent_kafka import Message

from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.scan import scan
from reservoir.lake.deletions import (
    DELETED,
    RANGES,
    REVISION,
    REWOUND,
    Ranges,
    deleted_ranges,
    next_revision,
    record,
    write_ranges,
)
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Superseded
from reservoir.loading import EPOCHS, REPLACED
from reservoir.naming import REJECTS
from reservoir.persist.marks import floor_key, floors, position_key, seen_key
from reservoir.project import Project
from reservoir.query.relations import Relations
from reservoir.query.scans import file_rows, no_rows
from reservoir.query.sql import name
from reservoir.query.time_travel import past_snapshot
from reservoir.start import offsets_in
from reservoir.upkeep.cutting import Cutter
from reservoir.upkeep.delta_log import all_marks
from reservoir.upkeep.removal import (
    RACES,
    Marks,
    advanced,
    commit_cut,
    drop_rejects,
    fences,
    prepared,
    ranges_of,
    workspace,
)
from reservoir.upkeep.tables import Positions, positions
from reservoir.upkeep.trimming import is_compacted, trimming_lock

_END = 2**63 - 1


@dataclass(frozen=True)
class Move:
    partition: int
    position: int
    to: int


@dataclass
class Rewind:
    table: str
    rows: int = 0  # that go
    lost: int = 0  # of those: Kafka no longer holds them, so they cannot be read again
    moves: list[Move] = field(default_factory=list)  # in a topic's table
    inputs: int = 0  # in a loaded table: those that can be loaded again
    rewound: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def changes(self) -> bool:
        return bool(self.rows or self.moves or self.inputs)


def rewind(project: Project, table: str, to: str, *, accept: bool, accept_loss: bool = False) -> Rewind:
    """Go back to a version, the version of a time, or offsets like `0:120,1:80`. Without `accept`, change nothing.

    Rows that were deleted or replaced do not come back. What was made from the table is not touched: see
    `following.py`.
    """
    for _ in range(RACES):
        with trimming_lock(project, table), workspace(project, table) as database, suppress(Superseded):
            head = project.lake.existing(table)
            rewinding = _Rewinding(project, database, head)
            if head.facts.topic:
                rewinding.plan_topic(head.facts.topic, to)
            elif head.facts.writer == "load":
                rewinding.plan_load(_past(project, table, to))
            else:
                raise ReservoirError(
                    f"Table {table} is written by {head.facts.writer}, so it has no positions to move. "
                    "Rewind the table that it is made from, and it follows."
                )
            return rewinding.apply(accept_loss) if accept else rewinding.result
    raise Unavailable(f"Others keep changing table {table}. Nothing was changed: try again.")


class _Rewinding:
    def __init__(self, project: Project, database: duckdb.DuckDBPyConnection, head: Snapshot) -> None:
        self._project, self._database, self._head = project, database, head
        self.result = Rewind(head.name)
        self._from: Positions = {}  # the first offset that goes
        self._expect, self._marks = fences(head), dict[str, int]()
        self._back: dict[str, int] = {}  # the positions, by their marks
        self._lost = ""  # SQL for the rows that cannot be read again

    def plan_load(self, then: Snapshot) -> None:
        now, before = all_marks(self._head), all_marks(then)
        first, end = before.get(EPOCHS, 0), now.get(EPOCHS, 0)
        epochs = [epoch for epoch in range(first, end) if not now.get(REPLACED.format(epoch))]
        self._from = {(epoch, 0): 0 for epoch in epochs}
        self._expect[EPOCHS] = now.get(EPOCHS)
        self._marks = {REPLACED.format(epoch): 1 for epoch in epochs}
        self.result.rows, self.result.inputs = self._count(self._going()), len(epochs)
        if any(now.get(key) != before.get(key) for key in map(REPLACED.format, range(first))):
            self.result.notes.append(
                "Rows that were replaced since then do not come back. Load their files again."
            )

    def plan_topic(self, topic_name: str, to: str) -> None:
        head, cluster = self._head, self._project.cluster()
        topic = cluster.describe(topic_name)
        live = head.facts.topic_ids.index(topic.id) if topic and topic.id in head.facts.topic_ids else None
        now, offsets = positions(head), offsets_in(to)
        then = None if offsets else _past(self._project, head.name, to)
        if then:
            before = positions(then)
            before = before if before.keys() >= now.keys() else self._beginnings() | before
            self._from = {place: min(before.get(place, end), end) for place, end in now.items()}
        else:
            self._from = _within(head, now, offsets)
        self._lost = going = self._going()
        if topic and live is not None:
            oldest = cluster.offsets(topic, "oldest")
            held = {
                number: range(min(max(start, oldest[number]), now[live, number]), now[live, number])
                for (epoch, number), start in self._from.items()
                if epoch == live
            }
            self._move(topic, held, then)
            self._lost = f"FROM ({going}) WHERE _epoch <> {live} OR NOT {self._is_held(cluster, topic, held)}"
        self.result.rows, self.result.lost = self._count(going), self._count(self._lost)

    def apply(self, accept_loss: bool) -> Rewind:
        result, head, database = self.result, self._head, self._database
        if result.lost and not accept_loss:
            raise ReservoirError(
                f"Kafka no longer holds {result.lost:,} of the {result.rows:,} rows that would leave table "
                f"{head.name}, so they could not be read again. Nothing was changed. Rewind less far, or add "
                "--accept-loss to delete them for good."
            )
        if result.changes:
            table = prepared(self._project, head)
            marks = {**self._marks, REVISION: next_revision(head)}
            marks[REWOUND] = write_ranges(head.folder, self._uncovered())
            if result.lost:
                drop_rejects(self._project, database, head, ranges := ranges_of(database, self._lost))
                marks[DELETED] = record(head, database.sql(ranges).to_arrow_reader())
            going = Ranges(_onwards(self._from))

            def marks_for(now: Snapshot) -> Marks:
                """The persister may have gone on. What it has stored meanwhile goes too."""
                return {key: now.mark(key) for key in self._back}, advanced(self._expect, marks | self._back)

            cutter = Cutter(lambda file: going)
            result.rows = commit_cut(table, head, cutter, self._expect, self._note(), marks_for)
        result.rewound = True
        return result

    def _move(self, topic: Topic, held: Mapping[int, range], then: Snapshot | None) -> None:
        for number, again in held.items():
            self._back[position_key(topic.id, number)] = again.start
            if again:
                self.result.moves.append(Move(number, again.stop, again.start))
            if again.start < floors(self._head, topic.id).get(number, 0):
                self._marks[floor_key(topic.id, number)] = again.start
            key = seen_key(topic.id, number)
            self._marks[key] = min((then and then.mark(key)) or 0, self._head.mark(key) or 0)

    def _beginnings(self) -> Positions:
        """Where the table began each partition, which need not be where the topic does."""
        relations = Relations(self._project, self._database, committed=True, prune=False)
        tables = (name(self._head.name + end) for end in ("", REJECTS))
        rows = " UNION ALL ".join(f"SELECT _epoch, _partition, _offset FROM {table}" for table in tables)
        sql = f"SELECT _epoch, _partition, min(_offset) FROM ({rows}) GROUP BY ALL"
        found = relations.binding(lambda: self._database.sql(sql)).fetchall()
        return {(epoch, partition): offset for epoch, partition, offset in found}

    def _going(self) -> str:
        """SQL for the positions of the rows that go."""
        head, database = self._head, self._database
        rows = file_rows(self._project, database, head, head.files) if len(head.files) else no_rows(())
        database.register("onwards", _onwards(self._from))
        return (
            f"SELECT _epoch, _partition, _offset FROM ({rows}) JOIN onwards USING (_epoch, _partition) "
            "WHERE _offset >= start"
        )

    def _is_held(self, cluster: Cluster, topic: Topic, held: Mapping[int, range]) -> str:
        """The condition that Kafka has a row's record. Compaction takes records from anywhere in the log."""
        if not is_compacted(cluster.topic_config(topic.name)):
            firsts = [held.get(number, range(0)).start for number in range(topic.partitions)]
            return f"(_offset >= {firsts}[_partition + 1])"
        self._database.execute("CREATE TABLE held (part BIGINT, place BIGINT)")
        for messages in scan(cluster, topic.name, held):
            found = [np.fromiter(map(get, messages), np.int64) for get in (Message.partition, Message.offset)]
            self._database.from_arrow(pa.table(found, names=["part", "place"])).insert_into("held")
        return "EXISTS (FROM held WHERE part = _partition AND place = _offset)"

    def _uncovered(self) -> Iterator[pa.RecordBatch]:
        """The deleted ranges that reach beyond the new positions, also from an earlier rewind."""
        reached = positions(self._head) | self._from if self._head.facts.topic else {}
        ahead = Ranges(_onwards(reached))
        for ranges in deleted_ranges(self._head):
            lasts = ranges.append_column("_offset", pa.array(np.asarray(ranges["stop"]) - 1))
            yield ranges.filter(ahead.hold(lasts))

    def _count(self, sql: str) -> int:
        [(count,)] = self._database.sql(f"SELECT count(*) FROM ({sql})").fetchall()
        return int(count)

    def _note(self) -> str:
        result = self.result
        where = ", ".join(f"{move.partition}:{move.to}" for move in result.moves[:8])
        where = f" to offsets {where}{' and more' * (len(result.moves) > 8)}" if where else ""
        loss = f", {result.lost:,} of them for good" if result.lost else ""
        return f"rewound{where}, removing {{rows:,}} rows{loss}"


def _onwards(starts: Positions) -> pa.Table:
    rows = [dict(zip(RANGES.names, (*place, start, _END), strict=True)) for place, start in starts.items()]
    return pa.Table.from_pylist(rows, RANGES)


def _within(head: Snapshot, now: Positions, offsets: Mapping[int, int]) -> Positions:
    epoch = len(head.facts.topic_ids) - 1
    for number, offset in offsets.items():
        if (position := now.get((epoch, number))) is None or offset > position:
            stored = "nothing" if position is None else f"only the offsets below {position}"
            raise ReservoirError(
                f"Table {head.name} has stored {stored} of {head.facts.topic}[{number}], so it cannot go back "
                f"to offset {offset}. `reservoir table show {head.name}` lists its positions."
            )
    return {(epoch, number): offset for number, offset in offsets.items()}


def _past(project: Project, table: str, to: str) -> Snapshot:
    if re.fullmatch(r"\d{1,18}", to, re.ASCII):
        return past_snapshot(project, table, to)
    try:
        moment = datetime.fromisoformat(to)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ReservoirError(
            f"Cannot rewind to `{to}`. Give a version such as 41, a time such as 2024-01-31T06:00, or for a "
            "topic's table each partition once with an offset, such as 0:120,1:80."
        ) from None
    return past_snapshot(project, table, moment.isoformat())
