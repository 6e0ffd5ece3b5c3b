"""`table verify`: reconciles one snapshot with its files and its topic. It writes nothing to either."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Message

from reservoir.errors import ReservoirError, StackStopped, Unavailable
from reservoir.kafka.scan import Scanner
from reservoir.lake.deletions import deleted_positions
from reservoir.lake.facts import Gap
from reservoir.lake.periods import Numbers
from reservoir.lake.rejects import table_epochs
from reservoir.lake.snapshot import Snapshot
from reservoir.loading import EPOCHS, REPLACED
from reservoir.naming import REJECTS
from reservoir.persist.marks import HISTORY, HISTORY_ROWS, floors
from reservoir.project import Project
from reservoir.upkeep.file_checks import checked_positions
from reservoir.upkeep.sorting import DELETED, REJECT, ROW, Flags, Window, windows
from reservoir.upkeep.tables import Positions, accepted_gaps, positions
from reservoir.upkeep.trimming import is_compacted
from reservoir.upkeep.verdict import Unchecked, Verdict

OnProgress = Callable[[str, int], None]  # a stage, and how many more rows or records it has done


def verify(project: Project, name: str, on_progress: OnProgress = lambda stage, count: None) -> Verdict:
    """With the local stack stopped, the files are checked, and every offset is reported as unchecked."""
    if name.endswith(REJECTS):
        raise ReservoirError(f"Rejects are verified with their table. Name {name.removesuffix(REJECTS)}.")
    head = project.lake.existing(name)
    # Opened second, so it has every reject from below the first snapshot's positions.
    rejects = project.lake.table(name + REJECTS).open() if head.facts.topic else None
    verdict = Verdict(name, head.version)
    rows, rejected = (_read(each, verdict, on_progress) for each in (head, rejects))
    if head.facts.is_view:  # its rows bear the positions of their sources, so only its files can be judged
        verdict.rows = sum(map(len, rows))
        return verdict
    rejected = _renumbered(rejected, table_epochs(rejects.facts, head.facts) if rejects else {})
    ordered = windows(project, rows, rejected, deleted_positions(head))
    if head.facts.topic:
        with ExitStack() as held:
            _TopicProof(project, head, head.facts.topic, verdict, on_progress, held).run(
                _tallied(ordered, verdict)
            )
    elif head.facts.job:  # a run may remove any row, so a position can only be doubled
        deque(_tallied(ordered, verdict), 0)
    else:
        _prove_loaded(head, _tallied(ordered, verdict), verdict)
    return verdict


def _read(head: Snapshot | None, verdict: Verdict, on_progress: OnProgress) -> Iterator[pa.Table]:
    if head and len(head.files):
        verdict.files += len(head.files)
        for rows in checked_positions(head, lambda fault: verdict.blame("file", f"{head.name}/{fault}")):
            on_progress("Reading files", len(rows))
            yield rows


def _renumbered(rejects: Iterable[pa.Table], epochs: dict[int, int]) -> Iterator[pa.Table]:
    for rows in rejects:
        for stored, epoch in epochs.items():
            if len(kept := rows.filter(pc.field("_epoch") == stored)):
                yield kept.set_column(0, "_epoch", pa.repeat(epoch, len(kept)))


def _tallied(ordered: Iterable[Window], verdict: Verdict) -> Iterator[Window]:
    """Count rows and find doubled ones. A reject may repeat, or have a row: crashes and replays leave those."""
    for window in ordered:
        rows, deleted = (window.offsets[window.kinds == kind] for kind in (ROW, DELETED))
        verdict.rows += len(rows)
        if len(deleted):
            verdict.blame_offsets("revived", window.epoch, window.partition, np.intersect1d(rows, deleted))
        verdict.blame_offsets("doubled", window.epoch, window.partition, rows[1:][rows[1:] == rows[:-1]])
        yield window


def _prove_loaded(head: Snapshot, ordered: Iterable[Window], verdict: Verdict) -> None:
    """An epoch's offsets are the row numbers of one input."""
    last: Positions = {}
    for window in ordered:
        place = epoch, partition = window.epoch, window.partition
        if partition or not 0 <= epoch < (head.mark(EPOCHS) or 0) or head.mark(REPLACED.format(epoch)):
            verdict.blame_offsets("beyond", *place, window.offsets[window.kinds == ROW])
            continue
        verdict.deleted += int((window.kinds == DELETED).sum())
        offsets = np.append(last.get(place, -1), window.offsets)
        holes = np.flatnonzero(np.diff(offsets) > 1)
        verdict.blame_ranges("missing", *place, offsets[holes] + 1, offsets[holes + 1])
        last[place] = int(offsets[-1])


