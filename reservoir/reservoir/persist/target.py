"""A topic's table, and how a span of decoded records is committed to it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from reservoir.catalog import name_clash
from reservoir.erasure.excluding import proven_names
from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.lake.deletions import REWOUND, mending_mark, uncovered
from reservoir.lake.event_time import check_event_time, event_times
from reservoir.lake.facts import Encoding, Facts
from reservoir.lake.files import stage
from reservoir.lake.periods import period_name, period_numbers
from reservoir.lake.rejects import REJECT_FACTS
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Commit, Superseded, Table
from reservoir.naming import REJECTS, table_of, table_settings
from reservoir.persist.decoding import Decoded
from reservoir.persist.marks import complete_until, partition_count, partitions_key, reopened_key
from reservoir.persist.starting import begun, follow_settings
from reservoir.project import Project
from reservoir.upkeep.delta_log import has_commit

_MOST_UNSEEN = 20  # commits of our own, after which we open the table again before staging


@dataclass(frozen=True)
class Span:
    """Records, and the marks that they move."""

    decoded: Decoded
    encoding: Encoding | None
    expect: Mapping[str, int | None]
    marks: Mapping[str, int]
    note: str


class Target:
    def __init__(self, project: Project, topic: Topic) -> None:
        """Refuses a table that is not this topic's to write."""
        self.topic = topic
        self.name = table_of(project.settings, topic.name)
        self.settings = table_settings(project.settings, self.name)
        self._project = project
        self._table = project.lake.table(self.name)
        self._wanted = Facts(f"topic {topic.name}", self.settings.event_time, self.settings.partition)
        self.head = self._table.open()
        self._unseen, self._written = 0, dict[str, int]()  # our commits since `head`, and their marks
        self._rewound, self._looked = mending_mark(self.head, REWOUND), self.head.version if self.head else 0
        if self.head:
            self.head.facts.require(self._wanted, self.name)
        elif clash := name_clash(project, self.name, topic.name):
            raise ReservoirError(
                f"Topic {topic.name} cannot be stored as table {self.name}, since {clash}. "
                f'Give it its own table: add [tables.NAME] with `topic = "{topic.name}"`.'
            )

    def exists(self) -> bool:
        """Whether the table exists by now. Another worker may have created it."""
        self.head = self.head or self._table.open()
        return self.head is not None

    def require_no_rewind(self) -> None:
        """Raises `Superseded` if the table was rewound since we opened it. It is cheap while nobody commits."""
        if self.head and has_commit(self._table.folder, self._looked + 1) and (head := self._table.open()):
            if mending_mark(head, REWOUND) != self._rewound:
                raise Superseded(f"Table {self.name} was rewound.")
            self._looked = head.version

    def store(self, span: Span) -> int:
        """Commit the schema, then the rejects, then rows and marks together. Returns the number of files."""
        head = self._head_with_room(span)
        epoch = head.facts.topic_ids.index(self.topic.id)
        deleted = uncovered(head)
        if rejects := deleted.spared(span.decoded.rejects, epoch):
            self._store_rejects(rejects, head.facts.topic_ids)
        batches = [
            arrange(rows, head.facts.columns, epoch) for rows in deleted.spared(span.decoded.rows, epoch)
        ]
        span.decoded.rows.clear()
        marks = {**span.marks, **self._reopened(head, batches)}
        counted = partitions_key(self.topic.id)
        if (self._written.get(counted) or partition_count(head, self.topic.id)) < self.topic.partitions:
            marks[counted] = self.topic.partitions
        files = stage(head.folder, head.facts, batches)
        watch = {REWOUND: self._rewound}  # a rewind may have put the positions back to just where we began
        self._table.commit(Commit(head.table_id, span.expect, marks, files, note=span.note, watch=watch))
        self._unseen += 1
        self._written |= marks
        # If a rival came between, the table is past this version, and so will be looked at.
        self._looked = head.version + self._unseen
        return len(files)

    def _head_with_room(self, span: Span) -> Snapshot:
        """The one that we hold, if only we have committed since. A commit checks the newest in any case."""
        if (known := self.head) and 0 < self._unseen < _MOST_UNSEEN:
            folder, newest = self._table.folder, known.version + self._unseen
            is_ours = has_commit(folder, newest) and not has_commit(folder, newest + 1)
            if is_ours and self._with_room(known.facts, span) == known.facts:
                return known
        head = self._table.amend(self._wanted, lambda facts: self._with_room(facts, span))
        if known and known.table_id != head.table_id:
            raise Superseded(f"Table {self.name} was deleted while we wrote to it.")
        self.head, self._unseen, self._written = head, 0, {}
        return head

    def _with_room(self, facts: Facts, span: Span) -> Facts:
        columns = merge_all(facts.columns, span.decoded.rows)
        facts = replace(
            facts, excluded=proven_names(self._project, self.name, facts.excluded, span.decoded.rows)
        )
        check_event_time(columns, facts.event_time, self.name, [] if facts.columns else span.decoded.rows)
        return replace(
            facts.with_topic_id(self.topic.id), columns=columns, encoding=facts.encoding or span.encoding
        )

    def _store_rejects(self, rejects: list[Rows], topic_ids: tuple[str, ...]) -> None:
        store_rejects(self._project.lake.table(self.name + REJECTS), rejects, self.topic.id, topic_ids)

    def _reopened(self, head: Snapshot, batches: list[pa.RecordBatch]) -> dict[str, int]:
        if not batches or (until := complete_until(head, self.settings.lateness, self._written)) is None:
            return {}
        facts = head.facts
        times = np.concatenate([event_times(batch, facts.columns, facts.event_time) for batch in batches])
        late = np.unique(period_numbers(times[times < until * 1e6], facts.period)).tolist()
        return {reopened_key(period_name(number, facts.period)): int(time.time() * 1000) for number in late}


def started_target(project: Project, cluster: Cluster, topic: Topic) -> Target:
    """A target whose table, if it has a `start`, exists and has its positions."""
    head = project.lake.table(table_of(project.settings, topic.name)).open()
    if (head := begun(project, cluster, topic, head)) and head.facts.topic == topic.name:
        follow_settings(project, head)
    return Target(project, topic)


def store_rejects(table: Table, rejects: list[Rows], topic_id: str, topic_ids: tuple[str, ...]) -> None:
    """`topic_ids` are those of the table whose rejects these are."""
    head = table.amend(REJECT_FACTS, lambda facts: reduce(Facts.with_topic_id, topic_ids, facts))
    epoch = head.facts.topic_ids.index(topic_id)
    files = stage(head.folder, head.facts, [arrange(rows, head.facts.columns, epoch) for rows in rejects])
    table.commit(Commit(head.table_id, {}, {}, files))
