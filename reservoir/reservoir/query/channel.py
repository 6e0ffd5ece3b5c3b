"""What a query's own process and the service say to each other. Nothing that passes is ever executed."""

import re
import socket
import struct
from typing import Any

import duckdb
import msgspec
import pyarrow as pa

from reservoir.query.sql import listed, name

BATCH_ROWS = 65_536
_SIZES = struct.Struct("<QQ")


def _carried(kind: str) -> str:
    """The type in which a value travels: as text, if it would not come back from Arrow the same."""
    return "VARCHAR" if re.search(r"\bBIT\b|TIME WITH TIME ZONE", kind) else kind


def for_arrow(rows: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    kinds = list(map(str, rows.types))
    if list(map(_carried, kinds)) != kinds:
        columns = enumerate(zip(rows.columns, kinds, strict=True), start=1)
        rows = rows.project(
            listed(f"CAST(#{at} AS {_carried(kind)}) AS {name(label)}" for at, (label, kind) in columns)
        )
    return rows.to_arrow_reader(BATCH_ROWS)


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Run(_Message, frozen=True):
    sql: str
    limit: int | None
    seconds: float
    zone: str = "UTC"


class AskNames(_Message, frozen=True):
    pass


class Names(_Message, frozen=True):
    names: list[str]


class AskDefinition(_Message, frozen=True):
    name: str
    needed: bool = True  # if not, the query only lists it


class Definition(_Message, frozen=True):
    types: dict[str, str] = {}
    view: str | None = None  # a SELECT to run in the query's process, for a name that has no rows of its own


class Open(_Message, frozen=True):
    """Begins a scan, and is answered like `Next`."""

    scan: int
    name: str
    columns: list[str]
    filters: list[list[tuple[str, Any]]]  # DuckDB's own; a row that meets none of the lists is not needed


class Next(_Message, frozen=True):
    scan: int


class Relay(_Message, frozen=True):
    """The result is just these columns, so they need not travel here and back."""

    name: str
    columns: list[str]
    limit: int | None


class Head(_Message, frozen=True):
    """The result's types in DuckDB. It carries their Arrow schema."""

    types: list[str]


class Rows(_Message, frozen=True):
    """It carries a batch."""


class End(_Message, frozen=True):
    pass


class Refused(_Message, frozen=True):
    """The service keeps the reason, and tells it if the query then fails."""


class Failed(_Message, frozen=True):
    reason: str
    view: str | None = None  # that it was defining
    memory: bool = False


Message = (
    Run | AskNames | Names | AskDefinition | Definition | Open | Next | Relay | Head | Rows | End | Refused | Failed
)  # fmt: skip
_DECODER: "msgspec.json.Decoder[Message]" = msgspec.json.Decoder(Message)


class TooLarge(Exception):
    pass


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self._socket = end

    def send(self, message: Message, rows: pa.RecordBatch | pa.Table | None = None) -> None:
        head, sink = msgspec.json.encode(message), pa.BufferOutputStream()
        if rows is not None:
            with pa.ipc.new_stream(sink, rows.schema) as writer:
                writer.write(rows)
        body = sink.getvalue()
        self._socket.sendall(_SIZES.pack(len(head), len(body)) + head)
        if len(body):
            self._socket.sendall(body)

    def receive(self, most: float = float("inf")) -> tuple[Message, pa.Table]:
        """Raises `EOFError` once the other side is gone, and `TooLarge` rather than take over `most` bytes."""
        head, body = _SIZES.unpack(self._read(_SIZES.size))
        if head + body > most:
            raise TooLarge
        message = _DECODER.decode(self._read(head))
        return message, pa.ipc.open_stream(self._read(body)).read_all() if body else _NO_ROWS

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(size)
        rest = memoryview(buffer)
        while len(rest):
            if not (count := self._socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return buffer


_NO_ROWS = pa.schema([]).empty_table()
