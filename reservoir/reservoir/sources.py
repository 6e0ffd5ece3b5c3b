"""Where rows come from: sources fill topics, and inputs are loaded straight into the lake."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

Position = Mapping[str, int | str]


@dataclass(frozen=True)
class Batch:
    rows: "pa.RecordBatch"  # may be empty, to move the position alone
    resume_at: Position  # just past the last row
    origin: str = "the source"  # what a message about these rows calls their place, such as a file's path


class Source(Protocol):
    """Subclass this and write the first two methods. Retries, transactions and status are the runner's.

    One thread makes all calls. After a failed transaction the runner drops the source and opens another.
    """

    def partitions(self) -> Sequence[str]:
        """Name the independently ordered streams that may hold new rows. Names survive restarts."""
        ...

    def read(self, partition: str, start: Position | None) -> Iterator[Batch]:
        """Yield, in order, what a partition holds now after `start`, or from its beginning if None.

        Reading from a batch's `resume_at` yields exactly the rows after it. An error stops this
        partition alone, unless it is `Unavailable`.
        """
        ...

    def committed(self) -> None:
        """Called after each round of reads, when every position in the context is safe in Kafka."""

    def problems(self) -> Sequence[str]:
        """What the source is passing over at present, and why."""
        return ()

    def ready_in(self) -> float:
        """Seconds until it can go on with what it is holding back; 0 if it holds nothing back."""
        return 0


@dataclass(frozen=True)
class Context:
    """What the runner lends to a source."""

    root: Path  # relative paths start here
    scratch: Path  # a private folder, which the runner removes
    positions: Mapping[str, Position]  # by partition; moves as the runner takes each batch
    columns: Callable[[], "pa.Schema"]  # those that the topic has so far


class SourceType(Protocol):
    """What a `reservoir.sources` entry point names: usually the source's class."""

    KEYS: Collection[str]  # the config keys that it reads

    def parse(self, config: Mapping[str, str]) -> Any:
        """Turn its keys into settings that compare by value, or raise `ReservoirError`. Contacts nothing."""
        ...

    def __call__(self, settings: Any, context: Context) -> Source: ...


class Input(Protocol):
    """One thing that `load` stores all at once, such as a file."""

    @property
    def name(self) -> str:
        """Where it is, such as an absolute path."""
        ...

    def digest(self) -> str:
        """Identifies its content, wherever it is."""
        ...

    def batches(self, known: "pa.Schema") -> Iterator["pa.RecordBatch"]:
        """Yield its rows in order. An untyped column takes its type in `known`, if its values fit."""
        ...


class Loader(Protocol):
    def __call__(self, source: str, options: Mapping[str, str]) -> Sequence[Input] | None:
        """The inputs that `source` names, or None if it is not of this loader's kind.

        `options` has the keys of a connector's config, such as `null.values`.
        """
        ...
