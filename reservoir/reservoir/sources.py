"""Where rows come from: sources fill topics, and inputs are loaded straight into the lake."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pyarrow as pa

Position = Mapping[str, int | str]


@dataclass(frozen=True)
class Batch:
    rows: "pa.RecordBatch"
    resume_at: Position  # just past the last row


class Source(Protocol):
    def partitions(self) -> Sequence[str]:
        """Name the independently ordered streams. Names survive restarts."""
        ...

    def read(self, partition: str, start: Position | None) -> Iterator[Batch]:
        """Yield, in order, what a partition holds now after `start`, or from its beginning if None.

        Reading from a batch's `resume_at` yields exactly the rows after it.
        """
        ...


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
