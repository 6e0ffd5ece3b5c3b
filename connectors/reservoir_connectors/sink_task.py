"""A sink's task: its share of the topics' partitions, written in rounds."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from time import monotonic

import numpy as np

from reservoir.errors import ReservoirError, Unavailable
from reservoir.kafka.cluster import Topic
from reservoir.lineage import Node
from reservoir.project import Project
from reservoir.records import Place, Records
from reservoir.sinks import Context, Offsets, Sink
from reservoir_connectors.common_keys import ForSinks
from reservoir_connectors.configs import Config
from reservoir_connectors.dead_letters import Fault, dead_letters, refusal
from reservoir_connectors.decoding import Decoding, Delivery
from reservoir_connectors.inbox import Inbox
from reservoir_connectors.outbox import Outbox
from reservoir_connectors.positions import sink_partition, sink_place
from reservoir_connectors.task import Task

_DISCOVERY_SECONDS = 2


class SinkTask(Task):
    def __init__(
        self, project: Project, config: Config, number: int, count: int, outbox: Outbox, scratch: Path
    ) -> None:
        super().__init__(project, config, number, count, outbox)
        assert isinstance(config.common, ForSinks)
        self._common = config.common
        self._cluster = project.cluster()
        self._context = Context(project.root, scratch, self._name, self._reject)
        self._decoding = Decoding(project, config)
        self._reader = ThreadPoolExecutor(1)  # decodes the next batch while the sink writes this one
        self._ahead: Future[tuple[list[Delivery], dict[Place, int]]] | None = None
        self._names, self._discovered = list(self._common.topics), float("-inf")
        self._topics: list[Topic] = []
        self._sink: Sink | None = None
        self._inbox: Inbox | None = None
        self._written: dict[Place, int] = {}
        self._ends: dict[Place, int] = {}
        self._uncounted: dict[Place, list[np.ndarray]] = {}  # offsets that are written and not yet durable
        self._counts: Counter[str] = Counter()

    @property
    def topics(self) -> set[str]:
        return {place.topic for place in self._written}

    def round(self, interrupted: Callable[[], bool], on_commit: Callable[[], None]) -> None:
        """Write what the topics hold now."""
        if (topics := self._find_topics()) != self._topics:
            self._take_over(topics)
        ends = {topic.name: self._cluster.offsets(topic, "stable") for topic in topics}
        self._ends = {place: ends[place.topic][place.partition] for place in self._written}
        # Before the first record, so that a purge also names a sink whose first round has not ended.
        self._trace((Node("topic", topic), Node("connector", self._config.name)) for topic in self.topics)
        committed_at = monotonic()
        while self._is_behind(self._written) and not interrupted():
            deliveries, offsets = (self._ahead or self._reader.submit(self._fetch)).result()
            self._ahead = self._reader.submit(self._fetch) if self._is_behind(offsets) else None
            for delivery in deliveries:
                self._write(delivery, on_commit)
                self.handled += len(delivery.originals)
            self._written = offsets
            if monotonic() - committed_at >= self._config.commit_interval:
                self._commit(on_commit)
                committed_at = monotonic()
        self._commit(on_commit)

    def finish(self, on_commit: Callable[[], None]) -> None:
        self._commit(on_commit, final=True)

    def problems(self) -> list[str]:
        absent = set(self._common.topics) - {topic.name for topic in self._topics}
        found = [f"Topic {name} does not exist yet. It is read once it does." for name in sorted(absent)]
        return list(map(self._config.hide, [*found, *(self._sink.problems() if self._sink else ())]))

    def figures(self) -> Mapping[str, int]:
        return {**(self._sink.figures() if self._sink else {}), **self._counts}

    def lag(self) -> int:
        """Offsets between what is durable and the topics' ends."""
        return sum(
            max(end - int(self._position(place).get("offset", end)), 0) for place, end in self._ends.items()
        )

    def unread(self) -> int:
        """Unlike `lag`, it leaves out what the sink has and holds back."""
        return sum(max(end - self._written.get(place, end), 0) for place, end in self._ends.items())

    def rest(self) -> float:
        return 0.2

    def close(self) -> None:
        self._let_go()
        self._reader.shutdown(wait=False)

    def _owns(self, partition: str) -> bool:
        topic, number = sink_place(partition)
        return (zlib.crc32(topic.encode()) + number) % self._count == self._number

    def _is_behind(self, offsets: Offsets) -> bool:
        return any(offsets[place] < end for place, end in self._ends.items())

    def _find_topics(self) -> list[Topic]:
        if self._common.topics_regex and monotonic() - self._discovered >= _DISCOVERY_SECONDS:
            self._names, self._discovered = (
                list(filter(self._common.reads, self._cluster.topic_names())),
                monotonic(),
            )
        return [topic for name in dict.fromkeys(self._names) if (topic := self._cluster.describe(name))]

    def _take_over(self, topics: list[Topic]) -> None:
        """Start a new sink on these topics. What the last one held back is read again."""
        self._let_go()
        self._topics, self._written, self._uncounted = topics, {}, {}
        places = {
            self._place(topic, number): topic
            for topic in topics
            for number in range(topic.partitions)
            if self._owns(sink_partition(topic.name, number))
        }
        if not places:
            return
        ends = {topic: self._cluster.offsets(topic, "stable") for topic in topics}
        # Before the destination is asked, so that status shows the lag while it is down.
        self._ends = {place: ends[topic][place.partition] for place, topic in places.items()}
        self._sink = sink = self._config.connector_type(self._config.settings, self._context)
        held = sink.open(list(places))
        spans = {
            topic: (self._cluster.offsets(topic, "oldest"), self._cluster.offsets(topic, "newest"))
            for topic in topics
        }
        for place, topic in places.items():
            oldest, newest = (offsets[place.partition] for offsets in spans[topic])
            self._written[place] = self._start(place, held.get(place), oldest, newest)
            self._move(place, self._written[place])
        self._inbox = Inbox(self._cluster, self._config.name, self._written)

    def _place(self, topic: Topic, number: int) -> Place:
        position = self._outbox.positions.get(sink_partition(topic.name, number), {})
        reset = position.get("reset") if position.get("topic.id") in (topic.id, "") else None
        return Place(topic.name, number, f"{topic.id} {reset}" if reset else topic.id)

    def _position(self, place: Place) -> Mapping[str, int | str]:
        """Empty if it belongs to an earlier topic of that name."""
        position = self._outbox.positions.get(sink_partition(place.topic, place.partition), {})
        return position if position.get("topic.id") in (place.epoch.partition(" ")[0], "") else {}

    def _start(self, place: Place, held: int | None, oldest: int, newest: int) -> int:
        default = newest if self._common.start == "latest" else oldest
        start = int(self._position(place).get("offset", default)) if held is None else held
        if not oldest <= start <= newest:
            raise ReservoirError(
                f"Cannot resume {place.topic}[{place.partition}] at offset {start}: Kafka holds only {oldest} to "
                f"{newest}. To accept that, stop connector {self._config.name} and set its offsets."
            )
        return start

    def _fetch(self) -> tuple[list[Delivery], dict[Place, int]]:
        assert self._inbox
        fetched, offsets = self._inbox.fetch()
        return [self._decoding.decode(records) for records in fetched], offsets

    def _write(self, delivery: Delivery, on_commit: Callable[[], None]) -> None:
        """If errors are not tolerated, commit all that comes before the first bad record, and raise."""
        originals, faults = delivery.originals, delivery.faults
        assert self._sink and originals.place
        stop = min(faults) if faults and self._common.errors_tolerance == "none" else len(originals)
        for run in delivery.runs:
            if good := int(np.searchsorted(np.asarray(run.row), stop)):
                self._sink.write(replace(run if good == len(run) else run.slice(0, good), read=originals))
        offsets = np.asarray(originals.offset)
        self._uncounted.setdefault(originals.place, []).append(offsets[:stop])
        self._written[originals.place] = int(offsets[stop] if stop < len(offsets) else offsets[-1] + 1)
        if stop < len(offsets):
            self._commit(on_commit, final=True)
        self._set_aside(originals, faults)

    def _reject(self, records: Records, reasons: Mapping[int, str]) -> None:
        rows = np.asarray(records.row)
        assert records.read is not None
        self._set_aside(
            records.read,
            {int(rows[at]): Fault(why, "TASK_PUT", self._config.kind) for at, why in reasons.items()},
        )

    def _set_aside(self, originals: Records, faults: Mapping[int, Fault]) -> None:
        if not faults:
            return
        place = originals.place
        assert place
        if self._common.errors_tolerance == "none":
            offset = np.asarray(originals.offset)[min(faults)]
            raise refusal(
                self._config, f"Offset {offset} of {place.topic}[{place.partition}]", faults[min(faults)]
            )
        self._outbox.add(
            [dead_letters(self._config, self._number, originals, faults)], f"topic {place.topic}"
        )
        self._counts["dead_letters"] += len(faults)

    def _commit(self, on_commit: Callable[[], None], final: bool = False) -> None:
        """Dead letters go first: once the destination holds the offsets, their records are not read again."""
        if not self._sink or not self._inbox:
            return
        self._sink.flush()
        self._outbox.flush(lambda: None)
        if any(self._uncounted.values()):
            for topic in self._topics:
                if (now := self._cluster.describe(topic.name)) is None or now.id != topic.id:
                    raise Unavailable(f"Topic {topic.name} was deleted. The connector starts again.")
        durable = self._sink.commit(dict(self._written), final)
        moved = {
            place: offset
            for place, offset in durable.items()
            if offset != self._position(place).get("offset")
        }
        for place, offset in moved.items():
            self._move(place, offset)
        if moved:
            self._outbox.flush(on_commit)
            self._inbox.advise(moved)

    def _move(self, place: Place, offset: int) -> None:
        written = self._uncounted.pop(place, [])
        left = [rest for some in written if len(rest := some[np.searchsorted(some, offset) :])]
        if left:
            self._uncounted[place] = left
        position = {**self._position(place), "offset": offset, "topic.id": place.epoch.partition(" ")[0]}
        rows = sum(map(len, written)) - sum(map(len, left))
        self._outbox.move(sink_partition(place.topic, place.partition), position, rows)

    def _let_go(self) -> None:
        sink, inbox, self._sink, self._inbox, self._ahead = self._sink, self._inbox, None, None, None
        if inbox:
            self._reader.submit(inbox.close)  # after any fetch that is under way
        if sink:
            sink.close()
