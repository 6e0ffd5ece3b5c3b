"""One life of a task: from reading its positions until it stops or fails."""

import logging
import secrets
import shutil
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from reservoir.errors import ReservoirError
from reservoir.lineage import Node, record
from reservoir.locks import held, is_held
from reservoir.project import Project
from reservoir_connectors.configs import Config
from reservoir_connectors.outbox import Outbox
from reservoir_connectors.standstill import Standstill

log = logging.getLogger("reservoir.connect")


def back_off(failures: int) -> float:
    """Seconds to wait after so many failures in a row."""
    return min(0.25 * 2.0 ** min(failures - 1, 10), 15)


def explain(error: Exception, config: Config) -> str:
    """An error as one message with no secret. The traceback of one that we did not foresee goes to the log."""
    if isinstance(error, ReservoirError | OSError):
        return config.hide(str(error))
    trace = config.hide("".join(traceback.format_exception(error)))
    log.error("Connector %s met an unexpected error.\n%s", config.name, trace)
    return config.hide(f"{type(error).__name__}: {error}")


class Task(ABC):
    """Task `number` of `count`. After an error from any method, close it and open another."""

    def __init__(self, project: Project, config: Config, number: int, count: int, outbox: Outbox) -> None:
        self._project, self._config, self._outbox = project, config, outbox
        self._number, self._count = number, count
        self._name = f"{project.name}.{config.name}"
        self._traced: set[tuple[Node, Node]] = set()
        self.handled = 0  # records in this life, committed or not

    @property
    def rows(self) -> int:
        """Committed from its partitions, in all runs."""
        return sum(made.rows for name, made in self._outbox.committed.items() if self._owns(name))

    @property
    @abstractmethod
    def topics(self) -> set[str]:
        """Those that it has written or read."""

    @abstractmethod
    def round(self, interrupted: Callable[[], bool], on_commit: Callable[[], None]) -> None:
        """Move and commit what there is now."""

    def finish(self, on_commit: Callable[[], None]) -> None:
        """Commit what is held back, before an orderly stop."""
        self._outbox.flush(on_commit)

    @abstractmethod
    def problems(self) -> list[str]:
        """What it is passing over at present, and why."""

    @abstractmethod
    def figures(self) -> Mapping[str, int]: ...

    @abstractmethod
    def lag(self) -> int | None: ...

    def unread(self) -> int:
        """The records that are known to wait, for any thread. A source's lag is in bytes, or unknown."""
        return 0

    @abstractmethod
    def rest(self) -> float:
        """Seconds to wait before the next round."""

    def ready_in(self) -> float:
        """Seconds until a source can go on with what it is holding back."""
        return 0

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _owns(self, partition: str) -> bool: ...

    def _trace(self, edges: Iterable[tuple[Node, Node]]) -> None:
        for edge in set(edges) - self._traced:
            self._traced.add(edge)
            try:
                record(self._project, *edge)
            except ReservoirError as error:
                log.warning(
                    "The lineage of %s is not noted until its next start. %s", self._config.name, error
                )


@contextmanager
def open_task(project: Project, config: Config, number: int = 0, count: int = 1) -> Iterator[Task]:
    """Fence the earlier owners of this task's partitions, and start where they stopped."""
    from reservoir_connectors.sink_task import SinkTask
    from reservoir_connectors.source_task import SourceTask

    with ExitStack() as stack:
        outbox = stack.enter_context(
            closing(Outbox(project.cluster(), config, number, count, Standstill(project)))
        )
        scratch = stack.enter_context(_scratch(project.state.folder("connect", "scratch")))
        kind = SinkTask if config.is_sink else SourceTask
        yield stack.enter_context(closing(kind(project, config, number, count, outbox, scratch)))


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A folder for this task. Those of killed processes are cleared away."""
    for path in list(parent.glob("[!.]*")):
        if not is_held(lock := path.with_suffix(".lock")):
            shutil.rmtree(path, ignore_errors=True)
            lock.unlink(missing_ok=True)
    folder = parent / secrets.token_hex(8)
    with held(folder.with_suffix(".lock")):
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
