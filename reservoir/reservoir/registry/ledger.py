"""Keeps the catalog in memory equal to the topic, through failed writes and rival writers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from reservoir.errors import ReservoirError, Unavailable
from reservoir.project import Project
from reservoir.registry.catalog import Catalog
from reservoir.registry.copies import Copies
from reservoir.registry.records import Record, encode
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.topic import RECORD_LIMIT, SchemasTopic

T = TypeVar("T")
QUEUE_SECONDS = 10


class Ledger:
    """Thread-safe. Readers never wait for Kafka, except after a write that failed or was another copy's."""

    def __init__(self, project: Project, report: Callable[[str | None], None]) -> None:
        self._project = project
        self._report = report
        self._turn = threading.Lock()  # held while talking to Kafka; only its holder changes the catalog
        self._memory = threading.Lock()  # held while the catalog is changed, or read without the turn
        self._topic: SchemasTopic | None = None
        self._topic_id: str | None = None
        self._in_doubt = False
        self._catalog = Catalog()
        self._copies = Copies(project.state)
        with self._copies.turn(QUEUE_SECONDS):
            self._reload()

    @contextmanager
    def read(self, *, fresh: bool = False) -> Iterator[Catalog]:
        """The catalog, unchanging within the block. `fresh` first asks Kafka whether there is more."""
        if fresh or self._in_doubt or self._copies.written.has_moved():
            with self._caught_up():
                pass
        with self.remembered() as catalog:
            yield catalog

    @contextmanager
    def remembered(self) -> Iterator[Catalog]:
        """The catalog as it stands, which may lack the last write. It suits facts that never change."""
        with self._memory:
            yield self._catalog

    def change(self, decide: Callable[[Catalog], tuple[T, list[Record]]]) -> T:
        """Store a decision's records, and only then show them and return its answer."""
        with self._caught_up() as topic:
            answer, records = decide(self._catalog)
            if records and self._copies.writer.has_moved():  # our producer is fenced
                with self._using_kafka():
                    topic = self._reload()
                answer, records = decide(self._catalog)
            if records:
                _check_sizes(records)
                self._append(topic, records)
            return answer

    def close(self) -> None:
        self._topic = None

    def _append(self, topic: SchemasTopic, records: list[Record]) -> None:
        try:
            with self._using_kafka():
                self._copies.written.move()
                topic.append(records)
                self._apply(records)
        except BaseException:
            self._in_doubt = True
            raise

    @contextmanager
    def _caught_up(self) -> Iterator[SchemasTopic]:
        if not self._turn.acquire(timeout=QUEUE_SECONDS):
            raise Refusal(Code.STORE_FAILED, "The registry is still waiting for Kafka. Try again.")
        with ExitStack() as turns:
            turns.callback(self._turn.release)
            with self._using_kafka():
                turns.enter_context(self._copies.turn(QUEUE_SECONDS))
                # News means that a rival has fenced our producer, so we need a new one.
                topic = self._topic if self._topic and not self._topic.has_news() else self._reload()
            self._copies.written.accept()
            yield topic

    @contextmanager
    def _using_kafka(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._topic = None
            if not isinstance(error, ReservoirError):
                raise
            self._report(str(error))
            advice = " Trying again is safe." if isinstance(error, Unavailable) else ""
            raise Refusal(Code.STORE_FAILED, f"{error}{advice}") from error

    def _reload(self) -> SchemasTopic:
        topic = SchemasTopic(self._project, self._topic_id)
        catalog = Catalog()
        self._copies.writer.move()
        for record in topic.take_over():
            catalog.apply(record)
        with self._memory:
            self._catalog = catalog
        self._topic, self._topic_id, self._in_doubt = topic, topic.id, False
        self._copies.written.accept()
        self._report(None)
        return topic

    def _apply(self, records: list[Record]) -> None:
        with self._memory:
            for record in records:
                self._catalog.apply(record)


def _check_sizes(records: list[Record]) -> None:
    size = max(len(value or b"") for _, value in map(encode, records))
    if size > RECORD_LIMIT:
        raise Refusal(
            Code.TOO_LARGE,
            f"The schema takes {size:,} bytes, and the limit is {RECORD_LIMIT:,}. Split it with references.",
        )
