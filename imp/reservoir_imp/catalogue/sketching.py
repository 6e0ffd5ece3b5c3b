"""Adds rows to the sketches of their columns."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

import duckdb
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reservoir.errors import ReservoirError
from reservoir_imp.catalogue.parts import Part
from reservoir_imp.catalogue.sketches import Array, Counts, Distribution, Frequencies

TOP = 10
CELLS = 2**22  # in a batch
LONG_BATCH = 2**17  # rows. Shorter batches cost more for each value


class Sketch(msgspec.Struct):
    part: Part
    count: int = 0
    nulls: int = 0  # counted only among the items of lists. Elsewhere they are the other rows
    frequencies: Frequencies = msgspec.field(default_factory=Frequencies)
    distribution: Distribution = msgspec.field(default_factory=Distribution)
    ends: tuple[str, ...] = ()  # the least and the greatest, of text and decimals
    labels: dict[int, str] = {}  # of the top hashes
    unit: str = ""  # Arrow's type, of a time

    def add(self, arrays: Sequence[pa.Array]) -> None:
        """`arrays` are what the part's SQL gave."""
        if self.part.in_list:
            arrays = [pc.list_flatten(array, recursive=True) for array in arrays]
            self.nulls += arrays[0].null_count
        values = arrays[0]
        self.count += len(values) - values.null_count
        if self.part.family == "struct" or len(values) == values.null_count:
            return
        if len(arrays) == 1:
            self._add_numbers(values.drop_null())
        else:
            hashes = arrays[1].filter(values.is_valid()) if values.null_count else arrays[1]
            self._add_hashed(values.drop_null(), hashes.to_numpy())
            self.distribution.add(Counts.of(arrays[2].drop_null().to_numpy()))

    def _add_numbers(self, values: pa.Array) -> None:
        endless: float = np.inf
        if self.part.family == "time":
            self.unit, endless = str(values.type), 2 ** (values.type.bit_width - 1) - 1
            values = values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())
        counts = Counts.of(values.to_numpy())
        finite = slice(
            np.searchsorted(counts.values, -endless, "right"), np.searchsorted(counts.values, endless)
        )
        self.distribution.add(Counts(counts.values[finite], counts.counts[finite]))
        self.frequencies.add(_by_bits(counts) if pa.types.is_floating(values.type) else counts)

    def _add_hashed(self, values: pa.Array, hashes: Array) -> None:
        self.frequencies.add(Counts.of(hashes))
        self.labels = {
            key: self.labels[key]
            if key in self.labels
            else _text(values[int(np.argmax(hashes == key))].as_py())
            for key in self.frequencies.top(TOP).values.tolist()
        }
        ends = [*self.ends, *map(_text, pc.min_max(values).as_py().values())]
        ends.sort(key=Decimal if self.part.family == "decimal" else str)
        self.ends = (ends[0], ends[-1])


def _by_bits(doubles: Counts) -> Counts:
    """As integers of the same order, with one zero and one NaN, since no NaN equals another."""
    first_nan = int(np.searchsorted(doubles.values, np.nan))
    values, counts = doubles.values[: first_nan + 1] + 0.0, doubles.counts[: first_nan + 1].copy()
    values[first_nan:], counts[first_nan:] = np.nan, doubles.counts[first_nan:].sum()
    return Counts(flipped(values.view(np.int64)), counts)


def flipped(bits: Array) -> Array:
    """Puts the bits of negative doubles in order. It is its own inverse."""
    return np.where(bits < 0, bits ^ (2**63 - 1), bits)


def _text(value: Any) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def add_rows(
    sketches: Sequence[Sketch], rows: duckdb.DuckDBPyRelation, expected: int, stop: threading.Event | None
) -> int:
    """Gives the number of rows. If many are `expected`, a wide table is scanned a few columns at a time."""
    count, width = 0, CELLS // min(max(expected, 1), LONG_BATCH)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:  # sorting frees the interpreter
        for start in range(0, len(sketches), width):
            count = _scan(sketches[start : start + width], rows, threads, stop)
    return count


def _scan(
    sketches: Sequence[Sketch],
    rows: duckdb.DuckDBPyRelation,
    threads: ThreadPoolExecutor,
    stop: threading.Event | None,
) -> int:
    """Each batch is added while the next is read."""
    select = [sql for sketch in sketches for sql in sketch.part.select]
    scan = rows.project(", ".join(f"{sql} AS c{number}" for number, sql in enumerate(select)))
    lists = any(sketch.part.in_list for sketch in sketches)  # which may hold any number of items
    count, adding = 0, iter(list[None]())
    for batch in scan.to_arrow_reader(
        LONG_BATCH // 8 if lists else min(CELLS // len(sketches), 4 * LONG_BATCH)
    ):
        if stop and stop.is_set():
            raise ReservoirError("Profiling was stopped.")
        list(adding)
        arrays, count = iter(batch.columns), count + len(batch)
        adding = threads.map(
            Sketch.add, sketches, [[next(arrays) for _ in each.part.select] for each in sketches]
        )
    list(adding)
    return count
