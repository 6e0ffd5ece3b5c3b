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


def filled_topic(
    project: Project, workload: Workload, copies: int, fed_by: "type[Feed] | None" = None
) -> FilledTopic:
    """A topic that holds exactly this data, with a table declared for it. An earlier fill is reused."""
    name = f"benchmark_{workload.name}_{copies}" + (f"_{fed_by.__name__.lower()}" if fed_by else "")
    columns = workload.copy(0).schema
    avro = payload_schema(workload)
    receipt = project.state.folder("benchmarks") / f"{name}.json"
    if not receipt.exists():
        note(f"Filling {name}")
        feed = (fed_by or Feed)(project, name, workload)
        for batch in workload.batches(copies):
            feed.send(batch)
        digest = digest_source(workload.batches(copies), columns, workload.event_time, workload.partition)
        replace_file(receipt, msgspec.json.encode(digest))
    declare_table(project, name, workload.event_time, workload.partition)
    digest = msgspec.json.decode(receipt.read_bytes(), type=Digest)
    return FilledTopic(name, workload.event_time, columns, avro, digest)


def payload_schema(workload: Workload) -> dict[str, Any]:
    fields = (field for field in workload.copy(0).schema if field.name not in (KEY, HEADERS))
    return avro_schema(pa.schema(fields), workload.name)


def frame(project: Project, subject: str, avro: dict[str, Any]) -> bytes:
    """Register a schema, and return the bytes that each of its values starts with."""
    return struct.pack(">bI", 0, project.registry.register(subject, avro))


class Feed:
    """Creates a topic for a workload's records, and sends them."""

    def __init__(self, project: Project, name: str, workload: Workload) -> None:
        self._name, self._cluster = name, project.cluster()
        if self._cluster.describe(name):
            raise ReservoirError(
                f"An earlier fill of {name} was cut short. Delete {project.root} and run again."
            )
        self._cluster.ensure_topic(name, PARTITIONS)
        self._producer = self._cluster.producer(_PRODUCER)
        self._register(project, workload)

    def _register(self, project: Project, workload: Workload) -> None:
        avro = payload_schema(workload)
        self._frame = frame(project, f"{self._name}-value", avro)
        self._fields = [field["name"] for field in avro["fields"]]
        self._encoder = Encoder(avro)

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        return list(self._encoder.encode(batch.select(self._fields), prefix=self._frame).to_pylist())

    def send(self, batch: pa.RecordBatch) -> None:
        """Returns once the broker has answered for every record."""
        with self._cluster.errors(f"fill topic {self._name}"):
            _produce(self._producer, self._name, self.encode(batch), batch)
            self._producer.flush()


def _produce(producer: Producer, topic: str, values: list[bytes], batch: pa.RecordBatch) -> None:
    """Keys choose their partitions; records without one are dealt out in turn."""
    if KEY in batch.schema.names:
        for value, key, headers in zip(
            values, batch[KEY].to_pylist(), batch[HEADERS].to_pylist(), strict=True
        ):
            producer.produce(topic, value, key, headers=[(each["key"], each["value"]) for each in headers])
    else:
        for partition in range(PARTITIONS):
            for value in values[partition::PARTITIONS]:
                producer.produce(topic, value, None, partition)


def declare_table(project: Project, name: str, event_time: str, partition: str) -> None:
    """Only projects and stacks that are opened afterwards see it."""
    if name not in open_project(project.root).settings.tables:
        with (project.root / SETTINGS_FILE).open("a") as settings:
            settings.write(
                f'\n[tables.{name}]\ntopic = "{name}"\nevent_time = "{event_time}"\npartition = "{partition}"\n'
            )
