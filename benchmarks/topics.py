"""Filling a topic with a workload, once for each project."""

import struct
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa
from confluent_kafka import Producer

from benchmarks.agreement import Digest, digest_source
from benchmarks.workloads import HEADERS, KEY, Workload
from reservoir.avro.encode import Encoder
from reservoir.avro.infer import avro_schema
from reservoir.durable import replace_file
from reservoir.errors import ReservoirError
from reservoir.progress import note
from reservoir.project import SETTINGS_FILE, Project, open_project

PARTITIONS = 4
_PRODUCER = {
    "compression.type": "lz4",
    "linger.ms": 50,
    "batch.size": 1_000_000,
    "enable.idempotence": True,
    "queue.buffering.max.messages": 0,  # a flush after each copy bounds the queue
}


@dataclass(frozen=True)
class FilledTopic:
    name: str  # also its table's
    event_time: str
    columns: pa.Schema  # all that a contender must store
    avro: dict[str, Any]
    digest: Digest

    @property
    def records(self) -> int:
        return sum(month.rows for month in self.digest.values())


def filled_topic(project: Project, workload: Workload, copies: int) -> FilledTopic:
    """A topic that holds exactly this data, with a table declared for it. An earlier fill is reused."""
    name = f"benchmark_{workload.name}_{copies}"
    columns = workload.copy(0).schema
    avro = avro_schema(
        pa.schema(field for field in columns if field.name not in (KEY, HEADERS)), workload.name
    )
    receipt = project.state.folder("benchmarks") / f"{name}.json"
    if not receipt.exists():
        note(f"Filling {name}")
        _fill(project, name, workload, copies, avro)
        digest = digest_source(workload.batches(copies), columns, workload.event_time)
        replace_file(receipt, msgspec.json.encode(digest))
    _declare_table(project, name, workload.event_time)
    digest = msgspec.json.decode(receipt.read_bytes(), type=Digest)
    return FilledTopic(name, workload.event_time, columns, avro, digest)


def _fill(project: Project, name: str, workload: Workload, copies: int, avro: dict[str, Any]) -> None:
    cluster = project.cluster()
    if cluster.describe(name):
        raise ReservoirError(f"An earlier fill of {name} was cut short. Delete {project.root} and run again.")
    cluster.ensure_topic(name, PARTITIONS)
    frame = struct.pack(">bI", 0, project.registry.register(f"{name}-value", avro))
    encoder, producer = Encoder(avro), cluster.producer(_PRODUCER)
    with cluster.errors(f"fill topic {name}"):
        for batch in workload.batches(copies):
            values = encoder.encode(batch.select([field["name"] for field in avro["fields"]]), prefix=frame)
            _produce(producer, name, values.to_pylist(), batch)
            producer.flush()


def _produce(producer: Producer, topic: str, values: list[bytes], batch: pa.RecordBatch) -> None:
    """Keys choose their partitions; records without one are dealt out in turn."""
    if KEY in batch.schema.names:
        for value, key, headers in zip(
            values, batch[KEY].to_pylist(), batch[HEADERS].to_pylist(), strict=True
        ):
            producer.produce(topic, value, key, headers=[(each["key"], each["value"]) for each in headers])
    else:
        for number, value in enumerate(values):
            producer.produce(topic, value, partition=number % PARTITIONS)


def _declare_table(project: Project, name: str, event_time: str) -> None:
    if name not in open_project(project.root).settings.tables:
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write(
                f'\n[tables.{name}]\ntopic = "{name}"\nevent_time = "{event_time}"\npartition = "month"\n'
            )
