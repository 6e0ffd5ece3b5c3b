"""One way to decode framed messages, for every kind of schema. A kind's code is loaded when it is first met."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from reservoir.avro.buffers import Vector
from reservoir.errors import ReservoirError
from reservoir.registry.client import Registered
from reservoir.registry.schemas import TITLES, InvalidSchema


class Grouped(NamedTuple):
    """Every message is in one group or in `errors`."""

    groups: list[tuple[Vector, pa.RecordBatch]]  # ascending message indices, and their rows
    errors: dict[int, str]


class Reader(Protocol):
    is_single: bool  # the schema is of no record, so its values come as the one column `value`

    def decode(self, messages: pa.Array, skip: int) -> Grouped:
        """Ignores each message's first `skip` bytes. A corrupt message costs that message alone."""
        ...

    def announced(self) -> pa.Schema:
        """The fields that the schema alone tells of."""
        ...


def open_reader(schema: Registered, columns: Mapping[str, str], for_keys: bool = False) -> Reader:
    """`columns` holds the types that a table's settings give."""
    try:
        if schema.kind == "PROTOBUF":
            from reservoir.protobuf.compiling import link
            from reservoir.protobuf.decode import ProtobufDecoder

            return ProtobufDecoder(link(schema.definition, schema.referenced), columns, not for_keys)
        if schema.kind == "JSON":
            from reservoir.json_schema.decode import JsonSchemaDecoder
            from reservoir.json_schema.shapes import shape_of

            return JsonSchemaDecoder(shape_of(schema.definition, schema.referenced), columns)
    except InvalidSchema as error:
        raise ReservoirError(
            f"The registry's schema {schema.id} is not valid {TITLES[schema.kind]}: {error}. Correct it there."
        ) from None
    return _AvroReader(schema.definition)


class _AvroReader:
    def __init__(self, definition: Any) -> None:
        from reservoir.avro.decode import Decoder
        from reservoir.registry.widen import is_record

        self._decoder, self.is_single = Decoder(definition), not is_record(definition)

    def decode(self, messages: pa.Array, skip: int) -> Grouped:
        found = self._decoder.decode(messages, skip)
        indices = np.arange(len(messages))
        good = np.delete(indices, list(found.errors)) if found.errors else indices
        return Grouped([(good, found.rows)] if len(good) else [], found.errors)

    def announced(self) -> pa.Schema:
        return self._decoder.schema
