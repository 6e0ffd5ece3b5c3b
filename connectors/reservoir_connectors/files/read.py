"""Reads any data file as Arrow batches."""

import io
import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePath

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.cells import distinct_names
from reservoir_connectors.files.csv_reader import read_csv
from reservoir_connectors.files.identity import format_of, inner_suffix, unread_kind
from reservoir_connectors.files.json_reader import read_json
from reservoir_connectors.files.limits import BATCH_BYTES
from reservoir_connectors.files.options import ReadOptions
from reservoir_connectors.files.text import utf8_blocks
from reservoir_connectors.files.unpack import unpacked

log = logging.getLogger(__name__)

_SIGNATURES = {b"PAR1\x15": "parquet", b"Obj\x01": "avro"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_file(path: Path, options: ReadOptions, known: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Yield every row in order, in batches of one schema and of bounded size, the same each time.

    A text file is read to its end before the first batch, so a fault in it raises before any row is
    handed over. An untyped column takes its type in `known` if all its values fit without change.
    A file with columns but no rows yields one empty batch, and one with neither yields none.
    """
    is_empty = True
    try:
        for batch in _batches(path, options, known):
            is_empty = False
            yield from _bounded(batch)
    except OSError as error:
        raise ReservoirError(f"Cannot read {path}: {error.strerror or error}.") from None
    if is_empty:
        log.warning("%s is empty.", path)


def _batches(path: Path, options: ReadOptions, known: pa.Schema) -> Iterator[pa.RecordBatch]:
    with ExitStack() as stack:

        def texts() -> Iterator[bytes]:
            _, again = stack.enter_context(unpacked(path, options.max_expansion))
            return utf8_blocks(path, again, options.charset)

        _refuse_unread(path, unread_kind(path), options)
        name, file = stack.enter_context(unpacked(path, options.max_expansion))
        match kind := _format(path, name, file, options):
            case "json":
                yield from read_json(path, texts(), options, known)
            case "csv" | "tsv":
                yield from read_csv(path, texts, options, known, is_tsv=kind == "tsv")
            case _:
                for batch in _read_parquet(path, file) if kind == "parquet" else _read_avro(path, file):
                    names = distinct_names(batch.schema.names)
                    yield batch if names == batch.schema.names else batch.rename_columns(names)


def _format(path: Path, name: PurePath, file: io.BufferedReader, options: ReadOptions) -> str:
    start = file.peek(8)
    _refuse_unread(path, "an Excel workbook" if start.startswith(_OLD_EXCEL) else unread_kind(name), options)
    signed = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    if kind := signed or options.format or format_of(name) or format_of(path):
        return kind
    if inner_suffix(name) == ".txt":
        return "json" if start.lstrip().startswith((b"{", b"[")) else "csv"
    raise ReservoirError(
        f"Cannot tell the format of {path} from its name. "
        "Set `file.format` to `csv`, `tsv`, `json`, `parquet` or `avro`."
    )


def _refuse_unread(path: Path, kind: str | None, options: ReadOptions) -> None:
    if kind and not options.format:
        raise ReservoirError(
            f"{path} is {kind}, which cannot be read yet. Save its data as CSV or JSON Lines."
        )


def _read_parquet(path: Path, file: io.BufferedReader) -> Iterator[pa.RecordBatch]:
    from reservoir_connectors.files.parquet_reader import read_parquet

    return read_parquet(path, file)


def _read_avro(path: Path, file: io.BufferedReader) -> Iterator[pa.RecordBatch]:
    from reservoir.avro.container import read_container  # imports Numba

    try:
        yield from read_container(file)
    except ReservoirError as error:
        raise error if str(path) in str(error) else ReservoirError(f"{path}: {error}") from None


def _bounded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if batch.num_rows > 1 and batch.get_total_buffer_size() > BATCH_BYTES and batch.nbytes > BATCH_BYTES:
        half = batch.num_rows // 2
        yield from _bounded(batch.slice(0, half))
        yield from _bounded(batch.slice(half))
    else:
        yield batch
