"""For tests of the Spark engine: DuckDB as the oracle, and a real cluster on loopback."""

from contextlib import contextmanager

import pyarrow as pa
from msgspec.structs import replace

from reservoir.access.principal import OWNER
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.relations import Relations
from reservoir.spark.engine import collect
from spark_cases import ROWS


def with_spark(project, **settings):
    return Project(project.root, replace(project.settings, spark=replace(project.settings.spark, **settings)))


@contextmanager
def awkward_tables(project, folder):
    """`t` lies in three files and `u` in one. `held` and `arrow` are in memory."""
    with connect(project, OWNER) as database:
        for file, span in {"t0": "0, 20", "t1": "20, 40", "t2": "40, 60", "u": "100, 115"}.items():
            database.execute(f"COPY ({ROWS.replace('SPAN', span)}) TO '{folder}/{file}.parquet'")
        database.execute(f"""
            CREATE VIEW t AS FROM read_parquet('{folder}/t*.parquet');
            CREATE VIEW u AS FROM '{folder}/u.parquet';
            CREATE TEMP TABLE held AS {ROWS.replace("SPAN", "200, 210")};
            CREATE MACRO twice(x) AS x * 2;
            CREATE MACRO recent(since) AS TABLE FROM t WHERE id > since;
            SET VARIABLE shift = 2.5
        """)
        database.register("arrow", pa.table({"k": [1, 2, None], "word": ["a", None, "c"]}))
        yield Relations(project, database, committed=True, prune=False)


def assert_same(ours, theirs, ordered=False):
    assert ours.schema == theirs.schema
    rows = [[_comparable(column) for column in table.columns] for table in (ours, theirs)]
    rows = [list(map(repr, zip(*columns, strict=True))) for columns in rows]
    assert (rows[0] if ordered else sorted(rows[0])) == (rows[1] if ordered else sorted(rows[1]))


def _comparable(column):
    """Python's dates and times hold less than Arrow's."""
    if pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type):
        column = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return column.to_pylist()


def assert_like_duckdb(relations, sql):
    assert_same(collect(relations, sql), relations.database.sql(sql).to_arrow_table(), sql.endswith(";"))
