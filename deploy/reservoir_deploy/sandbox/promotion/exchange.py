"""What promoted code and its job say to each other, and the checks on the rows that come out."""

import struct
from enum import IntEnum
from typing import IO

import msgspec
import pyarrow as pa

from reservoir.errors import ReservoirError

ARCHIVE = "/run/promoted/home.tar"
_HEAD = struct.Struct("<BQ")


class Say(IntEnum):
    CALL = 0  # with an Arrow stream, or with nothing if the code takes no input
    ROWS = 1
    FOUND = 2  # with a list of `Candidate`
    RAISED = 3  # the code failed on these rows. This and the next three come with a message
    MISTAKE = 4  # it would fail on any rows
    FORBIDDEN = 5
    UNAVAILABLE = 6


class Candidate(msgspec.Struct, frozen=True):
    code: str  # FILE or FILE:NAME
    takes_input: bool = False


class TooLarge(Exception):
    pass


def send(file: IO[bytes], say: Say, body: bytes | pa.Buffer = b"") -> None:
    file.write(_HEAD.pack(say, len(body)))
    file.write(body)
    file.flush()


def receive(file: IO[bytes], most: float = float("inf")) -> tuple[int, bytes]:
    """Raises `EOFError` once the other side is gone."""
    if len(head := file.read(_HEAD.size)) < _HEAD.size:
        raise EOFError
    say, size = _HEAD.unpack(head)
    if size > most:
        raise TooLarge
    if len(body := file.read(size)) < size:
        raise EOFError
    return say, body


def packed(rows: pa.RecordBatch | pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write(rows)
    return sink.getvalue()


def unpacked(body: bytes, most: float) -> pa.RecordBatch:
    """One valid batch of plain columns. Nothing is taken that could swell beyond `most` bytes when it is used."""
    try:
        head, *messages = pa.ipc.MessageReader.open_stream(body)
        schema = pa.ipc.read_schema(head)
        if schema != (wanted := plain_schema(schema)) or len(messages) != 1 or _is_compressed(messages[0]):
            raise ValueError("it is not one uncompressed batch of plain types")
        rows = pa.ipc.read_record_batch(messages[0], wanted)
        rows.validate()
        if rows.nbytes + sum(map(_values_in, rows.columns)) > most:
            raise TooLarge
        rows.validate(full=True)
    except (pa.ArrowException, OSError, ValueError, EOFError, struct.error) as error:
        raise ReservoirError(f"The code's result is not valid Arrow: {error}. Mend the code.") from None
    return rows


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, _plain(field.type)) for field in schema])


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type that holds the same values with no encoding, in which a few bytes could stand for many."""
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _plain(kind.value_type)
    if types.is_string_view(kind) or types.is_binary_view(kind):
        return pa.large_string() if types.is_string_view(kind) else pa.large_binary()
    if types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    if types.is_map(kind):
        return pa.map_(_plain(kind.key_type), _plain(kind.item_type))
    if types.is_union(kind):
        raise ValueError("a table cannot hold a union")
    return pa.large_list(_plain(kind.value_type)) if kind.num_fields else kind


def _values_in(array: pa.Array) -> int:
    """Nulls may take no bytes at all, so each value counts as one more."""
    if pa.types.is_struct(array.type):
        return len(array) + sum(_values_in(array.field(at)) for at in range(array.type.num_fields))
    return len(array) + (_values_in(array.values) if array.type.num_fields else 0)


def _is_compressed(message: pa.ipc.Message) -> bool:
    """pyarrow tells only by decompressing, so this looks up `header.compression` in the flatbuffer."""
    data = message.metadata.to_pybytes()

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, data, at)[0])

    def field(table: int, index: int) -> int:
        slots, slot = table - number("<i", table), 4 + 2 * index
        return number("<H", slots + slot) if slot < number("<H", slots) else 0

    header = (root := number("<I", 0)) + field(root, 2)
    # Before version 5, any key of the message could name a compression.
    return message.metadata_version != pa.ipc.MetadataVersion.V5 or bool(
        field(header + number("<I", header), 3)
    )
