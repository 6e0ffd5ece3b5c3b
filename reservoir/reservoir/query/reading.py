"""What one query sees of one table."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from reservoir.lake.columns import Column, Columns
from reservoir.lake.snapshot import Snapshot
from reservoir.query.showing import Shown, show

_EXACT_IN_DOUBLE = 2**53


@dataclass(frozen=True, eq=False)
class Reading:
    name: str
    head: Snapshot | None  # None before the first commit
    columns: Columns  # the snapshot's, and those that the tail adds
    tail: tuple[pa.RecordBatch, ...] = ()
    tail_rejects: tuple[pa.RecordBatch, ...] = ()

    @staticmethod
    def of_files(name: str, head: Snapshot | None) -> "Reading":
        return Reading(name, head, head.facts.columns if head else ())

    @cached_property
    def shown(self) -> list[Shown]:
        return show(self.columns, self._fits_double)

    def _fits_double(self, column: Column) -> bool:
        if column.type.kind != "long":
            return False
        extremes = [batch[column.name] for batch in self.tail]
        if self.head and len(files := self.head.files) and f"min.{column.name}" in files.column_names:
            low, high, nulls = (files[f"{measure}.{column.name}"] for measure in ("min", "max", "null_count"))
            # A file with no statistics may predate the column, or just not have measured it.
            if pc.any(pc.and_(low.is_null(), nulls.is_null())).as_py():
                return False
            extremes += [low, high]
        bounds = (bound.as_py() or 0 for values in extremes for bound in pc.min_max(values).values())
        return all(abs(bound) <= _EXACT_IN_DOUBLE for bound in bounds)
