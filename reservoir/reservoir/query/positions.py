"""How far a table has been read, and which of its rows lie beyond."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError
from reservoir.lake.lake import Lake
from reservoir.lake.snapshot import Snapshot


@dataclass(frozen=True)
class Position:
    """Every row of an earlier epoch is read, and in `epoch` those below `offsets`."""

    version: int = -1  # of the source's table, whose files therefore hold nothing new
    rows: int = 0  # how many were read. If the source now has another number there, history has changed
    epoch: int = -1
    offsets: Mapping[int, int] = field(default_factory=dict, hash=False)
    revision: int = 0  # of the source's table, if the reader starts again when that changes

    @property
    def beyond(self) -> str:
        """The condition that a row is new."""
        nexts = [self.offsets.get(number, 0) for number in range(max(self.offsets, default=0) + 1)]
        return f"_epoch >= {self.epoch} AND (_epoch > {self.epoch} OR _offset >= coalesce({nexts}[_partition + 1], 0))"


def advanced(database: duckdb.DuckDBPyConnection, position: Position, rows: str, version: int) -> Position:
    """The position after those of `rows`, which is SQL, that are new."""
    ends = f"SELECT _epoch, _partition, max(_offset) + 1, count(*) FROM ({rows}) WHERE {position.beyond}"
    found = database.sql(f"{ends} GROUP BY ALL").fetchall()
    epoch = max((row[0] for row in found), default=position.epoch)
    offsets = dict(position.offsets) if epoch == position.epoch else {}
    offsets |= {partition: end for of, partition, end, _ in found if of == epoch}
    return Position(version, position.rows + sum(row[3] for row in found), epoch, offsets)


def added_files(lake: Lake, head: Snapshot, version: int) -> pa.Table:
    """This only spares work: a merged file holds old rows too, so positions decide what is new."""
    if version == head.version or not len(head.files):
        return head.files.slice(0, 0)
    try:
        earlier = lake.table(head.name).open(version) if version >= 0 else None
    except ReservoirError:  # the log no longer reaches back so far
        earlier = None
    if earlier is None or not len(earlier.files):
        return head.files
    return head.files.filter(pc.invert(pc.is_in(head.files["path"], earlier.files["path"].combine_chunks())))
