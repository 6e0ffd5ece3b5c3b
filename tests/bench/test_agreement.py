from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from benchmarks.agreement import differences, digest_source, digest_stored
from benchmarks.workloads import WORKLOADS, nested

ORDERS = nested(2).take(np.arange(0, 100_000, 500))  # the end of January and the start of February


def compare(rows):
    stored = [{"period": f"{row['placed_at']:%Y-%m}", **row} for row in rows]
    schema = ORDERS.schema.append(pa.field("period", pa.string()))
    found = digest_stored([pa.RecordBatch.from_pylist(stored, schema)], ORDERS.schema, "period")
    return differences(digest_source([ORDERS], ORDERS.schema, "placed_at"), found)


def test_the_order_of_rows_and_of_map_entries_is_no_difference():
    rows = [{**row, "attributes": row["attributes"][::-1]} for row in reversed(ORDERS.to_pylist())]

    assert compare(rows) == []


def test_wider_types_and_numbered_periods_are_no_difference():
    wider = {"total": pa.decimal128(38, 2), "placed_at": pa.timestamp("us")}
    stored = ORDERS.cast(
        pa.schema({field.name: wider.get(field.name, field.type) for field in ORDERS.schema})
    )
    stored = stored.append_column("period", pc.add(pc.month(ORDERS["placed_at"]), 202400))

    found = digest_stored([stored], ORDERS.schema, "period")

    assert found == digest_source([ORDERS], ORDERS.schema, "placed_at")
    assert sorted(found) == [202401, 202402]


@pytest.mark.parametrize("column", ORDERS.schema.names)
def test_two_rows_that_swap_one_value_are_a_difference(column):
    first, *others = rows = ORDERS.to_pylist()
    other = next(row for row in others if row[column] != first[column])
    first[column], other[column] = other[column], first[column]

    assert compare(rows) == ["202401 has other values"]


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row["customer"]["address"].update(city=None),
        lambda row: row["items"][-1].update(quantity=99),
        lambda row: row["_headers"].reverse(),
        lambda row: row.update(total=row["total"] + Decimal("0.01")),
    ],
)
def test_one_small_change_is_a_difference(change):
    rows = ORDERS.to_pylist()
    change(rows[-1])

    assert compare(rows) == ["202402 has other values"]


def test_a_repeated_row_cannot_stand_in_for_a_lost_one():
    rows = ORDERS.to_pylist()

    assert compare([rows[1], *rows[1:]]) == ["202401 has other values"]


def test_a_row_in_the_wrong_partition_is_a_difference():
    rows = ORDERS.to_pylist()
    rows[0]["period"] = "1999-12"

    assert compare(rows)[0] == "199912 has 1 rows instead of 0"


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_a_copy_is_the_same_each_time_and_later_than_the_one_before(workload):
    first, second = workload.batches(2)

    assert second.equals(workload.copy(1))
    assert pc.max(first[workload.event_time]).as_py() < pc.min(second[workload.event_time]).as_py()
