"""The `formats` benchmark: the same records persisted from Avro and from Protobuf."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import pyarrow as pa
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from benchmarks.contender import Reservoir
from benchmarks.options import keep_option, output_option, save
from benchmarks.report import Figures, medians
from benchmarks.scratch import scratch_project
from benchmarks.topics import Feed, filled_topic
from benchmarks.trial import trial
from benchmarks.workloads import HEADERS, KEY, WORKLOADS, Workload
from reservoir.kafka.records import FRAME
from reservoir.progress import note
from reservoir.project import Project
from reservoir.protobuf.compiling import link

NAMES = ("flights", "nested")
_IMPORTS = ("google/protobuf/timestamp.proto", "confluent/meta.proto", "confluent/type/decimal.proto")
_SCALARS = {pa.int64(): "int64", pa.int32(): "int32", pa.float64(): "double", pa.string(): "string"}


class Protobuf(Feed):
    """Confluent's serializer registers the schema and makes the frame, and Google's library the rest."""

    def _register(self, project: Project, workload: Workload) -> None:
        fields = [field for field in workload.copy(0).schema if field.name not in (KEY, HEADERS)]
        imports = "".join(
            f'import "{name}";' for name in _IMPORTS if workload.name == "nested" or "google" in name
        )
        file = link(f'syntax = "proto3"; {imports} {_message("Row", fields)}', ())
        self._fields, self._row = (
            [field.name for field in fields],
            GetMessageClass(file.message_types_by_name["Row"]),
        )
        serializer = ProtobufSerializer(self._row, SchemaRegistryClient({"url": project.registry_url()}))
        self._frame = serializer(self._row(), SerializationContext(self._name, MessageField.VALUE))[
            : FRAME + 1
        ]

    def encode(self, batch: pa.RecordBatch) -> list[bytes]:
        columns = [_values(batch[name]) for name in self._fields]
        rows = (dict(zip(self._fields, values, strict=True)) for values in zip(*columns, strict=True))
        return [self._frame + self._row(**row).SerializeToString() for row in rows]


def _message(name: str, fields: Sequence[pa.Field]) -> str:
    return f"message {name} {{ {' '.join(_field(field, number) for number, field in enumerate(fields, 1))} }}"


def _field(field: pa.Field, number: int) -> str:
    kind, label, ending = field.type, "optional", f"{field.name} = {number}"
    if pa.types.is_map(kind):
        return f"map<string, string> {ending};"
    if pa.types.is_timestamp(kind):
        return f"google.protobuf.Timestamp {ending};"
    if pa.types.is_decimal(kind):
        option = f'(confluent.field_meta) = {{params: [{{key: "scale", value: "{kind.scale}"}}]}}'
        return f"confluent.type.Decimal {ending} [{option}];"
    if pa.types.is_list(kind):
        kind, label = kind.value_type, "repeated"
    if pa.types.is_struct(kind):
        return f"{_message(field.name.title(), list(kind))} {label} {field.name.title()} {ending};"
    return f"{label} {_SCALARS[kind]} {ending};"


def _values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        millis = column.cast(pa.int64()).to_pylist()
        return [{"seconds": each // 1000, "nanos": each % 1000 * 10**6} for each in millis]
    if pa.types.is_decimal(column.type):
        scale = column.type.scale
        return [{"value": int(each.scaleb(scale)).to_bytes(4), "scale": scale} for each in column.to_pylist()]
    return list(column.to_pylist(maps_as_pydicts="strict"))


@click.command()
@click.option("--workload", "workloads", type=click.Choice(NAMES), multiple=True, help="Default: all.")
@click.option("--rounds", type=click.IntRange(min=1), default=3, show_default=True)
@click.option(
    "--copies", type=click.IntRange(min=1), default=10, show_default=True, help="The size of each workload."
)
@keep_option
@output_option
def formats(
    workloads: Sequence[str], rounds: int, copies: int, keep: Path | None, output: Path | None
) -> None:
    """Persist the same records from Avro and from Protobuf in turn, check the tables, and compare the medians."""
    results = {}
    with scratch_project(keep) as project:
        for name in workloads or NAMES:
            results[name] = _compare(project, WORKLOADS[name], copies, rounds)
            save(results, output)


def _compare(project: Project, workload: Workload, copies: int, rounds: int) -> dict[str, list[Figures]]:
    topics = {
        "Avro": filled_topic(project, workload, copies),
        "Protobuf": filled_topic(project, workload, copies, Protobuf),
    }
    figures: dict[str, list[Figures]] = {name: [] for name in topics}
    for number in range(1, rounds + 1):
        for name, topic in topics.items():
            figures[name].append(trial(Reservoir(), {}, project, topic, None))
            note(f"{workload.name}, round {number} of {rounds}, {name}: the output agrees")
    avro, protobuf = (medians(each) for each in figures.values())
    for name, median in zip(topics, (avro, protobuf), strict=True):
        print(
            f"{workload.name}, {topics[name].records:,} records, {name}: {median.records_per_second:,.0f} records/s, "
            f"{median.cpu_us_per_record:.2f} µs of CPU a record, {median.peak_rss_mb:,.0f} MB"
        )
    print(
        f"{workload.name}: Protobuf has {protobuf.records_per_second / avro.records_per_second:.0%} of Avro's rate"
    )
    return figures
