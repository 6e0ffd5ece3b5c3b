"""How far a materialised entity has read its sources. It is committed with the rows, as marks."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from reservoir.query.positions import Position

_PREFIX = "reservoir/vault/"
BUILDS = f"{_PREFIX}builds"


@dataclass(frozen=True)
class Progress:
    builds: int
    definition: str  # what the model said, as JSON
    recipe: (
        int  # a digest of all that turned source rows into stored ones: the model, the SQL and the schemas
    )
    first_rows: int  # how many rows the last full build wrote
    columns: Mapping[str, int]  # each column's place among the table's
    positions: Mapping[str, Position]  # by source table

    def marks(self, earlier: Mapping[str, int]) -> dict[str, int]:
        """A mark cannot be removed, so those of `earlier` that no longer apply become -1."""
        marks = {"builds": self.builds, "recipe": self.recipe, "first_rows": self.first_rows}
        marks[f"definition/{self.definition}"] = 1
        marks |= {f"column/{column}": place for column, place in self.columns.items()}
        for table, at in self.positions.items():
            numbers = {"version": at.version, "rows": at.rows, "epoch": at.epoch + 1}
            numbers |= {"revision": at.revision} if at.revision else {}
            numbers |= {f"offset/{number}": offset for number, offset in at.offsets.items()}
            marks |= {f"source/{table}/{key}": number for key, number in numbers.items()}
        wanted = dict.fromkeys(earlier, -1) | {_PREFIX + key: number for key, number in marks.items()}
        return {key: number for key, number in wanted.items() if earlier.get(key) != number}

    @staticmethod
    def read(all_marks: Mapping[str, int]) -> "Progress | None":
        """None before the first build has landed."""
        marks = _under({key: number for key, number in all_marks.items() if number >= 0}, _PREFIX)
        if not marks:
            return None
        positions = {}
        for table in {key.partition("/")[0] for key in _under(marks, "source/")}:
            at = _under(marks, f"source/{table}/")
            offsets = {int(number): offset for number, offset in _under(at, "offset/").items()}
            positions[table] = Position(
                at["version"], at["rows"], at["epoch"] - 1, offsets, at.get("revision", 0)
            )
        [definition] = _under(marks, "definition/")
        columns = _under(marks, "column/")
        return Progress(marks["builds"], definition, marks["recipe"], marks["first_rows"], columns, positions)


def digest(*texts: str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(texts).encode()).digest()[:8]) >> 1


def _under(marks: Mapping[str, int], prefix: str) -> dict[str, int]:
    return {key.removeprefix(prefix): number for key, number in marks.items() if key.startswith(prefix)}
