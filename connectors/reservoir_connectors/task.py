"""One life of a connector: from reading its positions until it stops or a transaction fails."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import psutil

from reservoir.errors import ReservoirError, Unavailable
from reservoir.lineage import Node, record
from reservoir.project import Project
from reservoir.sources import Context, Source
from reservoir_connectors.configs import Config
from reservoir_connectors.outbox import Outbox
from reservoir_connectors.status import log
from reservoir_connectors.subject import Subject


def back_off(failures: int) -> float:
    """Seconds to wait after so many failures in a row."""
    return min(0.25 * 2.0 ** min(failures - 1, 10), 15)


def explain(error: Exception) -> str:
    """An error as one message. The traceback of one that we did not foresee goes to the log."""
    if isinstance(error, ReservoirError | OSError):
        return str(error)
    log.error("A connector met an unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class _Stall:
    """A partition that failed, while the others go on."""

    problem: str
    failures: int
    retry_at: float


class Task:
    def __init__(self, source: Source, subject: Subject, outbox: Outbox) -> None:
        self.source, self.outbox = source, outbox
        self._subject = subject
        self._stalls: dict[str, _Stall] = {}

    def send_round(self, interrupted: Callable[[], bool], on_commit: Callable[[], None]) -> None:
        """Send what the source holds now. Batches of many partitions share a transaction."""
        partitions = self.source.partitions()
        self._stalls = {name: self._stalls[name] for name in partitions if name in self._stalls}
        for partition in partitions:
            for _ in self._take(partition, interrupted):
                self.outbox.send_if_due(on_commit)
        self.outbox.flush(on_commit)
        self.source.committed()

    def problems(self) -> list[str]:
        return [*self.source.problems(), *(stall.problem for stall in self._stalls.values())]

    def _take(self, partition: str, interrupted: Callable[[], bool]) -> Iterator[None]:
        """Move a partition's batches into the outbox, pausing after each so that the caller can commit."""
        stall = self._stalls.get(partition)
        if (stall and monotonic() < stall.retry_at) or interrupted():
            return
        try:
            for batch in self.source.read(partition, self.outbox.positions.get(partition)):
                if interrupted():
                    return
                self.outbox.add(partition, batch, self._subject.encode(batch))
                yield
        except Unavailable:
            raise
        except Exception as error:
            failures = stall.failures + 1 if stall else 1
            self._stalls[partition] = _Stall(explain(error), failures, monotonic() + 4 * back_off(failures))
        else:
            self._stalls.pop(partition, None)


@contextmanager
def open_task(project: Project, config: Config) -> Iterator[Task]:
    with ExitStack() as stack:
        subject = Subject(project.registry, config.topic)
        outbox = stack.enter_context(closing(Outbox(project.cluster(), config)))
        record(project, Node("connector", config.name), Node("topic", config.topic))
        scratch = stack.enter_context(_scratch(project.state.folder("connect", "scratch")))
        context = Context(project.root, Path(scratch), outbox.positions, subject.columns)
        yield Task(config.source_type(config.settings, context), subject, outbox)


def _scratch(parent: Path) -> tempfile.TemporaryDirectory[str]:
    """A folder for this task. Those of killed processes are cleared away."""
    for folder in parent.glob("[0-9]*-*"):
        if not psutil.pid_exists(int(folder.name.partition("-")[0])):
            shutil.rmtree(folder, ignore_errors=True)
    return tempfile.TemporaryDirectory(dir=parent, prefix=f"{os.getpid()}-", ignore_cleanup_errors=True)