class _TopicProof:
    def __init__(
        self,
        project: Project,
        head: Snapshot,
        topic: str,
        verdict: Verdict,
        on_progress: OnProgress,
        held: ExitStack,
    ) -> None:
        self._verdict = verdict
        self._count = partial(on_progress, "Reading Kafka")
        self._positions = positions(head)
        self._compared: Positions = {}  # up to where
        self._oldest: dict[int, int] = {}
        self._epoch: int | None = None  # the one that Kafka holds
        self._absence = "the topic was deleted or re-created"
        self._history = head.mark(HISTORY_ROWS) or 0
        self._floors = floors(head, head.facts.topic_ids[0]) if head.facts.topic_ids else {}
        verdict.gaps = accepted_gaps(head, self._positions)
        verdict.left_out = [Gap(0, number, 0, floor) for number, floor in self._floors.items()]
        try:
            self._cluster = project.cluster()
        except StackStopped:
            self._absence = "the project's Kafka is not running"
            return
        self._scanner = held.enter_context(closing(Scanner(self._cluster)))
        found = self._cluster.describe(topic)
        if found and found.id in head.facts.topic_ids:
            self._topic, self._epoch = found, head.facts.topic_ids.index(found.id)
            self._oldest, self._ends = (self._cluster.offsets(found, end) for end in ("oldest", "stable"))
            self._compacted = is_compacted(self._cluster.topic_config(topic))

    def run(self, ordered: Iterable[Window]) -> None:
        self._positions[HISTORY, 0] = self._history
        for window in ordered:
            self._judge(window)
        self._count_history(np.array([self._positions.pop((HISTORY, 0))]))
        nothing = np.empty(0, np.int64)
        for (epoch, partition), position in self._positions.items():
            if epoch == self._epoch:
                self._compare(epoch, partition, position, nothing, nothing.astype(bool))
                self._note_unchecked(epoch, partition, min(self._oldest[partition], position))
            else:
                self._note_unchecked(epoch, partition, position)
        if self._epoch is not None and self._cluster.describe(self._topic.name) != self._topic:
            raise Unavailable(f"Topic {self._topic.name} was deleted or changed meanwhile. Run this again.")

    def _judge(self, window: Window) -> None:
        place = window.epoch, window.partition
        below = window.offsets < self._positions.get(place, 0)
        self._verdict.blame_offsets("beyond", *place, window.offsets[~below & (window.kinds == ROW)])
        self._verdict.deleted += len(np.unique(window.offsets[window.kinds == DELETED]))
        if not below.any():
            return
        offsets, kinds = window.offsets[below], window.kinds[below]
        first = np.append(True, offsets[1:] != offsets[:-1])  # a row sorts before a reject of its offset
        self._verdict.rejects += int((first & (kinds == REJECT)).sum())
        if window.epoch == self._epoch:
            self._compare(*place, int(offsets[-1]) + 1, offsets[first], kinds[first] != ROW)
        elif window.epoch == HISTORY:
            self._count_history(offsets)

    def _count_history(self, offsets: Numbers) -> None:
        """Backfilled rows without a position are numbered from 0, with no hole."""
        offsets = np.append(self._compared.get((HISTORY, 0), 0) - 1, offsets)
        holes = np.flatnonzero(np.diff(offsets) > 1)
        self._verdict.blame_ranges("missing", HISTORY, 0, offsets[holes] + 1, offsets[holes + 1])
        self._compared[HISTORY, 0] = int(offsets[-1]) + 1

    def _compare(self, epoch: int, partition: int, stop: int, held: Numbers, rowless: Flags) -> None:
        """Read Kafka on up to `stop`. `held` is all that the table has in that stretch."""
        first = 0 if epoch else self._floors.get(partition, 0)
        start = max(self._compared.get((epoch, partition), 0), self._oldest[partition], first)
        self._compared[epoch, partition] = stop
        matched = np.zeros(len(held), bool)
        for offsets in self._records(partition, start, min(stop, self._ends[partition])):
            at = np.searchsorted(held, offsets)
            found = at < len(held)
            found[found] = held[at[found]] == offsets[found]
            matched[at[found]] = True
            self._verdict.blame_offsets("missing", epoch, partition, offsets[~found])
        # Compaction takes records from anywhere in the log, but never shortens it.
        floor = self._ends[partition] if self._compacted else self._oldest[partition]
        self._verdict.blame_offsets("unknown", epoch, partition, held[~matched & ~rowless & (held >= floor)])

    def _records(self, partition: int, start: int, stop: int) -> Iterator[Numbers]:
        """The offsets of committed records. Those that retention deletes meanwhile become unchecked."""
        while start < stop:
            try:
                for messages in self._scanner.scan(self._topic.name, {partition: range(start, stop)}):
                    offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
                    start = int(offsets[-1]) + 1
                    self._verdict.records_compared += len(offsets)
                    self._count(len(offsets))
                    yield offsets
                return
            except Unavailable:
                self._scanner.close()
                oldest = self._cluster.offsets(self._topic, "oldest", [partition])[partition]
                if oldest <= start:
                    raise
                start = self._oldest[partition] = oldest

    def _note_unchecked(self, epoch: int, partition: int, stop: int) -> None:
        reason = "Kafka no longer holds them" if epoch == self._epoch else self._absence
        told = (*self._verdict.gaps, *self._verdict.left_out)
        gaps = [gap for gap in told if (gap.epoch, gap.partition) == (epoch, partition)]
        start = 0
        for until, resume in [*sorted((gap.start, gap.stop) for gap in gaps), (stop, stop)]:
            if start < until:
                self._verdict.unchecked.append(Unchecked(epoch, partition, start, until, reason))
            start = max(start, resume)
