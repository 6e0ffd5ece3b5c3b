"""Reads one sheet of a workbook as the CSV that it stands for, so that both find their table alike."""

import logging
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError
from reservoir_connectors.files.csv_reader import csv_table
from reservoir_connectors.files.kinds import numbers_of
from reservoir_connectors.files.limits import BLOCK_BYTES, FREE_EXPANSION_BYTES
from reservoir_connectors.files.options import ReadOptions
from reservoir_connectors.files.sheet_cells import Cells, column_number
from reservoir_connectors.files.spool import Spool
from reservoir_connectors.files.table import typed_rows
from reservoir_connectors.files.unpack import seekable
from reservoir_connectors.files.workbook import Sheet, Workbook

log = logging.getLogger(__name__)

_DAMAGE = (
    zipfile.BadZipFile,
    ParseError,
    ExpatError,
    LookupError,
    ValueError,
    RuntimeError,
    pa.ArrowException,
)
_NOTE_LINES = 10
_GRID_CELLS = 2**18


def read_xlsx(
    path: Path, file: IO[bytes], options: ReadOptions, known: pa.Schema
) -> Iterator[pa.RecordBatch]:
    with seekable(file) as whole, Spool[pa.RecordBatch]() as spool:
        try:
            book = Workbook(path, whole, options.max_expansion)
            cells = Cells(book)
            if (sheet := _sheet(book, cells, options.sheet)) is None:
                return
            for found in cells.read(sheet):
                spool.append(found, found.nbytes)
            grid = _Grid(path, spool, cells.merges, options)
        except _DAMAGE as error:
            raise ReservoirError(
                f"Cannot read {path} as a workbook: {error}. If it is damaged or incomplete, copy it again."
            ) from None
        as_csv = replace(options, separator=",", quote='"', escape="")
        if table := csv_table(path, grid.texts, as_csv):
            yield from typed_rows(replace(table, separator="", pointed=grid.pointed), options, known)


def _sheet(book: Workbook, cells: Cells, asked: str | None) -> Sheet | None:
    def listed(sheets: Iterable[Sheet]) -> str:
        return ", ".join(repr(sheet.name) for sheet in sheets)

    if asked:
        choices = {str(number): sheet for number, sheet in enumerate(book.sheets, 1)}
        choices |= {sheet.name.strip().casefold(): sheet for sheet in book.sheets}
        if asked.casefold() not in choices:
            raise ReservoirError(
                f"{book.path} has no sheet {asked!r}. Set `xlsx.sheet` to one of {listed(book.sheets)}."
            )
        return choices[asked.casefold()]
    if len(book.sheets) == 1:
        return book.sheets[0]
    starts = {sheet: start for sheet in book.sheets if (start := next(cells.read(sheet), None))}
    shown = [sheet for sheet in starts if not sheet.is_hidden] or list(starts)
    shown = [sheet for sheet in shown if not _is_note(starts[sheet])] or shown
    if len(shown) > 1:
        raise ReservoirError(
            f"{book.path} has data in the sheets {listed(shown)}. Set `xlsx.sheet` to one of them."
        )
    if skipped := [sheet for sheet in starts if sheet not in shown]:
        log.warning("%s: %s are hidden or hold only a note, and are not read.", book.path, listed(skipped))
    return shown[0] if shown else None


def _is_note(start: pa.RecordBatch) -> bool:
    """A few lines in one column, with a sentence among them."""
    has_sentence = pc.any(pc.match_substring_regex(start["text"], r"\pL+ \S+ \pL")).as_py()
    return len(start) <= _NOTE_LINES and len(start["column"].unique()) == 1 and has_sentence


class _Grid:
    """A sheet's filled cells as one line of CSV for each row. Columns with nothing in them are left out."""

    def __init__(
        self, path: Path, cells: Iterable[pa.RecordBatch], merges: list[str], options: ReadOptions
    ) -> None:
        self._cells, self._options = cells, options
        used, pointed, count, self._height = set(), set(), 0, 0
        for found in cells:
            used.update(found["column"].unique().to_pylist())
            pointed.update(found["column"].filter(found["point"]).unique().to_pylist())
            count, self._height = count + len(found), found["row"][-1].as_py()
        self._columns = np.array(sorted(used), np.int64)
        self.pointed = set(np.searchsorted(self._columns, list(pointed)).tolist())
        if self._height * len(used) > max(FREE_EXPANSION_BYTES, count * options.max_expansion):
            raise ReservoirError(
                f"{path} has {count:,} cells spread over {self._height:,} rows and {len(used):,} columns. "
                "If that is one table, raise `file.max.expansion`."
            )
        spans = np.array([_span(merge) for merge in merges], np.int64).reshape(-1, 4)
        self._merges = spans[np.isin(spans[:, 1], self._columns)]

    def texts(self) -> Iterator[bytes]:
        """In blocks as long as a CSV file's, since each block costs some time for every column."""
        block = bytearray()
        for lines in self._lines():
            block += lines
            if len(block) >= BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        if block:
            yield bytes(block)

    def _lines(self) -> Iterator[bytes]:
        width, top = len(self._columns), 1
        above = pa.nulls(width, pa.string())
        self._group_rows = (self._options.header_rows or 1) - 1
        for found in self._cells:
            rows = numbers_of(found["row"])
            while top <= rows[-1]:
                bottom = min(top + max(_GRID_CELLS // width, 1), rows[-1] + 1)
                part = found[np.searchsorted(rows, top) : np.searchsorted(rows, bottom)]
                values = pa.concat_arrays([above, self._quoted(part["text"])])
                places = self._places(part, top, bottom)
                grid = values.take(pa.array(places.ravel(), mask=places.ravel() < 0))
                yield _joined(grid, width)
                above, top = grid[-width:], bottom

    def _quoted(self, texts: pa.Array) -> pa.Array:
        texts = pc.utf8_trim(texts, " \t") if self._options.trim else texts
        return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")

    def _places(self, part: pa.RecordBatch, top: int, bottom: int) -> np.ndarray:
        """For each cell of these rows, its index among the row above and `part`, or -1."""
        width = len(self._columns)
        places = np.full((bottom - top + 1, width), -1)
        places[0] = np.arange(width)
        columns = np.searchsorted(self._columns, numbers_of(part["column"]))
        places[numbers_of(part["row"]) - top + 1, columns] = np.arange(len(part)) + width
        merges = self._merges[(self._merges[:, 0] < bottom) & (self._merges[:, 2] >= top)]
        # A heading that spans several columns belongs to the name of each.
        groups = (np.flatnonzero((places[1:] >= 0).sum(axis=1) > 1) + 1)[: self._group_rows]
        self._group_rows -= len(groups)
        for first_row, first_column, last_row, last_column in merges.tolist():
            row, (left, right) = (
                max(first_row - top + 1, 0),
                np.searchsorted(self._columns, [first_column, last_column + 1]),
            )
            places[row : last_row - top + 2, left : right if row in groups else left + 1] = places[row, left]
        return places[1:]


def _span(merge: str) -> tuple[int, int, int, int]:
    corners = re.findall(r"([A-Z]+)\$?([0-9]{1,7})", merge)
    (left, top), (right, bottom) = corners[0], corners[-1]
    return int(top), column_number(left), int(bottom), column_number(right)


def _joined(grid: pa.Array, width: int) -> bytes:
    lines = pc.binary_join(
        pa.ListArray.from_arrays(np.arange(0, len(grid) + 1, width), grid.fill_null("")), ","
    )
    return (
        bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()) + b"\n"
    )
