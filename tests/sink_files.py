"""Folders as Confluent's sinks write them."""

import json

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.upkeep.verify import verify
from reservoir_console.backfilling import backfill_source
from topics import IDS


class OldSink:
    def __init__(self, feed, kind="avro", s3_names=False):
        self.feed, self.kind, self.s3_names = feed, kind, s3_names
        self.root = feed.project.root / "old"

    def write(self, rows, partition=0, folder=None, schema=IDS, topic=None):
        """`rows` are by offset. Plain offsets stand for rows with those ids."""
        rows = rows if isinstance(rows, dict) else {offset: {"id": offset} for offset in rows}
        topic, last = topic or self.feed.topic, "" if self.s3_names else f"+{max(rows):010}"
        inner = self.root / "topics" / topic / (folder or f"partition={partition}")
        inner.mkdir(parents=True, exist_ok=True)
        path = inner / f"{topic}+{partition}+{min(rows):010}{last}.{self.kind}"
        if self.kind == "avro":
            with path.open("wb") as file:
                fastavro.writer(file, schema, rows.values())
        elif self.kind == "parquet":
            pq.write_table(pa.Table.from_pylist(list(rows.values())), path)
        else:
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows.values()))
        return path

    def load(self, **more):
        return backfill_source(self.feed.project, str(self.root), self.feed.table, {}, **more)


def verified(feed):
    verdict = verify(feed.project, feed.table)
    assert verdict.ok, verdict.problems
    return verdict
