"""A source's task: its share of the partitions, read in rounds and sent in transactions."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import pyarrow as pa

from reservoir.errors import Unavailable
from reservoir.lineage import Node
from reservoir.project import Project
from reservoir.sources import Context, Source
from reservoir_connectors.configs import Config
from reservoir_connectors.encoding import Encoding
from reservoir_connectors.known_columns import KnownColumns
from reservoir_connectors.outbox import Outbox
from reservoir_connectors.task import Task, back_off, explain


@dataclass(frozen=True)
class _Stall:
    """A partition that failed, while the others go on."""

    problem: str
    failures: int
    retry_at: float


class SourceTask(Task):
    def __init__(
        self, project: Project, config: Config, number: int, count: int, outbox: Outbox, scratch: Path
    ) -> None:
        super().__init__(project, config, number, count, outbox)
        self._encoding = Encoding(project, config, number)
        self._stalls: dict[str, _Stall] = {}
        self._known: KnownColumns | None = None  # kept only for a source that asks
        context = Context(
            project.root,
            scratch,
            outbox.positions,
            self._columns,
            self._name,
            config.topic,
            config.common.errors_tolerance == "all",
        )
        self._source: Source = config.connector_type(config.settings, context)

    @property
    def topics(self) -> set[str]:
        return self._outbox.topics

    def round(self, interrupted: Callable[[], bool], on_commit: Callable[[], None]) -> None:
        """Send what the source holds now. Batches of many partitions share a transaction."""
        partitions = list(filter(self._owns, self._source.partitions()))
        self._stalls = {name: self._stalls[name] for name in partitions if name in self._stalls}
        for partition in partitions:
            for _ in self._take(partition, interrupted):
                self._outbox.send_if_due(on_commit)
        self._outbox.flush(on_commit)
        self._source.committed()
        self._trace((Node("connector", self._config.name), Node("topic", topic)) for topic in self.topics)

    def problems(self) -> list[str]:
        found = [*self._source.problems(), *(stall.problem for stall in self._stalls.values())]
        return list(map(self._config.hide, found))

    def figures(self) -> Mapping[str, int]:
        rejected = self._encoding.rejected
        return {**self._source.figures(), **({"dead_letters": rejected} if rejected else {})}

    def lag(self) -> int | None:
        return self._source.lag()

    def rest(self) -> float:
        return self._source.rest()

    def ready_in(self) -> float:
        return self._source.ready_in()

    def close(self) -> None:
        self._source.close()

    def _columns(self) -> pa.Schema:
        self._known = self._known or KnownColumns(self._config.topic, self._outbox.columns)
        return self._encoding.columns() or self._known.schema

    def _owns(self, partition: str) -> bool:
        return zlib.crc32(partition.encode(errors="surrogateescape")) % self._count == self._number

    def _take(self, partition: str, interrupted: Callable[[], bool]) -> Iterator[None]:
        """Move a partition's batches into the outbox, pausing after each so that the caller can commit."""
        stall = self._stalls.get(partition)
        if (stall and monotonic() < stall.retry_at) or interrupted():
            return
        try:
            for batch in self._source.read(partition, self._outbox.positions.get(partition)):
                if interrupted():
                    return
                encoded, rows = self._encoding.encode(batch)
                self._outbox.add(encoded, batch.origin)
                if self._known and (columns := self._known.learn(batch)):
                    self._outbox.keep_columns(columns)
                self._outbox.move(partition, batch.resume_at, rows)
                self.handled += rows
                yield
        except Unavailable:
            raise
        except Exception as error:
            failures = stall.failures + 1 if stall else 1
            retry_at = monotonic() + 4 * back_off(failures)
            self._stalls[partition] = _Stall(explain(error, self._config), failures, retry_at)
        else:
            self._stalls.pop(partition, None)
