"""Reads Avro container files, block by block.

fastavro reads the header and the numbers. Its block reader is not used, because it ignores snappy's checksum,
inflates a block without limit, and takes a file cut inside a block's count for a whole one.
"""

import bz2
import itertools
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import cramjam
import fastavro
import numpy as np
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA, MAGIC

from reservoir.avro.buffers import Vector, binary_array, offsets_from, read_only
from reservoir.avro.cursors import Faults
from reservoir.avro.decode import Decoder
from reservoir.avro.read_kernels import FAILED, split_records
from reservoir.avro.schema import parse
from reservoir.avro.skip_program import new_stack, skip_program
from reservoir.errors import ReservoirError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BLOCK = 512 << 20
BATCH_ROWS = 20_000
BATCH_BYTES = 8 << 20
_MAX_EMPTY_RECORDS = 10_000_000  # in a block, where records take no bytes

_STREAMS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstandard": zstd.ZstdDecompressor,
}
_CODECS = ("null", "snappy", *_STREAMS)
_DAMAGE = (ValueError, EOFError, LookupError, OverflowError, MemoryError, RecursionError)
_BAD_COMPRESSION = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, cramjam.DecompressionError)


def read_container(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    """Yields the file's records in order, and one empty batch if it has none.

    Holds one block and one batch at a time, and never seeks. Damage raises ReservoirError when it is reached.
    """
    schema, codec, sync = _header(file)
    decoder, program = Decoder(schema), skip_program(parse(schema))
    done = 0
    try:
        for data, sizes in _batches(_records(_blocks(file, codec, sync), program)):
            decoded = decoder.decode(binary_array(data, offsets_from(sizes)))
            for index, reason in decoded.errors.items():
                raise ValueError(f"record {done + index + 1:,} is corrupt ({reason})")
            done += len(sizes)
            yield decoded.rows
    except _DAMAGE as error:
        cause = "it ends inside a block" if isinstance(error, EOFError) else error
        raise ReservoirError(
            f"Cannot read this Avro file beyond its first {done:,} records: {cause}. Copy or export it again."
        ) from None
    if not done:
        yield decoder.decode(binary_array(read_only(b""), np.zeros(1, np.int64))).rows


def _header(file: BinaryIO) -> tuple[Any, str, bytes]:
    if file.read(len(MAGIC)) != MAGIC:
        raise ReservoirError(
            "This is not an Avro container file: it does not start with `Obj`. Check its format."
        )
    rest: Any = {**HEADER_SCHEMA, "fields": HEADER_SCHEMA["fields"][1:]}
    try:
        header: Any = fastavro.schemaless_reader(file, rest)
        schema, codec = (
            json.loads(header["meta"]["avro.schema"]),
            header["meta"].get("avro.codec", b"null").decode(),
        )
    except _DAMAGE:
        raise ReservoirError(
            "The header of this Avro file is damaged. Copy or export the file again."
        ) from None
    if codec not in _CODECS:
        raise ReservoirError(
            f"This Avro file is compressed with {codec!r:.40}. Write it with one of {', '.join(_CODECS)}."
        )
    return schema, codec, header["sync"]


class _Rewound:
    """A file with the byte that was read to test for its end put back."""

    def __init__(self, first: bytes, file: BinaryIO) -> None:
        self._first, self._file = first, file

    def read(self, size: int) -> bytes:
        first, self._first = self._first, b""
        return first + self._file.read(size - len(first))


def _blocks(file: BinaryIO, codec: str, sync: bytes) -> Iterator[tuple[int, bytes]]:
    while first := file.read(1):
        source: Any = _Rewound(first, file)
        count: Any = fastavro.schemaless_reader(source, "long")
        size: Any = fastavro.schemaless_reader(source, "long")
        _check_size(size)
        packed, marker = file.read(size), file.read(len(sync))
        if len(marker) < len(sync):
            raise EOFError
        if marker != sync:
            raise ValueError("a block does not end with the file's sync marker")
        try:
            block = _decompress(codec, packed)
        except _BAD_COMPRESSION as error:
            raise ValueError(f"a block is not valid {codec} data ({error})") from None
        yield count, block


def _check_size(size: int) -> None:
    if not 0 <= size <= MAX_BLOCK:
        raise ValueError(f"a block's size is negative or above the limit of {MAX_BLOCK >> 20} MiB")


def _decompress(codec: str, packed: bytes) -> bytes:
    if codec == "null":
        return packed
    if codec == "snappy":
        _check_size(cramjam.snappy.decompress_raw_len(packed[:-4]))
        block = bytes(cramjam.snappy.decompress_raw(packed[:-4]))
        if zlib.crc32(block).to_bytes(4) != packed[-4:]:
            raise ValueError("a block fails its checksum")
        return block
    inflated: bytes = _STREAMS[codec]().decompress(packed, MAX_BLOCK + 1)
    _check_size(len(inflated))
    return inflated


def _records(blocks: Iterator[tuple[int, bytes]], program: Vector) -> Iterator[tuple[Vector, Vector]]:
    """Runs of whole records, each at most a batch long: their bytes and their sizes."""
    for count, block in blocks:
        if not 0 <= count <= (len(block) or _MAX_EMPTY_RECORDS):
            raise ValueError(f"a block of {len(block):,} bytes claims {count:,} records")
        data, at = read_only(block), 0
        for first in range(0, count, BATCH_ROWS):
            offsets = np.full(min(BATCH_ROWS, count - first) + 1, at)
            split_records(data, program, new_stack(), offsets)
            at = int(offsets[-1])
            if at >= FAILED:
                raise ValueError(f"a record is corrupt ({Faults().explain(at, 0)})")
            yield data[offsets[0] : at], np.diff(offsets)
        if at != len(block):
            raise ValueError(f"a block holds {len(block) - at:,} bytes after its last record")


def _batches(runs: Iterator[tuple[Vector, Vector]]) -> Iterator[tuple[Vector, Vector]]:
    """Joins small runs, since most writers' blocks are too short to decode at full speed."""
    for first in runs:
        held, rows, size = [], 0, 0
        for data, sizes in itertools.chain([first], runs):
            held.append((data, sizes))
            rows, size = rows + len(sizes), size + len(data)
            if rows >= BATCH_ROWS or size >= BATCH_BYTES:
                break
        yield np.concatenate([data for data, _ in held]), np.concatenate([sizes for _, sizes in held])
