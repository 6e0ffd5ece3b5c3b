"""Buffers some partitions of one topic, and commits them in the background."""

import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor, Future

from confluent_kafka import Message

from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Cluster, Topic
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
HELD_RECORDS, HELD_BYTES = 1000, 2**18  # fewer wait undecoded, since decoding one costs as much as these
_MESSAGE_BYTES = 200  # of the object itself
Described = Mapping[str, Topic]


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
        # Four positions for each partition: committed <= handed to the commit thread <= decoded <= read.
        self.committed = self._handed = stored_positions(head, topic.id, held)
        self.read = self._decoded = starts(cluster, topic, self.target.name, self.committed)
        self._backlog = cluster.offsets(topic, "stable", held)
        self._buffer = Decoded()
        self._held: list[Message] = []
        self._held_bytes = self._record_bytes = 0
        self._records = 0  # decoded or held
        self._commit: Future[int] | None = None
        self._ends: deque[tuple[float, dict[int, int]]] = deque()
        self._looked = self._flushed = self._first_buffered = float("-inf")
        self._ripe = SMALLEST_EARLY_COMMIT
        self._behind = set(self.read)  # the partitions whose end we have not reached since the last flush
        self.buffered = self.committing = 0  # bytes

    def add(
        self, messages: Sequence[Message], ends: Mapping[int, int], described: Described | None = None
    ) -> int:
        """Take records, and the offsets at which partitions were found to end. Returns the records' bytes.

        `described` has topics as they were found after this read.
        """
        # A consumer does not notice that its topic was re-created. Asking after every read
        # proves that all which is buffered came from the topic that we know.
        self._check_topic(described or {})
        if not self._records:
            self._first_buffered = time.monotonic()
        if messages and not self._hold(messages):
            self._decode(messages)
        if ends:
            self.read = {number: max(offset, ends.get(number, 0)) for number, offset in self.read.items()}
            self._behind -= ends.keys()
        if not self._held:
            self._decoded = self.read
        return len(messages) * self._record_bytes

    @property
    def idle(self) -> bool:
        """Nothing is buffered or committing, and all that the topic held at the start has been read."""
        unread = any(self.read[number] < end for number, end in self._backlog.items())
        return not (unread or self._records or self._commit)

    @property
    def wants_look(self) -> bool:
        return time.monotonic() - self._looked >= min(LOOK_INTERVAL, self._interval)

    def tend(self) -> None:
        """Collect a finished commit, and start the next if it is due."""
        now = time.monotonic()
        if self.wants_look:
            self.look(time.time(), self._cluster.offsets(self.target.topic, "newest", self.read), {})
        if self._commit and not self._commit.done():
            return
        self.settle()
        if self._records:
            # A backlog is committed as it is read, which keeps memory low and the cores busy.
            is_old = now - self._first_buffered >= self._interval
            due = is_old or (self.buffered >= self._ripe and self._has_backlog())
        else:  # an idle table commits too, now and then, so that its intervals become complete
            pause = max(self._interval, min(300, self.target.settings.lateness / 12))
            due = now - self._flushed >= pause and self.idle
        if due:
            self.flush()

    def flush(self) -> None:
        """Start to commit what is buffered, once the commit before it has landed."""
        self.settle()
        self._decode(())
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

    def look(self, moment: float, ends: Mapping[int, int], described: Described) -> None:
        """Note where our partitions ended, when asked after `moment`. `described` is from after that."""
        self._looked = time.monotonic()
        self._check_topic(described)
        if not (self._commit or (self._records and self._interval <= LOOK_INTERVAL)):  # or a commit finds out
            self.target.require_no_rewind()
        self._ends.append((moment, dict(ends)))
        if len(self._ends) > 1000:
            self._ends = deque(list(self._ends)[::2])

    def _hold(self, messages: Sequence[Message]) -> bool:
        """Keep a few records as they are. The first are never held, so that a wrong format shows at once."""
        if not self._record_bytes or len(self._held) + len(messages) >= HELD_RECORDS:
            return False
        size = max(sum(map(len, messages)), len(messages) * self._record_bytes)
        if self._held_bytes + (size := size + len(messages) * _MESSAGE_BYTES) >= HELD_BYTES:
            return False
        self.read = self.read | {one.partition() or 0: (one.offset() or 0) + 1 for one in messages}
        self._held += messages
        self._held_bytes += size
        self._records += len(messages)
        self.buffered += size
        return True

    def _decode(self, more: Sequence[Message]) -> None:
        """Decode the held records, and more. If this raises, none of them counts as read."""
        if not (messages := [*self._held, *more] if self._held else more):
            return
        reached, self.read = self.read, self._decoded
        self._records -= len(self._held)
        self.buffered -= self._held_bytes
        self._held, self._held_bytes = [], 0
        records = to_arrow(messages)
        read = moved_past(self.target.topic.name, self._decoded, records)
        decoded = self._decoder.decode(records)
        self._buffer.extend(decoded)
        self._records += len(messages)
        self.buffered += decoded.nbytes
        self._record_bytes = records.nbytes // len(messages)
        self.read = self._decoded = {number: max(read[number], reached[number]) for number in read}

    def _has_backlog(self) -> bool:
        """A partition that gets records all the time never reports its end, so we ask how far that is."""
        if self._behind and all(self.read[number] >= end for number, end in self._backlog.items()):
            ends = self._cluster.offsets(self.target.topic, "stable", self._behind)
            if sum(end - self.read[number] for number, end in ends.items()) < self._records / 4:
                self._behind = set()
        return bool(self._behind)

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

    def _check_topic(self, described: Described) -> None:
        name = self.target.topic.name
        if (described.get(name) or self._cluster.describe(name)) != self.target.topic:
            raise Superseded(
                f"Topic {self.target.topic.name} was deleted, re-created or given more partitions."
            )
