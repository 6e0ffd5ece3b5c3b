"""Filling one partition from a sink's files, and from Kafka wherever that knows better."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.backfill.converting import offsets_of, placed
from reservoir.backfill.filling import Filling
from reservoir.backfill.matching import fingerprints, repeated
from reservoir.backfill.stretches import Piece, Stretch
from reservoir.kafka.cluster import Cluster, Topic
from reservoir.kafka.records import to_arrow
from reservoir.kafka.scan import scan
from reservoir.lake.deletions import deleted_positions
from reservoir.lake.periods import Numbers
from reservoir.lake.rows import Rows
from reservoir.persist.decoding import Decoded, TopicDecoder
from reservoir.project import Project
from reservoir.query.scans import file_rows

_FREE, _TAKEN, _DELETED = range(3)


@dataclass
class Joint:
    """What the partitions of one backfill share."""

    project: Project
    cluster: Cluster
    topic: Topic
    decoder: TopicDecoder
    database: duckdb.DuckDBPyConnection
    filling: Filling
    is_compacted: bool
    is_keyed: bool  # files hold no keys, so Kafka's records come first
    has_holes: bool  # some offsets may have no value: markers, tombstones or compacted records
    rejects: list[Rows] = field(default_factory=list)


class Partition:
    """It holds a byte for each offset from the first that it may fill, and one stretch's rows."""

    def __init__(self, joint: Joint, number: int, held: range, position: int | None, floor: int) -> None:
        """Kafka has the offsets `held`. Of those, the table lacks the ones below `floor` and from `position`."""
        self._joint, self._number, self._held, self._floor = joint, number, held, floor
        self._position = position or 0
        self._read_to = max(self._position, held.start)
        self._base, self._states = 0, np.zeros(0, np.uint8)
        self.loaded: list[range] = []  # the new files that are dealt with
        self.covered: list[range] = []  # by all files
        self.estimated: list[range] = []  # where rows were given offsets that may not be their own
        self.doubtful: list[str] = []  # files that were left out

    def fill(self, stretches: Iterable[Stretch], first: int, limit: int) -> int:
        """Add no row at or beyond `limit`. Returns the offset up to which the files reach, within that."""
        stop = first
        for stretch in stretches:
            self.covered.append(range(stretch.start, stretch.stop))
            stop = max(stop, min(stretch.stop, limit))
            new = [piece for piece in stretch.pieces if piece.is_new]
            self._joint.filling.result.already_loaded += len(stretch.pieces) - len(new)
            if new and stretch.start < limit and self._fill(stretch, limit):
                self._joint.filling.result.inputs += len(new)
                # Files whose end is a guess are looked at again, until the table has surely passed it.
                reach = stretch.reach(self._joint.has_holes)
                if reach <= (limit if reach <= stretch.room else self._position):
                    self.loaded += [range(each.file.first, each.stop) for each in new]
        self._from_kafka(range(max(first, self._held.start), self._floor))
        self._from_kafka(range(self._read_to, stop))
        return stop

    def unfilled(self, spans: Iterable[range]) -> list[range]:
        """What these ascending spans have before the table's first row in them, and after its last."""
        found = []
        for span in spans:
            taken = np.flatnonzero(self._states_of(span))
            found += [span[: taken[0]], span[taken[-1] + 1 :]] if len(taken) else [span]
        return [span for span in found if span]

    def _fill(self, stretch: Stretch, limit: int) -> bool:
        joint, span = self._joint, range(stretch.start, min(stretch.room, limit))
        # Below this offset, files may have records that Kafka has not.
        own = span.stop if joint.is_compacted else min(span.stop, self._held.start)
        if not len(self._free(range(span.start, own) if joint.is_keyed else span)):
            return True
        if joint.is_compacted:
            self._from_kafka(range(max(span.start, self._held.start), min(span.stop, self._floor)))
            self._from_kafka(range(max(span.start, self._read_to), span.stop))
        exact = [piece for piece in stretch.pieces if stretch.is_exact(piece, joint.has_holes)]
        if any(not piece.is_new and piece not in exact for piece in stretch.pieces):
            exact = []  # the table's offsets are estimates here, so only values tell what it has
        others = [piece for piece in stretch.pieces if piece not in exact and piece.count]
        given = []
        for piece in exact:
            for rows in piece.rows:
                offsets = offsets_of(rows) + piece.file.first
                given += self._add(rows, np.where(offsets < (own if joint.is_keyed else limit), offsets, -1))
        if others and len(free := self._free(range(span.start, own))):
            return self._estimate(stretch, others, given, free)
        return True

    def _estimate(self, stretch: Stretch, pieces: list[Piece], given: list[Rows], free: Numbers) -> bool:
        """Give the free offsets, in order, to the rows that neither the table nor Kafka has."""
        wanted = self._lacking(stretch, pieces, given)
        if wanted is None or (count := sum(int(each.sum()) for each in wanted)) > len(free):
            self.doubtful += [piece.file.name for piece in pieces]
            return False
        if count and (len(pieces) > 1 or count < len(free)):
            self.estimated.append(range(stretch.start, stretch.stop))
        if count > 1 and pieces[-1].file.last == free[-1] and wanted[-1][-1]:
            free = np.append(free[: count - 1], free[-1])  # the name tells the last row's offset
        for piece, chosen in zip(pieces, wanted, strict=True):
            offsets = np.full(piece.count, -1)
            offsets[chosen], free = np.split(free, [int(chosen.sum())])
            for rows in piece.rows:
                self._add(rows, offsets[offsets_of(rows)])
        return True

    def _lacking(self, stretch: Stretch, pieces: list[Piece], given: list[Rows]) -> list[np.ndarray] | None:
        """For each file, which of its rows are new. None if that cannot be told."""
        window, joint = range(stretch.start, stretch.reach(self._joint.has_holes)), self._joint
        copies = [
            pair for pair in combinations(range(len(pieces)), 2) if _may_repeat(*(pieces[at] for at in pair))
        ]
        states = self._states_of(window)
        if not (copies or states.any() or window.stop > self._held.start):
            return [np.ones(piece.count, bool) for piece in pieces]
        in_kafka = range(max(window.start, self._held.start), min(window.stop, self._held.stop))
        records = [rows for decoded in self._records(in_kafka) for rows in decoded.rows]
        theirs, offsets, known = fingerprints(
            joint.database,
            joint.filling.columns,
            [piece.rows for piece in pieces],
            records + given,
            self._stored(window),
        )
        offsets, once = np.unique(offsets, return_index=True)
        known, wanted = known[once], [np.ones(piece.count, bool) for piece in pieces]
        for earlier, later in copies:
            wanted[later][wanted[later]] = ~repeated(
                theirs[later][wanted[later]], theirs[earlier][wanted[earlier]]
            )
        sizes = np.cumsum([chosen.sum() for chosen in wanted])
        pool = np.concatenate([values[chosen] for values, chosen in zip(theirs, wanted, strict=True)])
        stored = repeated(pool, known)
        is_unlike = not (stored.any() or given) and (offsets < stretch.stop).any()
        deleted = np.setdiff1d(np.flatnonzero(states == _DELETED) + stretch.start, offsets)
        if is_unlike or (len(deleted) and not stored.all()):
            return None
        for chosen, held in zip(wanted, np.split(stored, sizes[:-1]), strict=True):
            chosen[chosen] = ~held
        return wanted

    def _from_kafka(self, span: range) -> None:
        if len(free := self._free(span)):
            for decoded in self._records(range(int(free[0]), int(free[-1]) + 1)):
                for rows in decoded.rows:
                    self._joint.filling.result.rows_from_kafka += sum(
                        map(len, self._add(rows, offsets_of(rows)))
                    )
                for rows in decoded.rejects:
                    self._joint.rejects += self._claimed(rows, offsets_of(rows))

    def _records(self, span: range) -> Iterator[Decoded]:
        joint = self._joint
        for messages in scan(joint.cluster, joint.topic.name, {self._number: span}):
            yield joint.decoder.decode(to_arrow(messages))

    def _add(self, rows: Rows, offsets: Numbers) -> list[Rows]:
        filling = self._joint.filling
        for kept in (added := self._claimed(rows, offsets)):
            filling.result.revised |= self._joint.is_compacted or bool(offsets_of(kept).min() < self._read_to)
            filling.add(kept, 0)
        return added

    def _claimed(self, rows: Rows, offsets: Numbers) -> list[Rows]:
        """The rows whose offsets are free, and are no longer."""
        if not len(asked := offsets[offsets >= 0]):
            return []
        states = self._states_of(range(first := int(asked.min()), int(asked.max()) + 1))
        is_free = (offsets >= 0) & (states[np.maximum(offsets - first, 0)] == _FREE)
        states[offsets[is_free] - first] = _TAKEN
        return [placed(rows, self._number, np.where(is_free, offsets, -1))] if is_free.any() else []

    def _free(self, span: range) -> Numbers:
        return np.flatnonzero(self._states_of(span) == _FREE) + span.start if span else np.empty(0, np.int64)

    def _states_of(self, span: range) -> np.ndarray:
        """A view. The table is not read until this is first asked, nor further back than needed."""
        if span.start < self._base or not len(self._states):
            unknown = range(span.start, self._base if len(self._states) else self._held.stop)
            earlier = self._table_states(unknown)
            self._states = np.concatenate([earlier, self._states]) if len(self._states) else earlier
            self._base = span.start
        return self._states[span.start - self._base : span.stop - self._base]

    def _table_states(self, span: range) -> np.ndarray:
        states, head = np.zeros(len(span), np.uint8), self._joint.filling.before
        if stored := self._stored(span):
            for batch in self._joint.database.sql(f"SELECT _offset FROM ({stored})").to_arrow_reader():
                states[batch[0].to_numpy() - span.start] = _TAKEN
        offset = pc.field("_offset")
        here = (pc.field("_epoch") == 0) & (pc.field("_partition") == self._number)
        for rows in deleted_positions(head) if head else ():
            deleted = rows.filter(here & (offset >= span.start) & (offset < span.stop))
            states[deleted["_offset"].to_numpy() - span.start] = _DELETED
        return states

    def _stored(self, span: range) -> str:
        """SQL for the table's rows at these offsets; empty if no file can hold any."""
        joint, head = self._joint, self._joint.filling.before
        if not (head and len(head.files)):
            return ""
        bounds = {"_epoch": range(1), "_partition": range(self._number, self._number + 1), "_offset": span}
        files: pa.Table = head.files
        for column, within in bounds.items():
            apart = (pc.field(f"max.{column}") < within.start) | (pc.field(f"min.{column}") >= within.stop)
            files = files.filter(~apart | apart.is_null())
        where = " AND ".join(
            f"{column} >= {at.start} AND {column} < {at.stop}" for column, at in bounds.items()
        )
        return (
            f"FROM ({file_rows(joint.project, joint.database, head, files)}) WHERE {where}" if files else ""
        )


def _may_repeat(earlier: Piece, later: Piece) -> bool:
    """Files of different folders share a range without sharing a record, unless they share an end."""
    one, other = earlier.file, later.file
    if one.first == other.first or (one.last is not None and one.last == other.last):
        return True
    return other.first < earlier.stop and one.folder == other.folder


def holes(covered: Sequence[range], within: range) -> list[range]:
    """The parts of `within` that none of these ascending ranges covers."""
    starts = [within.start, *(span.stop for span in covered)]
    stops = [*(span.start for span in covered), within.stop]
    found = (
        range(max(start, within.start), min(stop, within.stop))
        for start, stop in zip(starts, stops, strict=True)
    )
    return [span for span in found if span]
