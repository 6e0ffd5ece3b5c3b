"""What a kind of step asks of the runner. Kinds register under the entry point group `reservoir.steps`.

A kind only describes its work. Order, batches, retries, checks and commits belong to the runner.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from reservoir.project import Project
from reservoir.words import Word, Words
from reservoir.yaml_nodes import Node

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

    from reservoir.access.principal import Principal

EngineName = Literal["duckdb", "spark"]
Transform = Callable[["pa.RecordBatch"], "pa.RecordBatch"]


@dataclass(frozen=True)
class Sql:
    select: Word  # one SELECT in DuckDB's dialect. The steps, tables and views that it names are its inputs


@dataclass(frozen=True)
class Function:
    """Rows in, rows out. A batch may be given again after a failure, so it should have no other effect."""

    input: Word  # a step, table or view
    # Called once in each process that does the work, which may be a Spark worker: so it must pickle.
    start: Callable[[], Transform]
    whole: bool = False  # it needs all of its input as one batch, as a search for duplicates does
    version: str = (
        ""  # changes with the code, so that a run is not resumed with other code than it began with
    )
    columns: Words = ()  # the only ones of its input that it needs; all if empty
    references: Words = ()  # other steps, tables or views that it reads whole. They are inputs like `input`
    # Given the project and the rows of `references`, it gives what to call in place of `start`.
    prepare: Callable[[Project, Sequence["pa.Table"]], Callable[[], Transform]] | None = None

    def starter(self, project: Project, read: Callable[[Word], "pa.Table"]) -> Callable[[], Transform]:
        """What a runner calls in place of `start`. It pickles, and may hold a secret: never store or log it."""
        return self.prepare(project, [read(name) for name in self.references]) if self.prepare else self.start


@dataclass(frozen=True)
class Doing:
    """What an action gets."""

    project: Project
    engine: EngineName
    run_id: str  # the same when a run is resumed
    rows: Callable[[], "pa.RecordBatchReader"] | None  # reads its input, if it has one
    log: Callable[[str], None]
    period: tuple[datetime, datetime] | None = None  # of the run's occasion
    given_up: tuple[str, ...] = ()  # the ids of unpublished runs, whose rows this run makes again
    share: str | None = None  # names job, step and period, if its input is all the rows of one period


@dataclass(frozen=True)
class Action:
    """Work with an effect of its own, such as a load. It is repeated after a crash, so that must be harmless."""

    run: Callable[[Doing], int]  # returns how many rows it wrote
    input: Word | None = None  # with one it hands a result on, so it waits until every check has passed
    reads: Callable[[Project], Words] = lambda project: ()  # tables that it reads by itself
    writes: Callable[[Project], Words] = lambda project: ()  # steps that read these come after it
    adds: bool = False  # what it hands on is hard to take back, so it also waits for the others that hand on


class Isolate(Protocol):
    """Untrusted code at work. It raises `Forbidden` once its sandbox may no longer read what it has read."""

    @property
    def read(self) -> Collection[str]:
        """The tables and views that it has read so far."""
        ...

    def require_allowed(self) -> None: ...

    def results(self) -> Iterator["pa.RecordBatch"]:
        """All the rows of one run. It reads its input itself."""
        ...

    def of_stream(self, select: Callable[["duckdb.DuckDBPyConnection"], str]) -> "pa.RecordBatch":
        """Its rows for a batch of its input's topic, of which the code sees only what is granted."""
        ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Isolated:
    """Code that runs in a sandbox's isolation, and reads under its grants."""

    sandbox: str
    input: Word | None  # a table or view
    start: Callable[[Project, Callable[[str], None]], Isolate]  # takes the log. Its thread must outlive it
    is_member: Callable[[Project, "Principal"], bool]


Work = Sql | Function | Action | Isolated


@dataclass(frozen=True)
class Kind:
    """A step is of this kind if it has a key of the entry point's name."""

    read: Callable[[Mapping[str, Node], Path], Work]  # from the step's keys, and the job file's folder
    required: tuple[str, ...] = ()  # its other keys
    optional: tuple[str, ...] = ()
