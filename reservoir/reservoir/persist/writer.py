"""Buffers some partitions of one topic, and commits them in the background."""

import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor, Future

from confluent_kafka import Message

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster
from reservoir.kafka.fetching import moved_past
from reservoir.kafka.records import to_arrow
from reservoir.lake.table import Superseded
from reservoir.persist.decoding import Decoded, TopicDecoder
from reservoir.persist.marks import position_key, seen_key, stored_positions
from reservoir.persist.resuming import starts
from reservoir.persist.target import Span, started_target
from reservoir.project import Project

SMALLEST_EARLY_COMMIT = 24 * 2**20
BYTES_PER_FILE = 2**20
LOOK_INTERVAL = 5.0


class TopicWriter:
    """After any of its methods raises, `finish` it and make a new one, which starts from the table."""

    def __init__(
        self, project: Project, cluster: Cluster, name: str, partitions: Collection[int], threads: Executor
    ) -> None:
        if (topic := cluster.describe(name)) is None:
            raise ReservoirError(
                f"Topic {name} no longer exists. Its table waits for it to be created again."
            )
        self._cluster = cluster
        self._threads = threads
        self._interval = project.settings.persist.commit_interval
        self.target = started_target(project, cluster, topic)
        head = self.target.head
        self._decoder = TopicDecoder(project, name, self.target.name, head.facts.encoding if head else None)
        self.partitions = set(partitions)
        held = [number for number in partitions if number < topic.partitions]
        # Three positions for each partition: committed <= handed to the commit thread <= read.
        self.committed = self._handed = stored_positions(head, topic.id, held)
        self.read = starts(cluster, topic, self.target.name, self.committed)
        self._backlog = cluster.offsets(topic, "stable", held)
        self._buffer = Decoded()
        self._records = 0
        self._commit: Future[int] | None = None
        self._ends: deque[tuple[float, dict[int, int]]] = deque()
        self._looked = self._flushed = self._first_buffered = float("-inf")
        self._ripe = SMALLEST_EARLY_COMMIT
        self._behind = set(self.read)  # the partitions whose end we have not reached since the last flush
        self.buffered = self.committing = 0  # bytes

    def add(self, messages: Sequence[Message], ends: Mapping[int, int]) -> int:
        """Take records, and the offsets at which partitions were found to end. Returns the records' bytes."""
        # A consumer does not notice that its topic was re-created. Asking after every read
        # proves that all which is buffered came from the topic that we know.
        self._check_topic()
        size = 0
        read = self.read
        if messages:
            records = to_arrow(messages)
            size = records.nbytes
            read = moved_past(self.target.topic.name, read, records)
            decoded = self._decoder.decode(records)
            if not self._records:
                self._first_buffered = time.monotonic()
            self._buffer.extend(decoded)
            self._records += len(messages)
            self.buffered += decoded.nbytes
        self.read = {number: max(offset, ends.get(number, 0)) for number, offset in read.items()}
        self._behind -= ends.keys()
        return size

    @property
    def idle(self) -> bool:
        """Nothing is buffered or committing, and all that the topic held at the start has been read."""
        unread = any(self.read[number] < end for number, end in self._backlog.items())
        return not (unread or self._records or self._commit)

    def tend(self) -> None:
        """Collect a finished commit, and start the next if it is due."""
        now = time.monotonic()
        if now - self._looked >= min(LOOK_INTERVAL, self._interval):
            self._look()
        if self._commit and not self._commit.done():
            return
        self.settle()
        if self._records:
            # A backlog is committed as it is read, which keeps memory low and the cores busy.
            due = (
                bool(self._behind) and self.buffered >= self._ripe
            ) or now - self._first_buffered >= self._interval
        else:  # an idle table commits too, now and then, so that its intervals become complete
            pause = max(self._interval, min(300, self.target.settings.lateness / 12))
            due = now - self._flushed >= pause and self.idle
        if due:
            self.flush()

    def flush(self) -> None:
        """Start to commit what is buffered, once the commit before it has landed."""
        self.settle()
        self._flushed = time.monotonic()
        if not self._records and not self.target.exists():
            return
        topic_id = self.target.topic.id
        expect = {position_key(topic_id, number): offset for number, offset in self._handed.items()}
        marks = {position_key(topic_id, number): offset for number, offset in self.read.items()}
        span = Span(self._buffer, self._decoder.encoding, expect, marks | self._seen(), self._note())
        self._commit = self._threads.submit(self.target.store, span)
        self._handed, self._behind = dict(self.read), set(self.read)
        self._buffer, self._records = Decoded(), 0
        self.buffered, self.committing = 0, self.buffered

    def settle(self) -> None:
        """Wait for the commit under way. If it failed, this raises from now on."""
        if self._commit:
            files = self._commit.result()
            # Rows scattered over many periods are worth gathering for longer.
            self._ripe = max(SMALLEST_EARLY_COMMIT, files * BYTES_PER_FILE)
            self.committed, self._commit, self.committing = self._handed, None, 0

    def finish(self, always: bool = False) -> None:
        """Commit whatever is buffered; with `always`, at least how complete the table is."""
        if self._records or always:
            self.flush()
        self.settle()

    def _look(self) -> None:
        self._looked, now = time.monotonic(), time.time()
        ends = self._cluster.offsets(self.target.topic, "newest", self.read)
        self._check_topic()
        if not (self._commit or (self._records and self._interval <= LOOK_INTERVAL)):  # or a commit finds out
            self.target.require_no_rewind()
        self._ends.append((now, ends))
        if len(self._ends) > 1000:
            self._ends = deque(list(self._ends)[::2])

    def _seen(self) -> dict[str, int]:
        seen = {}
        for moment, ends in self._ends:
            for number, end in ends.items():
                if end <= self.read[number]:
                    seen[seen_key(self.target.topic.id, number)] = int(moment * 1000)
        while len(self._ends) > 1 and all(end <= self.read[at] for at, end in self._ends[1][1].items()):
            self._ends.popleft()
        return seen

    def _note(self) -> str:
        rejects = sum(map(len, self._buffer.rejects))
        note = f"stored {self._records - rejects:,} records" + (f", rejected {rejects:,}" if rejects else "")
        return note if self._records else "caught up"

    def _check_topic(self) -> None:
        if self._cluster.describe(self.target.topic.name) != self.target.topic:
            raise Superseded(
                f"Topic {self.target.topic.name} was deleted, re-created or given more partitions."
            )
