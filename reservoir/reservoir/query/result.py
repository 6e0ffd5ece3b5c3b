"""What a query gives."""

from collections.abc import Iterator
from typing import Protocol

import duckdb
import pyarrow as pa

from reservoir.query.channel import BATCH_ROWS
from reservoir.query.sql import listed, name


class Result(Protocol):
    """It runs when it is read, which must be inside the query's block."""

    @property
    def notes(self) -> list[str]: ...

    @property
    def types(self) -> list[str]:
        """The columns' types in DuckDB. No row is read for them."""
        ...

    @property
    def relation(self) -> duckdb.DuckDBPyRelation:
        """For `formats`, or to compute on. A guarded result is then held whole."""
        ...

    def arrow(self) -> pa.Table: ...

    def batches(self) -> pa.RecordBatchReader:
        """The rows as they come, without holding them all. Use nothing else of a result that is read so."""
        ...


class LocalResult:
    def __init__(self, relation: duckdb.DuckDBPyRelation, notes: list[str]) -> None:
        self.relation, self.notes = relation, notes
        self.types = list(map(str, relation.types))

    def arrow(self) -> pa.Table:
        return self.relation.to_arrow_table()

    def batches(self) -> pa.RecordBatchReader:
        reader = self.relation.to_arrow_reader(BATCH_ROWS)
        return pa.RecordBatchReader.from_batches(reader.schema, batches_of(reader))


def as_relation(
    database: duckdb.DuckDBPyConnection, rows: pa.Table, types: list[str]
) -> duckdb.DuckDBPyRelation:
    """Arrow lacks some of DuckDB's types, and names may repeat, so both are put back."""
    columns = (
        f"CAST(c{number} AS {database.sqltype(kind)}) AS {name(label)}"
        for number, (label, kind) in enumerate(zip(rows.column_names, types, strict=True))
    )
    database.register("the result", rows.rename_columns([f"c{number}" for number in range(len(types))]))
    return database.sql(f'SELECT {listed(columns)} FROM "the result"')


def batches_of(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    try:
        yield from reader
    except OSError as error:  # Arrow's stream hands DuckDB's errors on as this
        raise duckdb.Error(str(error)) from None
