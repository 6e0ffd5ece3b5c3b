"""A query's result, cut to fit a page, or whole as a file."""

import codecs
import io
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.lake.columns import distinct
from reservoir.project import Project
from reservoir.query.engine import run_query
from reservoir.query.formats import csv_chunks, is_number, text_rows

Format = Literal["csv", "parquet"]
MOST_ROWS, MOST_CELLS, LONGEST_CELL, LARGEST_FILE = 1000, 50_000, 500, 100 * 2**20


@dataclass(frozen=True)
class Answer:
    sql: str
    columns: list[str]
    numbers: list[int]  # the places of the columns that hold them
    times: list[int]
    rows: list[list[str | None]]
    has_more: bool
    notes: list[str]
    seconds: float


def answer(project: Project, principal: Principal, sql: str) -> Answer:
    began = time.perf_counter()
    with run_query(project, sql, principal, limit=MOST_ROWS + 1) as result:
        columns, kinds = _distinct(result.relation.columns), result.relation.types
        most = max(1, min(MOST_ROWS, MOST_CELLS // len(columns)))
        rows = text_rows(result.relation, most + 1)
        return Answer(
            sql,
            columns,
            [place for place, kind in enumerate(kinds) if is_number(kind)],
            [place for place, kind in enumerate(kinds) if kind.id.startswith(("timestamp", "date"))],
            [[cell and _shortened(cell) for cell in row] for row in rows[:most]],
            len(rows) > most,
            result.notes,
            time.perf_counter() - began,
        )


def as_file(project: Project, principal: Principal, sql: str, kind: Format) -> bytes:
    """All rows. In CSV, text that begins as a formula does gets a leading `'`."""
    file = io.BytesIO()
    with run_query(project, sql, principal) as result:
        writes = (
            map(file.write, csv_chunks(result.relation, strict=True))
            if kind == "csv"
            else _parquet(result.batches(), file)
        )
        for _ in writes:
            if file.tell() > LARGEST_FILE:
                raise ReservoirError(
                    f"The file would be over {LARGEST_FILE // 2**20} MB. Select less, or use `reservoir query`."
                )
    content = file.getvalue()
    # Without the mark, Excel takes UTF-8 for the system's code page.
    return codecs.BOM_UTF8 + content if kind == "csv" and not content.isascii() else content


def _parquet(batches: pa.RecordBatchReader, file: io.BytesIO) -> Iterator[None]:
    """Yields after each batch that it has written."""
    names = _distinct(batches.schema.names)
    schema = pa.schema(column.with_name(name) for column, name in zip(batches.schema, names, strict=True))
    try:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for batch in batches:
                yield writer.write_batch(batch.rename_columns(names))
    except pa.ArrowNotImplementedError as error:
        raise ReservoirError(
            f"Parquet cannot hold a column ({error}). Cast it to text, or take CSV."
        ) from None


def _distinct(columns: list[str]) -> list[str]:
    taken: dict[str, str] = {}
    for column in columns:
        name = distinct(column, taken.keys())
        taken[name.lower()] = name
    return list(taken.values())


def _shortened(cell: str) -> str:
    return cell if len(cell) <= LONGEST_CELL else f"{cell[:LONGEST_CELL]}…"
