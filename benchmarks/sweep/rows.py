"""Seeded rows, which grow in one direction at a time, and files that hold them."""

import json
import sqlite3
import zipfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from reservoir.avro.infer import avro_schema

SEED = 20_931
CUSTOMERS = 1000
WORDS = pa.array(
    ["".join(word) for word in np.random.default_rng(SEED).choice([*"adegiklmnorstu"], (5000, 7))]
)


@dataclass(frozen=True)
class Shape:
    unit: str  # what grows
    small: int
    usual: int
    rows: Callable[[int], pa.Table]
    partition: str = "month"


def random_rows(count: int, columns: int = 8, characters: int = 16, days: int = 90) -> pa.Table:
    """`id` counts from 0, `at` rises evenly over the days, and `note` is the last column."""
    random, ids = np.random.default_rng([SEED, count, columns]), np.arange(count)
    makers: list[Callable[[], Any]] = [
        lambda: random.integers(0, 10**6, count),
        lambda: random.integers(0, 10**6, count) / 4,
        lambda: WORDS.take(random.integers(0, len(WORDS), count)),
    ]
    return pa.table(
        {
            "id": ids,
            "at": pa.array(
                1_704_067_200_000 + ids * days * 86_400 // count * 1000, pa.timestamp("ms", "UTC")
            ),
            "customer": ids * 7919 % CUSTOMERS,
            **{f"c{number}": makers[number % len(makers)]() for number in range(columns - 4)},
            "note": sentences(count, characters // 8),
        }
    )


def sentences(count: int, words: int) -> pa.Array:
    chosen = WORDS.take(np.random.default_rng([SEED, count]).integers(0, len(WORDS), count * words))
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(count + 1) * words, chosen), " ")


def contacts(columns: int) -> pa.Table:
    names = ["Mary Smith", "John Brown", "Linda Jones", "James Miller"] * 250
    return random_rows(len(names), columns).append_column("full_name", pa.array(names))


TALL = Shape("rows", 500, 50_000, random_rows)
SHORT = Shape("rows", 100, 5000, random_rows)
WIDE = Shape("columns", 10, 200, lambda size: random_rows(250, columns=size))
LONG = Shape("characters", 80, 10_000, lambda size: random_rows(250, characters=size))
DAILY = Shape("periods", 3, 100, lambda size: random_rows(20 * size, days=size), "day")
CONTACTS = Shape("columns", 10, 100, contacts)


def _write_avro(rows: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        fastavro.writer(file, avro_schema(rows.schema, "row"), rows.to_pylist())


def _write_sqlite(rows: pa.Table, path: Path) -> None:
    kinds = {pa.int64(): "INTEGER", pa.float64(): "REAL", pa.string(): "TEXT"}
    columns = ", ".join(f'"{field.name}" {kinds.get(field.type, "TIMESTAMP")}' for field in rows.schema)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE source ({columns})")
        values = zip(*(column.to_pylist() for column in _texts(rows)), strict=True)
        database.executemany(f"INSERT INTO source VALUES ({', '.join('?' * rows.num_columns)})", values)


def _write_json(rows: pa.Table, path: Path) -> None:
    quotes = ["" if field.type in (pa.int64(), pa.float64()) else '"' for field in rows.schema]
    names = map(json.dumps, rows.column_names)
    marks = [(f"{name}: {quote}", quote) for name, quote in zip(names, quotes, strict=True)]
    path.write_text(_spelled(rows, marks, "{", ", ", "}\n"))


def _write_xml(rows: pa.Table, path: Path) -> None:
    marks = [(f"<{name}>", f"</{name}>") for name in rows.column_names]
    lines = _spelled(rows, marks, "<row>", "", "</row>\n")
    path.write_text(f"<rows>{lines}</rows>")


def _write_xlsx(rows: pa.Table, path: Path) -> None:
    """openpyxl would take minutes over the cells, so it makes only the parts around them."""
    text, number = ('<c t="inlineStr"><is><t>', "</t></is></c>"), ("<c><v>", "</v></c>")
    marks = [number if field.type in (pa.int64(), pa.float64()) else text for field in rows.schema]
    header = "".join(name.join(text) for name in rows.column_names)
    sheet = (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
        f"<row>{header}</row>{_spelled(rows, marks, '<row>', '', '</row>')}</sheetData></worksheet>"
    )
    openpyxl.Workbook().save(path)
    with zipfile.ZipFile(path) as empty:
        parts = {name: empty.read(name) for name in empty.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, content in (parts | {"xl/worksheets/sheet1.xml": sheet.encode()}).items():
            book.writestr(name, content)


def _spelled(rows: pa.Table, marks: list[tuple[str, str]], opening: str, between: str, closing: str) -> str:
    """No value needs escaping."""
    cells = (
        pc.binary_join_element_wise(before, column, after, "")
        for column, (before, after) in zip(_texts(rows), marks, strict=True)
    )
    lines = pc.binary_join_element_wise(opening, pc.binary_join_element_wise(*cells, between), closing, "")
    return "".join(lines.to_pylist())


def _texts(rows: pa.Table) -> list[pa.ChunkedArray]:
    return [column.cast(pa.string()) for column in rows.columns]


WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "csv": csv.write_csv,
    "jsonl": _write_json,
    "xml": _write_xml,
    "xlsx": _write_xlsx,
    "parquet": pq.write_table,
    "avro": _write_avro,
    "sqlite": _write_sqlite,
}
