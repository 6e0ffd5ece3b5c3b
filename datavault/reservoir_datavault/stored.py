"""A materialised entity's table. Rows are only ever appended, until a rebuild replaces them all."""

from collections.abc import Mapping
from dataclasses import dataclass

from reservoir.lake.snapshot import Snapshot
from reservoir.query import scans
from reservoir.query.relations import Relations
from reservoir.query.showing import show
from reservoir.query.sql import listed, name
from reservoir.upkeep.delta_log import all_marks
from reservoir_datavault.progress import Progress
from reservoir_datavault.shape import POSITION
from reservoir_datavault.tables import remembered_of

SYSTEM = (*POSITION, "_key", "_deleted")  # the system columns that a stored row may fill


@dataclass(frozen=True)
class Stored:
    head: Snapshot
    marks: Mapping[str, int]
    progress: Progress

    @staticmethod
    def of(head: Snapshot | None) -> "Stored | None":
        """None unless a build has landed."""
        if head is None or not head.facts.is_view:
            return None
        marks = remembered_of(head, "marks", lambda: all_marks(head))
        return Stored(head, marks, progress) if (progress := Progress.read(marks)) else None

    def rows(self, relations: Relations) -> str:
        """SQL for all that the files hold, under the names and types that it was given in."""
        head = self.head
        columns = remembered_of(head, "columns", self._columns)
        if len(head.files):
            files = scans.file_rows(relations.project, relations.database, head, head.files)
        else:
            files = scans.no_rows(head.facts.columns)
        return f"SELECT {listed([*columns, *SYSTEM])} FROM ({files})"

    def _columns(self) -> list[str]:
        columns, places = self.head.facts.columns, self.progress.columns
        return [
            f"{show((columns[places[column]],), lambda _: False)[0].expression} AS {name(column)}"
            for column in sorted(places, key=places.__getitem__)
        ]
