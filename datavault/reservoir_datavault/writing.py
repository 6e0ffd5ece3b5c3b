"""Phase one of a build: the rows of a query become files of an entity's table."""

import json
from binascii import hexlify
from collections.abc import Generator, Iterable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np
import pyarrow as pa
from deltalake.transaction import AddAction
from duckdb.sqltypes import UHUGEINT
from msgspec.structs import replace

from reservoir.lake.columns import Column, Columns, Type, merge
from reservoir.lake.facts import Facts
from reservoir.lake.files import SORTED_ROW_GROUP, stage_parts
from reservoir.lake.rows import Rows, arrange
from reservoir.lake.snapshot import Snapshot
from reservoir.lake.storage import Folder
from reservoir.lake.table import Table
from reservoir.lake.types import describe
from reservoir.query.relations import Relations
from reservoir_datavault.stored import SYSTEM

PERIOD = "all"  # rows lie by key, not by time
_PARTS_PER_FILE = 512


@dataclass(frozen=True)
class Staged:
    head: Snapshot  # with the columns that the files need
    columns: dict[str, int]  # each column's place among the table's
    files: list[AddAction]
    rows: int


@dataclass(frozen=True)
class _Writer:
    """Writes batches as files. It can be sent to Spark's executors."""

    folder: Folder
    facts: Facts
    fields: Mapping[str, Column]
    packed: Set[str]

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> list[AddAction]:
        columns = self.facts.columns
        arranged = (_arranged(batch, self.fields, self.packed, columns) for batch in batches if len(batch))
        with closing(_ahead(arranged)) as parts:
            return [
                stage_parts(
                    self.folder, self.facts, PERIOD, chain([first], islice(parts, _PARTS_PER_FILE - 1))
                )
                for first in parts
            ]


def stage(
    table: Table, sorted_by: str, digest: str, relations: Relations, sql: str, on_spark: bool
) -> Staged:
    """Create the table if need be. The rows of `sql` are in the order of their column `sorted_by`.

    `digest` names the column whose hashes hardly repeat. Packed hashes are stored as text.
    """
    relation = relations.database.sql(sql)
    packed = {
        column for column, kind in zip(relation.columns, relation.types, strict=True) if kind == UHUGEINT
    }
    batches = (relation.limit(0) if on_spark else relation).to_arrow_reader(SORTED_ROW_GROUP)
    own = [
        field.with_type(pa.string()) if field.name in packed else field
        for field in batches.schema
        if field.name not in SYSTEM
    ]

    def with_columns(facts: Facts) -> Facts:
        fields = _fitted(facts.columns, own)
        columns = merge(facts.columns, tuple(fields.values()))
        order, hashes = (columns[_places(columns, fields)[name]].name for name in (sorted_by, digest))
        return replace(facts, columns=columns, sorted_by=order, digests=(hashes,))

    head = table.amend(Facts(f"view {table.name}"), with_columns)
    fields = _fitted(head.facts.columns, own)
    write = _Writer(head.folder, head.facts, fields, packed)
    files = write(batches)
    if on_spark:  # there were no rows to write here
        from reservoir.spark.engine import each_partition

        files = list(chain.from_iterable(each_partition(relations, sql, write)))
    rows = sum(json.loads(file.stats)["numRecords"] for file in files)
    return Staged(head, _places(head.facts.columns, fields), files, rows)


def _arranged(
    batch: pa.RecordBatch, fields: Mapping[str, Column], packed: Set[str], columns: Columns
) -> pa.Table:
    system = {"_offset": pa.nulls(len(batch), pa.int64())}  # a hub's rows have no position
    system |= {column: batch[column] for column in SYSTEM if column in batch.schema.names}
    values = (_in_hexadecimal(batch[column]) if column in packed else batch[column] for column in fields)
    return pa.table(arrange(Rows.convert(tuple(fields.values()), values, system), columns))


def _in_hexadecimal(hashes: pa.Array) -> pa.Array:
    """Packed hashes come as Arrow's 128-bit decimals, whose bytes are the digests'."""
    (valid, digests), count = hashes.buffers(), hashes.offset + len(hashes)
    ends = np.arange(0, 32 * count + 1, 32, dtype=np.int32)
    buffers = [valid, pa.py_buffer(ends), pa.py_buffer(hexlify(digests[: 16 * count]))]
    return pa.Array.from_buffers(pa.string(), len(hashes), buffers, offset=hashes.offset)


def _fitted(columns: Columns, fields: Sequence[pa.Field]) -> dict[str, Column]:
    """A table's columns never change their type, so a rebuild with another type takes a numbered one."""
    types: dict[str, list[Type]] = {}
    for column in columns:
        types.setdefault(column.label, []).append(column.type)
    fitted = {}
    for field in fields:
        for label in chain([field.name], (f"{field.name}__{number}" for number in count(2))):
            (fitted[field.name],) = described = describe([field.with_name(label)])
            (alone,) = merge((), described)
            if all(kind == alone.type for kind in types.setdefault(label, [alone.type])):
                break
    return fitted


def _places(columns: Columns, fields: Mapping[str, Column]) -> dict[str, int]:
    first = {column.label: place for place, column in reversed([*enumerate(columns)])}
    return {name: first[field.label] for name, field in fields.items()}


def _ahead(parts: Iterable[pa.Table]) -> Generator[pa.Table, None, None]:
    """DuckDB makes the next part while this one is written."""
    remaining = iter(parts)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, remaining, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield part
