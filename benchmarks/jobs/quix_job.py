"""Kafka to Parquet in Quix Streams, at least once. Runs in Quix's environment, on a job file."""

import gc
import io
import json
import sys
import uuid
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from quixstreams import Application
from quixstreams.kafka import ConnectionConfig
from quixstreams.models.serializers import Deserializer
from quixstreams.sinks import BatchingSink, SinkBatch


class KnownSchema(Deserializer):
    """Skips the schema id, as Spark's job does, which spares a registry client's work on each record."""

    def __init__(self, schema: dict) -> None:
        super().__init__()
        self._schema = fastavro.parse_schema(schema)

    def __call__(self, value: bytes, ctx: object) -> dict:
        return fastavro.schemaless_reader(io.BytesIO(value[5:]), self._schema)


class MonthlyParquet(BatchingSink):
    def __init__(self, table: str, event_time: str) -> None:
        super().__init__()
        self._table, self._event_time = table, event_time

    def write(self, batch: SinkBatch) -> None:
        rows = pa.Table.from_struct_array(pa.array([item.value for item in batch]))
        times = rows[self._event_time]
        period = pc.add(pc.multiply(pc.year(times), 100), pc.month(times))
        pq.write_to_dataset(rows.append_column("period", period), self._table, partition_cols=["period"])


def main(job: dict) -> None:
    settings = dict(job["settings"])
    application = Application(
        ConnectionConfig.from_librdkafka_dict(job["kafka"]),
        consumer_group=f"quix-{uuid.uuid4()}",
        auto_offset_reset="earliest",
        auto_create_topics=False,
        commit_every=int(settings.pop("commit_every")),
        consumer_extra_config=settings,
    )
    topic = application.topic(job["topic"], value_deserializer=KnownSchema(job["schema"]))
    application.dataframe(topic).sink(MonthlyParquet(job["table"], job["event_time"]))
    gc.freeze()
    gc.set_threshold(1_000_000)
    application.run(count=job["records"], collect=False)


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
