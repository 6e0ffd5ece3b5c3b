"""A table's record of what was deleted on purpose: ranges of positions, and never a value.

Each deletion writes one file into `_deleted/`, whose footer lists the files of those before it. A mark names the
newest, so the record changes in the same commit as the rows. The files never change, and are never removed.
"""

import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from reservoir.lake.periods import Numbers
from reservoir.lake.rows import POSITION, Rows
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder

DELETED = "reservoir/mending/deleted"  # names the newest file of the record
REWOUND = "reservoir/mending/rewound"  # names a file with the deleted ranges that the last rewind uncovered
REVISION = "reservoir/mending/revision"  # rises whenever what was made from the table must be made again
EXPIRED = "reservoir/mending/expired"  # 1 once rows have gone whose results are meant to stay
REMOVED = "reservoir/mending/removed"  # how many rows were deleted from a job's table, other than by its runs
RANGES = pa.schema(dict.fromkeys(["_epoch", "_partition", "start", "stop"], pa.int64()))  # `stop` is left out
_BATCH = 2**20


class Ranges:
    """Positions to test rows against. The ranges may overlap, and come in any order."""

    def __init__(self, ranges: pa.Table | None = None) -> None:
        self._by_place: dict[tuple[int, int], tuple[Numbers, Numbers]] = {}
        if not ranges:
            return
        ordered = ranges.sort_by([(column, "ascending") for column in RANGES.names])
        epochs, partitions, starts, stops = (column.to_numpy() for column in ordered.columns)
        cuts = (np.flatnonzero((np.diff(epochs) != 0) | (np.diff(partitions) != 0)) + 1).tolist()
        for first, end in pairwise([0, *cuts, len(ordered)]):
            place = int(epochs[first]), int(partitions[first])
            self._by_place[place] = starts[first:end], np.maximum.accumulate(stops[first:end])

    def __bool__(self) -> bool:
        return bool(self._by_place)

    def hold(self, rows: "pa.Table | pa.RecordBatch") -> npt.NDArray[np.bool_]:
        """For each row, whether its position is among ours."""
        epochs, partitions, offsets = (np.asarray(rows[column]) for column in POSITION)
        held = np.zeros(len(rows), bool)
        if not len(rows):
            return held
        first, last = epochs.min(), epochs.max()
        for (epoch, partition), (starts, stops) in self._by_place.items():
            if first <= epoch <= last:
                chosen = np.flatnonzero((partitions == partition) & (epochs == epoch))
                before = np.searchsorted(starts, offsets[chosen], "right") - 1
                held[chosen] = (before >= 0) & (offsets[chosen] < stops[before])
        return held

    def without(self, batches: Iterable[pa.RecordBatch]) -> list[pa.RecordBatch]:
        """The rows at other positions."""
        if not self:
            return list(batches)
        return [kept for batch in batches if len(kept := batch.filter(~self.hold(batch)))]

    def spared(self, batches: list[Rows], epoch: int) -> list[Rows]:
        """As `without`, for rows of one epoch that are not arranged yet."""
        if not self:
            return batches
        kept = []
        for rows in batches:
            places = [pa.repeat(epoch, len(rows)), rows.system["_partition"], rows.system["_offset"]]
            if (stay := ~self.hold(pa.table(places, names=POSITION))).any():
                system = {name: values.filter(stay) for name, values in rows.system.items()}
                kept.append(Rows(rows.fields, [values.filter(stay) for values in rows.values], system))
        return kept


def mending_mark(head: Snapshot | None, key: str) -> int | None:
    """One of this module's marks. It costs nothing in a table that was never mended."""
    return head.mark(key) if head and (head.facts.mended or head.facts.job) else None


def revision(head: Snapshot | None) -> int:
    """A reader that keeps results also keeps this number, and starts again when it differs."""
    return mending_mark(head, REVISION) or 0


def next_revision(head: Snapshot) -> int:
    """A time, so that a table which is made again does not repeat the revisions of the one before."""
    return max(revision(head) + 1, int(time.time() * 1000))


def deleted_ranges(head: Snapshot) -> Iterator[pa.RecordBatch]:
    """The whole record, in no order."""
    for number in _files(head):
        yield from read_ranges(head.folder, number)


def carried(head: Snapshot | None, epochs: Mapping[int, int]) -> pa.Table:
    """The deleted ranges of inputs that are loaded again, under their new epochs. `epochs` has those by the old."""
    moved = [
        (ranges := batch.filter(np.asarray(batch["_epoch"]) == old)).set_column(
            0, "_epoch", pa.repeat(new, len(ranges))
        )
        for batch in (deleted_ranges(head) if head and epochs else ())
        for old, new in epochs.items()
    ]
    return pa.Table.from_batches(moved, RANGES)


def deleted_positions(head: Snapshot) -> Iterator[pa.Table]:
    """Each deleted position as a row, a bounded number at a time."""
    for batch in deleted_ranges(head):
        epochs, partitions, starts, stops = (column.to_numpy() for column in batch.columns)
        ends = np.cumsum(stops - starts)
        for first in range(0, int(ends[-1]), _BATCH):
            counted = np.arange(first, min(first + _BATCH, ends[-1]))
            at = np.searchsorted(ends, counted, "right")
            yield pa.table([epochs[at], partitions[at], stops[at] - (ends[at] - counted)], names=POSITION)


def uncovered(head: Snapshot | None) -> Ranges:
    """Every deleted position that lies beyond the table's own. Whoever reads the topic must leave them out."""
    number = mending_mark(head, REWOUND)
    return _ranges_in(head.folder, number) if head and number else Ranges()


def record(head: Snapshot, ranges: Iterable[pa.RecordBatch]) -> int:
    """Stage more ranges. Commit the result as the mark `DELETED`, expecting that to be as in `head`."""
    return write_ranges(head.folder, ranges, _files(head))


def write_ranges(folder: Folder, ranges: Iterable[pa.RecordBatch], earlier: Iterable[int] = ()) -> int:
    """Durably. Returns the number that names the file."""
    import pyarrow.parquet as pq

    path = _path(number := secrets.randbits(62) + 1)
    schema = RANGES.with_metadata({"earlier": json.dumps(list(earlier))})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED", "write_page_checksum": True}
    with folder.errors("record the deleted positions"):
        with folder.create(path) as sink, pq.ParquetWriter(sink, schema, **options) as writer:
            for batch in filter(len, ranges):
                writer.write_batch(batch.cast(RANGES))
        folder.sync([path])
    return number


@lru_cache(64)
def _ranges_in(folder: Folder, number: int) -> Ranges:
    return Ranges(pa.Table.from_batches(read_ranges(folder, number), RANGES))


def _files(head: Snapshot) -> list[int]:
    if not (newest := mending_mark(head, DELETED)):
        return []
    import pyarrow.parquet as pq

    folder = head.folder
    with (
        folder.errors("read the deleted positions"),
        folder.filesystem.open_input_file(_path(newest)) as file,
    ):
        return [*json.loads(pq.read_schema(file).metadata[b"earlier"]), newest]


def read_ranges(folder: Folder, number: int) -> Iterator[pa.RecordBatch]:
    """Those of one file that `write_ranges` made."""
    import pyarrow.parquet as pq

    with (
        folder.errors("read the deleted positions"),
        folder.filesystem.open_input_file(_path(number)) as file,
    ):
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        for group in range(parquet.num_row_groups):
            ranges = parquet.read_row_group(group, use_threads=False)
            yield from filter(len, ranges.replace_schema_metadata().to_batches())


def _path(number: int) -> str:
    return f"_deleted/{number:016x}.parquet"
