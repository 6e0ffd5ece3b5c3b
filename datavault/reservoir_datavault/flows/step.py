"""The `flow` step. It compiles its flow at each run, so a schedule always follows the file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from reservoir.errors import ReservoirError
from reservoir.jobs.work import Action, Doing, Kind
from reservoir.project import Project
from reservoir.words import ModelError, Word, Words
from reservoir.yaml_nodes import Node

if TYPE_CHECKING:
    from reservoir_datavault.flows.api import FlowFile


@dataclass(frozen=True)
class _Flow:
    name: Word

    def run(self, doing: Doing) -> int:
        done = self._file(doing.project).run(
            engine=doing.engine, as_of=doing.period[1] if doing.period else None
        )
        for table in done.tables:
            doing.log(f"{table.table}: {table.mode}, {table.rows:,} rows.")
        return sum(table.rows for table in done.tables if table.target)

    def reads(self, project: Project) -> Words:
        return self._file(project).read().tables_read

    def writes(self, project: Project) -> Words:
        return self._file(project).read().tables_written

    def _file(self, project: Project) -> "FlowFile":
        from reservoir_datavault.flows.api import open_flow

        try:
            return open_flow(project, self.name)
        except ReservoirError as error:
            raise ModelError(self.name, str(error)) from None


def _read(keys: Mapping[str, Node], folder: Path) -> Action:
    flow = _Flow(keys["flow"].word())
    return Action(flow.run, reads=flow.reads, writes=flow.writes)


KIND = Kind(_read)
