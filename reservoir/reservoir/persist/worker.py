"""One persister process: it reads the partitions that it is given, within one memory budget.

It fetches through a consumer that is only ever assigned and unassigned, at offsets from the table.
It never seeks, pauses or rebalances, since a record skipped there would look like a gap in the topic.
"""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from confluent_kafka import KafkaException, Message, TopicPartition

from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.cluster import Cluster
from reservoir.kafka.fetching import FETCHING, next_count, without_events
from reservoir.lake.table import Superseded
from reservoir.meters import Progress
from reservoir.persist.writer import Described, TopicWriter
from reservoir.project import Project

GROUP = "persist"
_WORTH_FETCHING = 2**16  # bytes
_SHORTEST_WAIT, _LONGEST_WAIT, _WAIT_PER_TOPIC = 0.05, 1.0, 0.005  # seconds
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setback:
    error: Exception
    since: float
    retry_at: float


class Worker:
    def __init__(
        self,
        project: Project,
        cluster: Cluster,
        report: Callable[[str, str | None], None],
        waits: bool = True,
    ) -> None:
        """Unless it `waits`, a refusal that only the user can mend is not logged: the caller raises it."""
        self._waits = waits
        self._project = project
        self._cluster = cluster
        self._report = report
        self._patience = min(project.settings.persist.commit_interval / 10, _LONGEST_WAIT)
        # A fetch names every partition, so the broker gathers a trickle for a moment before it answers.
        gathering = {"fetch.min.bytes": _WORTH_FETCHING, "fetch.wait.max.ms": int(500 * self._patience) + 10}
        self._consumer = cluster.consumer(GROUP, FETCHING | gathering if waits else FETCHING)
        self._threads = ThreadPoolExecutor(4, "commit")
        self._wanted: dict[str, set[int]] = {}
        self._batch = 100  # until we know how large the records are
        self.writers: dict[str, TopicWriter] = {}
        self.setbacks: dict[str, Setback] = {}
        self.records = 0

    def assign(self, wanted: Mapping[str, Collection[int]]) -> None:
        """Read these partitions from now on. What is buffered of others is committed before this returns."""
        self._wanted = {topic: set(partitions) for topic, partitions in wanted.items() if partitions}
        for topic, writer in list(self.writers.items()):
            if writer.partitions != self._wanted.get(topic):
                self.finish(topic)
        for topic in self.setbacks.keys() - self._wanted.keys():
            self._recovered(topic)

    def step(self) -> None:
        """Read and decode one batch, and commit what is due. A topic that fails is retried later, alone."""
        for topic in self._wanted.keys() - self.writers.keys():
            if topic not in self.setbacks or time.monotonic() >= self.setbacks[topic].retry_at:
                with self._alone(topic):
                    self._open(topic)
        batches = self._consume()
        described = self._describe([topic for topic, _ in batches])
        for topic, messages in batches:
            with self._alone(topic):
                self._add(topic, messages, described)
        if len(self.writers) > 1 and any(writer.wants_look for writer in self.writers.values()):
            self._look()
        for topic, writer in list(self.writers.items()):
            with self._alone(topic):
                before = writer.committed
                writer.tend()
                if writer.committed is not before or (topic in self.setbacks and writer.idle):
                    self._recovered(topic)
        self._keep_budget()

    def finish(self, topic: str, always: bool = False) -> None:
        with self._alone(topic):
            self.writers[topic].finish(always)
            self._drop(topic)
            self._recovered(topic)

    def progress(self) -> dict[tuple[str, int], Progress]:
        """For any thread, with no request to Kafka. What is read does not wait, even if it is only buffered."""
        found = {}
        for topic, writer in self.writers.copy().items():
            for number, read in () if topic in self.setbacks else writer.read.copy().items():
                _, end = self._consumer.get_watermark_offsets(TopicPartition(topic, number), cached=True)
                if end >= 0:  # known since the first fetch
                    found[topic, number] = Progress(read, max(end - read, 0))
        return found

    def close(self) -> None:
        self.assign({})
        self._threads.shutdown()
        self._consumer.close()

    def _open(self, topic: str) -> None:
        writer = TopicWriter(self._project, self._cluster, topic, self._wanted[topic], self._threads)
        with self._cluster.errors(f"read topic {topic}"):
            self._consumer.incremental_assign(
                [TopicPartition(topic, *start) for start in writer.read.items()]
            )
        self.writers[topic] = writer
        log.info("Storing topic %s in table %s, from offsets %s.", topic, writer.target.name, writer.read)

    def _drop(self, topic: str) -> None:
        writer = self.writers.pop(topic)
        self._consumer.incremental_unassign([TopicPartition(topic, number) for number in writer.read])

    def _consume(self) -> list[tuple[str, list[Message]]]:
        wait = max(min(len(self.writers) * _WAIT_PER_TOPIC, self._patience), _SHORTEST_WAIT)
        messages = self._consumer.consume(self._batch, wait if self.writers else 0.1)
        if len(self.writers) == 1:
            return [(topic, messages) for topic in self.writers if messages]
        by_topic: dict[str | None, list[Message]] = {}
        for message in messages:
            by_topic.setdefault(message.topic(), []).append(message)
        return [(topic, by_topic[topic]) for topic in self.writers if topic in by_topic]

    def _describe(self, topics: list[str]) -> Described:
        """In one request. If that fails, each writer asks for itself, and fails alone."""
        with suppress(ReservoirError):
            return self._cluster.describe_all(topics) if len(topics) > 1 else {}
        return {}

    def _look(self) -> None:
        """Tell all writers where their partitions end, from one request. Otherwise as `_describe`."""
        moment = time.time()
        places = [(topic, number) for topic, writer in self.writers.items() for number in writer.read]
        try:
            ends = self._cluster.offsets_at(places, "newest", "the stored topics")
        except ReservoirError:
            return
        described = self._describe(list(self.writers))
        for topic, writer in list(self.writers.items()):
            with self._alone(topic):
                writer.look(moment, {number: ends[topic, number] for number in writer.read}, described)

    def _add(self, topic: str, messages: list[Message], described: Described) -> None:
        messages, ends = without_events(topic, messages)
        if size := self.writers[topic].add(messages, ends, described):
            self._batch = next_count(len(messages), size)
            self.records += len(messages)

    def _keep_budget(self) -> None:
        """A fifth is buffered and a fifth committing. Sorting, fetching and the log need the rest."""
        fifth = self._project.settings.persist.memory / 5
        while sum(writer.buffered for writer in self.writers.values()) > fifth:
            largest = max(self.writers, key=lambda topic: self.writers[topic].buffered)
            self._make_room(fifth - self.writers[largest].buffered)
            if largest in self.writers:
                with self._alone(largest):
                    self.writers[largest].flush()
        self._make_room(2 * fifth)

    def _make_room(self, allowed: float) -> None:
        for topic in list(self.writers):
            if sum(writer.committing for writer in self.writers.values()) <= max(allowed, 0):
                return
            with self._alone(topic):
                self.writers[topic].settle()

    @contextmanager
    def _alone(self, topic: str) -> Iterator[None]:
        """Keep a failure to its topic: commit what is sound, then start again from the table."""
        try:
            yield
        except Exception as error:
            if topic in self.writers:
                with suppress(Exception):  # the table's positions say what landed
                    self.writers[topic].finish()
                self._drop(topic)
            self._set_back(topic, error)

    def _set_back(self, topic: str, error: Exception) -> None:
        now, before = time.monotonic(), self.setbacks.get(topic)
        since = before.since if before else now
        wait = 0.1 if isinstance(error, Superseded) else min(0.2 + (now - since) / 4, 15)
        if isinstance(error, Superseded):
            log.info("%s Reading on from the table's positions.", error)
        elif before is None or str(before.error) != str(error):
            expected = isinstance(error, ReservoirError | KafkaException | OSError)
            if self._waits or isinstance(error, Unavailable) or not isinstance(error, ReservoirError):
                log.warning("Topic %s waits: %s", topic, error, exc_info=None if expected else error)
            self._report(topic, str(error))
        self.setbacks[topic] = Setback(error.with_traceback(None), since, now + wait)  # frames hold buffers

    def _recovered(self, topic: str) -> None:
        if self.setbacks.pop(topic, None):
            self._report(topic, None)
