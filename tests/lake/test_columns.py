"""Whatever writers come, in whatever order, every value keeps a column of its own."""

import random

import pyarrow as pa
import pytest

from reservoir import ReservoirError
from reservoir.fields import with_aliases
from reservoir.lake.columns import MOST_COLUMNS, merge
from reservoir.lake.rows import Rows, arrange, table_schema
from reservoir.lake.types import describe

NAMES = ["a", "A", "b", "c d", "c_d", "_offset", "a__string"]


def random_type(chance, counter, depth):
    """A type, and a value of it whose leaves are unlike any other."""
    kind = chance.choice(["long", "string", "double"] + ["struct", "list", "map"] * (depth < 2))
    if kind == "struct":
        fields, value = random_fields(chance, counter, depth + 1)
        return pa.struct(fields), value
    if kind in ("list", "map"):
        item, value = random_type(chance, counter, depth + 1)
        return (
            (pa.list_(item), [value, None]) if kind == "list" else (pa.map_(pa.string(), item), [("", value)])
        )
    number = next(counter)
    return {
        "long": (pa.int32(), number),
        "string": (pa.string(), str(number)),
        "double": (pa.float32(), number + 0.5),
    }[kind]


def random_fields(chance, counter, depth=0):
    fields, values = [], {}
    for name in chance.sample(NAMES, chance.randint(1, 4)):
        kind, values[name] = random_type(chance, counter, depth)
        fields.append(with_aliases(pa.field(name, kind), chance.sample(NAMES, chance.randint(0, 2))))
    return fields, values


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [
            leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)
        ]
    return [repr(value)] if value else []


@pytest.mark.parametrize("seed", range(150))
def test_merging_loses_no_value_and_moves_none(seed):
    chance, counter = random.Random(seed), iter(range(1, 10**6))
    columns, written = (), []
    for schema_id in chance.sample(range(1, 50), 6):
        fields, value = random_fields(chance, counter)
        batch = pa.RecordBatch.from_pylist([{}, value], pa.schema(fields)).slice(1)
        rows = Rows.convert(describe(fields, schema_id), batch.columns, {"_offset": pa.array([0])})
        columns = merge(columns, rows.fields)
        written.append((rows, value, arrange(rows, columns)))

    schema = table_schema(columns)
    assert len({name.lower() for name in schema.names}) == len(schema)
    for rows, value, first in written:
        last = arrange(rows, columns)
        assert last.schema.types == schema.types[:-1]
        assert sorted(leaves(last.to_pylist())) == sorted(leaves(value))
        for name in first.schema.names:
            assert leaves(last[name].to_pylist()) == leaves(first[name].to_pylist())


def test_columns_cannot_multiply_without_end():
    fields = [
        pa.field("by_user", pa.struct([(f"user{number}", pa.int64()) for number in range(MOST_COLUMNS + 1)]))
    ]

    with pytest.raises(ReservoirError, match="by_user"):
        merge((), describe(fields))
