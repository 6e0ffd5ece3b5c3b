"""Whether two sets of rows are the same, whatever their order and physical types."""

from collections.abc import Iterable
from typing import NamedTuple

import duckdb
import pyarrow as pa
from sqlglot import exp


class Month(NamedTuple):
    rows: int
    checksum: int


Digest = dict[int, Month]  # by month, written as 201301; or by day, as 20130131


def digest_source(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, event_time: str, partition: str = "month"
) -> Digest:
    """Digest rows by the UTC month, or day, of their event time."""
    pattern = "%Y%m%d" if partition == "day" else "%Y%m"
    return _digest(batches, schema, f"strftime({_quoted(event_time)}, '{pattern}')", schema)


def digest_stored(batches: Iterable[pa.RecordBatch], schema: pa.Schema, period: str) -> Digest:
    """Digest rows by the partition that holds them, so that a row in the wrong one is a difference."""
    return _digest(
        batches, schema, f"replace({_quoted(period)}, '-', '')", schema.append(pa.field(period, pa.string()))
    )


def differences(expected: Digest, found: Digest) -> list[str]:
    """One phrase for each month that differs."""
    phrases = []
    for month in sorted(expected.keys() | found.keys()):
        wanted, got = expected.get(month, Month(0, 0)), found.get(month, Month(0, 0))
        if wanted.rows != got.rows:
            phrases.append(f"{month} has {got.rows:,} rows instead of {wanted.rows:,}")
        elif wanted.checksum != got.checksum:
            phrases.append(f"{month} has other values")
    return phrases


def _digest(batches: Iterable[pa.RecordBatch], schema: pa.Schema, month: str, read_as: pa.Schema) -> Digest:
    # Arrow's casts refuse to lose digits, so widened columns return to the source's types or fail.
    cast = (batch.select(read_as.names).cast(read_as) for batch in batches)
    values = ", ".join(map(_comparable, schema))
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("SET TimeZone = 'UTC'")
        database.register("batches", pa.RecordBatchReader.from_batches(read_as, cast))
        found = database.sql(f"SELECT {month}, count(*), sum(hash({values})) FROM batches GROUP BY 1")
        return {int(month): Month(rows, checksum) for month, rows, checksum in found.fetchall()}


def _comparable(field: pa.Field) -> str:
    """A map's entries have no order, and Spark does change it."""
    name = _quoted(field.name)
    return f"list_sort(map_entries({name}))" if pa.types.is_map(field.type) else name


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")
