"""Gives all steps of a run the same version of each table, with the same tail, also after a crash."""

import uuid
from collections.abc import Callable, Collection, Iterable

import duckdb
import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir.jobs.journal import Journal, Pin
from reservoir.jobs.stage import Stage
from reservoir.lake.deletions import revision
from reservoir.lake.job_tables import Published
from reservoir.project import Project
from reservoir.query.reading import Reading
from reservoir.query.relations import Relations
from reservoir.query.time_travel import split_at


class Pins:
    """A table is pinned when a step first names it, which is after any step that loads it. Not thread-safe."""

    def __init__(
        self,
        project: Project,
        database: duckdb.DuckDBPyConnection,
        stage: Stage,
        journal: Journal,
        own: Collection[str],
        log: Callable[[str], None],
    ) -> None:
        self._project, self._database, self._stage, self._journal = project, database, stage, journal
        self._own, self._log = own, log
        self._published = Published(project.lake)
        self._readings: dict[str, Reading] = {}
        self._views: dict[str, bytes] = {}
        for pin in journal.pins.values():
            self._published.runs |= pin.published

    def reading(self, label: str, files_only: bool = False) -> Reading | None:
        if label not in self._readings:
            pin = self._journal.pins.get(label)
            if not (reading := self._restored(pin) if pin else self._pinned(label, files_only)):
                return None
            self._readings[label] = reading
        return self._readings[label]

    def view(self, label: str, content: bytes) -> bytes:
        """The text that a view's file had when the run first read it."""
        return self._views.setdefault(label, content)

    def _pinned(self, label: str, files_only: bool) -> Reading | None:
        relations = Relations(self._project, self._database, files_only or label in self._own, prune=False)
        relations.published = self._published
        if not (reading := relations.reading(label)):
            return None
        for note in relations.notes:
            self._log(note)
        tail = uuid.uuid4().hex if reading.tail or reading.tail_rejects else None
        if tail:
            self._stage.put(f"tails/{tail}", _packed(reading.tail))
            self._stage.put(f"tails/{tail}-rejects", _packed(reading.tail_rejects))
        identity, runs = _identity(reading), dict(self._published.runs)
        self._journal.add(
            Pin(label, *identity[:2], reading.columns, tail, identity[2], runs, revision(reading.head))
        )
        return reading

    def _restored(self, pin: Pin) -> Reading:
        table = self._project.lake.table(split_at(pin.label)[0])
        head = None if pin.version is None else table.open(pin.version)
        if (head and head.table_id) != pin.table_id:
            raise ReservoirError(f"Table {table.name} was deleted since this run began. Run the job again.")
        tails = [
            _unpacked(self._stage.get(f"tails/{pin.tail}{end}")) if pin.tail else ()
            for end in ("", "-rejects")
        ]
        return Reading(pin.label, head, pin.columns, *tails)


def are_current(project: Project, database: duckdb.DuckDBPyConnection, pins: Iterable[Pin]) -> bool:
    """Whether a run that began now would read the same."""
    relations = Relations(project, database, committed=False, prune=False)
    readings = ((pin, relations.reading(pin.label)) for pin in pins)
    try:
        return all(
            now and _identity(now) == (pin.table_id, pin.version, pin.tail_rows) for pin, now in readings
        )
    except ReservoirError:  # the new run will meet it too, and report it
        return False


def still_exist(project: Project, pins: Iterable[Pin]) -> bool:
    heads = ((pin, project.lake.table(split_at(pin.label)[0]).snapshot()) for pin in pins if pin.table_id)
    return all(head and head.table_id == pin.table_id for pin, head in heads)


def have_lost_rows(project: Project, pins: Iterable[Pin]) -> bool:
    """Whether one of these tables was deleted from or rewound since."""
    plain = (pin for pin in pins if pin.label == split_at(pin.label)[0])
    return any(revision(project.lake.table(pin.label).snapshot()) > pin.revision for pin in plain)


def _identity(reading: Reading) -> tuple[str | None, int | None, int]:
    head, rows = reading.head, sum(map(len, (*reading.tail, *reading.tail_rejects)))
    return (head.table_id, head.version, rows) if head else (None, None, rows)


def _packed(batches: tuple[pa.RecordBatch, ...]) -> bytes:
    if not batches:
        return b""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(
        sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return bytes(sink.getvalue())


def _unpacked(content: bytes | None) -> tuple[pa.RecordBatch, ...]:
    if content is None:
        raise ReservoirError("The records that this run had read from Kafka are gone. Run the job again.")
    return tuple(pa.ipc.open_stream(content)) if content else ()
