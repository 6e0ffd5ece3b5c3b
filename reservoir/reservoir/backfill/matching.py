"""Telling by their values which rows of files are stored already, where their offsets are not known."""

from collections.abc import Sequence

import duckdb
import numpy as np
import numpy.typing as npt
import pyarrow as pa

from reservoir.backfill.converting import offsets_of, placed
from reservoir.lake.columns import KEY_FIELDS, Columns
from reservoir.lake.periods import Numbers
from reservoir.lake.rows import Rows, arrange, merge_all
from reservoir.query.sql import listed, name

_KNOWN = -1


def fingerprints(
    database: duckdb.DuckDBPyConnection,
    columns: Columns,
    files: Sequence[list[Rows]],
    records: list[Rows],
    stored: str,
) -> tuple[list[Numbers], Numbers, Numbers]:
    """A number for each row of each file; then the offsets of the known rows, and such a number for each.

    The known rows are `records` and those of `stored`, which is SQL or empty. Only the columns that both sides
    fill are compared, since a file's format may have given a field another type.
    """
    sides = [*enumerate(files), (_KNOWN, records)]
    batches = [placed(rows, side, offsets_of(rows)) for side, parts in sides for rows in parts if len(rows)]
    columns = merge_all(columns, batches)
    database.register("given", pa.Table.from_batches([arrange(rows, columns) for rows in batches]))
    known = f" UNION ALL BY NAME SELECT * REPLACE ({_KNOWN} AS _partition) FROM ({stored})" if stored else ""
    database.execute(f"CREATE OR REPLACE TEMP TABLE compared AS FROM (FROM given{known}) WHERE NOT _deleted")
    names = [name(column.name) for column in columns if column.label != KEY_FIELDS]
    counted = listed(["true", *(f"count({each})" for each in names)])
    counts = database.sql(f"SELECT {counted} FROM compared GROUP BY _partition = {_KNOWN}").fetchall()
    common = [each for number, each in enumerate(names, 1) if all(side[number] for side in counts)]
    # With nothing to compare by, no row is like another.
    values = listed(common or ["_partition", "_offset"])
    value = f"(md5_number_lower(row({values})::VARCHAR) >> 1)::BIGINT"
    found = database.sql(f"SELECT _partition, _offset, {value} FROM compared ORDER BY 1, 2").to_arrow_table()
    side, offsets, numbers = (column.to_numpy() for column in found.columns)
    database.unregister("given")
    ours, *theirs = np.split(numbers, np.searchsorted(side, np.arange(len(files))))
    return theirs, offsets[: len(ours)], ours


def repeated(values: Numbers, others: Numbers) -> npt.NDArray[np.bool_]:
    """Which of `values` are among `others`, each of which answers for one only."""
    order, others = np.argsort(values, kind="stable"), np.sort(others)
    ordered = values[order]
    earlier = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    found = np.empty(len(values), bool)
    found[order] = earlier < np.searchsorted(others, ordered, "right") - np.searchsorted(others, ordered)
    return found
