"""Rows as Avro records in Confluent's framing, under a schema that the topic's subject accepts."""

from dataclasses import dataclass

import pyarrow as pa

from reservoir.avro.decode import Decoder
from reservoir.avro.encode import Encoder
from reservoir.errors import ReservoirError, Unavailable
from reservoir.registry.client import Registered, Registry
from reservoir.sources import Batch
from reservoir_connectors.widen import widen


@dataclass(frozen=True)
class _Writer:
    """Encodes batches of one Arrow schema."""

    encoder: Encoder
    names: list[str]  # of the fields that the columns go to
    prefix: bytes


class Subject:
    def __init__(self, registry: Registry, topic: str) -> None:
        self._registry, self._topic, self._name = registry, topic, f"{topic}-value"
        self._writers: dict[pa.Schema, _Writer] = {}
        latest = self._latest()
        self._columns = Decoder(latest.definition).schema if latest else pa.schema([])

    def columns(self) -> pa.Schema:
        """Those of the newest schema that this process has seen."""
        return self._columns

    def encode(self, batch: Batch) -> pa.Array:
        """One record for each row. Columns that the subject lacks are registered first."""
        rows = batch.rows
        if not len(rows):
            return pa.array([], pa.large_binary())
        try:
            if rows.schema not in self._writers:
                self._writers[rows.schema] = self._writer(rows.schema)
            writer = self._writers[rows.schema]
            return writer.encoder.encode(rows.rename_columns(writer.names), writer.prefix)
        except Unavailable:
            raise
        except ReservoirError as error:
            self._writers.pop(rows.schema, None)  # the remedy may be a new schema
            raise ReservoirError(f"Cannot send {batch.origin} to topic {self._topic}. {error}") from None

    def _writer(self, columns: pa.Schema) -> _Writer:
        latest = self._latest()
        definition, names = widen(latest.definition if latest else None, columns, self._topic)
        if latest and definition == latest.definition:
            schema_id = latest.id
        else:
            schema_id = self._registry.register(self._name, definition)
        self._columns = Decoder(definition).schema
        return _Writer(Encoder(definition), names, b"\0" + schema_id.to_bytes(4, "big"))

    def _latest(self) -> Registered | None:
        latest = self._registry.latest(self._name)
        if latest and not (isinstance(latest.definition, dict) and "fields" in latest.definition):
            raise ReservoirError(
                f"The registry's schema for {self._name} is not an Avro record, so rows cannot join it. "
                "Give the connector another `topic`."
            )
        return latest
