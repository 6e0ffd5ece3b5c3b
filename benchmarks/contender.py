"""What it takes to be measured, and Reservoir's own entry."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

import msgspec
import pyarrow as pa
from deltalake import DeltaTable

from benchmarks.clients import PROGRAM
from benchmarks.lake import Lake
from benchmarks.measure import Command
from benchmarks.topics import FilledTopic
from reservoir.project import Project

CORES = 2
US = "reservoir"


@dataclass(frozen=True)
class Job:
    """Store all of a topic in a new lake, as a table named after it and partitioned by month."""

    project: Project
    topic: FilledTopic
    lake: Lake
    scratch: Path  # the working folder, which only its owner can read
    settings: Mapping[str, str]


class Contender(Protocol):
    name: str
    software: str
    cores: int
    period: str  # its partition column
    settings: Mapping[str, str]  # the defaults of `Job.settings`

    def command(self, job: Job) -> Command:
        """Do all set-up, which is not timed, and return the command that does the job and exits."""
        ...

    def first_commit(self, job: Job) -> float:
        """When the finished job's first rows became readable, in seconds since the epoch."""
        ...

    def rows(self, job: Job) -> Iterator[pa.RecordBatch]: ...


class Reservoir:
    """Its settings are environment variables, such as RESERVOIR_PERSIST_MEMORY."""

    name = US
    software = f"reservoir-platform=={version('reservoir-platform')}"
    program: Sequence[str | Path] = (PROGRAM,)
    cores = CORES
    period = "_period"
    settings: Mapping[str, str] = {}

    def command(self, job: Job) -> Command:
        persist = ["persist", job.topic.name, "--until-caught-up", "--workers", str(self.cores)]
        environment = {**job.settings, "RESERVOIR_LAKE_URI": job.lake.uri}
        return Command([*self.program, "--project", job.project.root, *persist], environment)

    def first_commit(self, job: Job) -> float:
        commits = (f"{job.topic.name}/_delta_log/{number:020}.json" for number in itertools.count())
        return job.lake.written_at(next(path for path in commits if _adds_files(job.lake.read(path))))

    def rows(self, job: Job) -> Iterator[pa.RecordBatch]:
        table = DeltaTable(f"{job.lake.uri}/{job.topic.name}").to_pyarrow_dataset()
        yield from table.to_batches(columns=[*job.topic.columns.names, self.period])


def _adds_files(commit: bytes) -> bool:
    return any("add" in action for action in msgspec.json.Decoder().decode_lines(commit))
