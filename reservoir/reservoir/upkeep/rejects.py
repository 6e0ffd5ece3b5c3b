"""`table rejects`: listing the records that could not be decoded, and decoding them again."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pyarrow as pa

from reservoir.access.principal import OWNER
from reservoir.errors import ReservoirError
from reservoir.kafka.cluster import Topic
from reservoir.lake.rows import SYSTEM
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.table import Superseded
from reservoir.naming import REJECTS, table_of
from reservoir.persist.decoding import Decoded, TopicDecoder
from reservoir.persist.target import Span, Target
from reservoir.project import Project
from reservoir.query.engine import Result, run_query
from reservoir.query.result import LocalResult
from reservoir.query.sql import listed, name
from reservoir.upkeep.tables import topic_table

REPLAYS = "reservoir/replays"  # its mark counts the commits of replayed rejects
BUFFER = 64 * 2**20
_BATCH = 2048
_RECORDS = pa.schema(
    [*map(SYSTEM.field, ["_partition", "_offset", "_timestamp", "_key", "_headers"]), ("value", pa.binary())]
)


@dataclass
class Replayed:
    table: str
    stored: int = 0
    still_rejected: int = 0


def list_rejects(project: Project, table: str, limit: int) -> AbstractContextManager[Result]:
    """The first rejects by position, those in the tail included."""
    if project.lake.table(table).snapshot():
        topic_table(project, table, "rejects")
    sql = f"SELECT * FROM {name(table + REJECTS)} ORDER BY _epoch, _partition, _offset LIMIT {limit}"
    return run_query(project, sql, OWNER)


def brief(rejects: Result) -> Result:
    """What `list_rejects` gave, cut to what fits a screen."""
    columns = "_epoch, _partition, _offset, _timestamp, reason, left(value::VARCHAR, 60) AS value"
    return LocalResult(rejects.relation.select(columns), rejects.notes)


def tables_with_rejects(project: Project) -> list[str]:
    """Those that have stored any, even if all were replayed since."""
    found = (entry.base_name for entry in project.lake.folder.list(""))
    return sorted(label.removesuffix(REJECTS) for label in found if label.endswith(REJECTS))


def replay(project: Project, table: str, on_records: Callable[[int], None] = lambda count: None) -> Replayed:
    """Store the stored rejects that now decode, each once, at its own epoch and position.

    1. We read the REPLAYS mark, and only then the rejects that have no row.
    2. Nobody but a replay adds a row below the table's positions, and each of its commits moves the mark.
    3. So if the mark is unmoved when we commit, those rejects still have no row.
    """
    done = Replayed(table)
    while True:
        head, topic = topic_table(project, table, "rejects")
        if (other := table_of(project.settings, topic)) != table:
            raise ReservoirError(
                f"The settings now store topic {topic} in table {other}, so nothing may write to {table}. "
                f"Restore [tables.{table}] first."
            )
        try:
            _replay(project, head, topic, done, on_records)
            return done
        except Superseded:
            done.still_rejected = 0


def _replay(
    project: Project, head: Snapshot, topic: str, done: Replayed, on_records: Callable[[int], None]
) -> None:
    mark = head.mark(REPLAYS)
    decoder = TopicDecoder(project, topic, head.name, head.facts.encoding)
    for epoch, topic_id in enumerate(head.facts.topic_ids):
        target = Target(project, Topic(topic, topic_id, partitions=0))
        target.head = head  # so that it refuses a table that has replaced this one
        for decoded in _decoded(decoder, _records(project, head.name, epoch), on_records):
            done.still_rejected += sum(map(len, decoded.rejects))
            if count := sum(map(len, decoded.rows)):
                expect, mark = {REPLAYS: mark}, (mark or 0) + 1
                note = f"replayed {count:,} rejects"
                target.store(Span(Decoded(decoded.rows), decoder.encoding, expect, {REPLAYS: mark}, note))
                done.stored += count


def _records(project: Project, table: str, epoch: int) -> Iterator[pa.RecordBatch]:
    sql = f"SELECT {listed(_RECORDS.names)} FROM {name(table + REJECTS)} WHERE _epoch = {epoch}"
    with run_query(project, f"{sql} ORDER BY _partition, _offset", OWNER, committed=True) as result:
        yield from (batch.cast(_RECORDS) for batch in result.relation.to_arrow_reader(_BATCH) if len(batch))


def _decoded(
    decoder: TopicDecoder, batches: Iterator[pa.RecordBatch], on_records: Callable[[int], None]
) -> Iterator[Decoded]:
    buffer, size = Decoded(), 0
    for records in batches:
        buffer.extend(decoded := decoder.decode(records))
        on_records(len(records))
        if (size := size + decoded.nbytes) > BUFFER:
            yield buffer
            buffer, size = Decoded(), 0
    yield buffer
