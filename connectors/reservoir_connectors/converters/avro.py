"""The Avro converter: Confluent's framing, with schemas in the project's registry. It reads their every kind."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from reservoir.avro.infer import record_name
from reservoir.errors import ReservoirError
from reservoir.kafka.records import ABSENT, FRAME, UNFRAMED, schema_ids
from reservoir.records import Indices
from reservoir.registry.client import Registered, Registry
from reservoir.registry.readers import open_reader
from reservoir.registry.schemas import TITLES
from reservoir.registry.subject import Subject
from reservoir.registry.widen import is_bare_bytes, is_record
from reservoir_connectors.converters.columns import groups, pick, plain, with_nulls
from reservoir_connectors.converters.converter import Converter, Decoded, Part
from reservoir_connectors.converters.settings import AvroSettings, Side


class AvroConverter(Converter):
    def __init__(self, settings: AvroSettings, side: Side, registry: Registry, wary: bool) -> None:
        """`wary` says that the config names a registry, which may not be `registry`."""
        self._settings, self._side, self._registry, self._wary = settings, side, registry, wary
        self._subjects: dict[str, Subject] = {}
        self._readers: dict[tuple[str, int], _Reader] = {}

    def encode(self, topic: str, column: pa.Array, name: str | None) -> pa.Array:
        column = plain(column)
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.large_binary())
        if isinstance(column.type, pa.JsonType):
            raise ReservoirError(
                f"The {self._side}s are JSON without a schema, and Avro needs one. Set `{self._side}.converter` "
                f"to JsonConverter and `{self._side}.converter.schemas.enable` to false."
            )
        # A named value may be a change event, whose `after` must not move to a sibling for one column's sake.
        legal = record_name(name or topic, dotted=bool(name))
        return self._subject(topic, legal).encode(column, legal, deep=bool(name))

    def decode(self, topic: str, messages: pa.Array) -> Decoded:
        messages = messages.cast(pa.binary())
        parts: list[Part] = []
        errors: dict[int, str] = {}
        for schema_id, indices in groups(schema_ids(messages)):
            if schema_id == ABSENT:
                continue
            if isinstance(reader := self._reader(topic, schema_id), str):
                errors |= dict.fromkeys(indices.tolist(), reader)
            else:
                parts += reader.read(messages, indices, errors)
        return with_nulls(len(messages), parts, errors)

    def columns(self, topic: str) -> pa.Schema:
        return self._subject(topic, record_name(topic, dotted=False)).columns()

    def _subject(self, topic: str, record: str) -> Subject:
        name = self._settings.subject(self._side, topic, record)
        if name not in self._subjects:
            self._subjects[name] = Subject(self._registry, name, self._settings.auto_register_schemas)
        return self._subjects[name]

    def _reader(self, topic: str, schema_id: int) -> "_Reader | str":
        """How to read a topic's messages of one schema, or the reason why they cannot be read."""
        if (topic, schema_id) in self._readers:
            return self._readers[topic, schema_id]
        if schema_id == UNFRAMED:
            return (
                f"The {self._side} is not Avro: it does not start with a zero byte and a schema id. "
                f"Set `{self._side}.converter` to the converter that wrote it, such as StringConverter."
            )
        if (schema := self._registry.schema(schema_id)) is None:
            return f"The registry has no schema with id {schema_id}. {_WRONG_REGISTRY}"
        reader = _Reader(schema, self._side)
        if self._wary:
            # Ids mean nothing across registries, and bytes often decode under a stranger's schema.
            subject = self._settings.subject(self._side, topic, reader.name or topic)
            # Only Avro's reader tells its record's name, which two of the strategies need.
            is_known = schema.kind == "AVRO" or subject == f"{topic}-{self._side}"
            if is_known and subject not in self._registry.subjects_of(schema_id):
                return f"The registry's schema {schema_id} is not one of {subject}. {_WRONG_REGISTRY}"
        return self._readers.setdefault((topic, schema_id), reader)


_WRONG_REGISTRY = "Check that [registry] in reservoir.toml names the registry that the producers use."


class _Reader:
    def __init__(self, schema: Registered, side: Side) -> None:
        self._reader, self._title = open_reader(schema, {}, for_keys=side == "key"), TITLES[schema.kind]
        self._avro = schema.definition if schema.kind == "AVRO" else None
        self.name = _full_name(self._avro)

    def read(self, messages: pa.Array, indices: Indices, errors: dict[int, str]) -> list[Part]:
        """The good messages among `indices`. The others are added to `errors`."""
        chosen = pick(messages, indices)
        if is_bare_bytes(self._avro):
            return [Part(indices, pc.binary_replace_slice(chosen, 0, FRAME, b""), None, self._avro)]
        found = self._reader.decode(chosen, skip=FRAME)
        errors |= {
            int(indices[at]): f"Cannot read the {self._title}: {why}" for at, why in found.errors.items()
        }
        return [
            Part(
                indices[good],
                rows.column(0) if self._reader.is_single else rows.to_struct_array(),
                self.name,
                self._avro,
            )
            for good, rows in found.groups
        ]


def _full_name(definition: Any) -> str | None:
    if not is_record(definition):
        return None
    name, namespace = definition["name"], definition.get("namespace")
    return str(name if "." in name or not namespace else f"{namespace}.{name}")
