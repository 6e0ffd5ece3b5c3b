import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from sql_clients import connect

# Each is the same SQL for both servers.
VALUES = {
    "bool": ["true", "false"],
    "int2": ["-32768"],
    "int4": ["2147483647"],
    "int8": ["-9223372036854775808", "0"],
    "float4": ["1.5", "NaN"],
    "float8": ["0.1", "-Infinity", "NaN", "1e+300", "2"],
    "text": ["", "NULL", 'é "{a,b}" \\', " "],
    "numeric(38, 10)": ["0", "-0.0000000001", "10000", "9999999999999999999999999999.9999999999", "-1.5"],
    "numeric(5, 0)": ["0", "-10000"],
    "numeric(3, 3)": ["0.001", "-0.5"],
    "date": ["2024-02-29", "0001-01-01", "12345-01-01", "infinity", "-infinity"],
    "time": ["00:00:00", "23:59:59.000001"],
    "timestamp": ["1969-12-31 23:59:59.5", "9999-12-31 23:59:59.999999", "infinity", "-infinity"],
    "timestamptz": ["2024-02-29 12:30:00+02", "0001-01-01 00:00:00.01+00", "1969-12-31 23:59:59.5+00"],
    "interval": ["1 year 2 months 3 days 04:05:06.7", "-36:00:00.000001", "0 seconds"],
    "uuid": ["f81d4fae-7dec-11d0-a765-00a0c91e6bf6"],
    "bytea": ["\\x00ff5c", ""],
    "json": ['{"a": [1, null]}'],
}


def on_the_wire(link, sql, binary):
    result = link.execute(sql, binary=binary).pgresult
    return [
        (result.ftype(column), [result.get_value(row, column) for row in range(result.ntuples)])
        for column in range(result.nfields)
    ]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("who", ["owner", "user"])
def test_values_and_arrays_of_them_are_the_bytes_that_postgresql_sends(port, alice, postgres, binary, who):
    def cell(kind, row):
        texts = [f"'{value}'::{kind}" for value in VALUES[kind]] + [f"NULL::{kind}"] * 6
        array = [f"ARRAY[{', '.join(texts[:6])}]", f"'{{}}'::{kind}[]", f"NULL::{kind}[]"][row % 3]
        return texts[row] if kind == "json" else f"{texts[row]}, {array}"

    rows = (f"({row}, {', '.join(cell(kind, row) for kind in VALUES)})" for row in range(6))
    sql = f"select * from (values {', '.join(rows)}) as t order by 1"
    with connect(port.owner if who == "owner" else alice.url) as ours, postgres.admin.connect() as theirs:
        theirs.execute("set timezone = 'UTC'")
        for found, expected in zip(
            on_the_wire(ours, sql, binary), on_the_wire(theirs, sql, binary), strict=True
        ):
            assert found == expected


@pytest.mark.parametrize("binary", [False, True])
def test_types_that_postgresql_lacks_arrive_as_the_nearest(link, binary):
    expected = {
        "sum(1::bigint)": Decimal(1),
        "18446744073709551615::ubigint": Decimal(2**64 - 1),
        "255::utinyint": 255,
        "'2024-01-01 00:00:00.123456789'::timestamp_ns": datetime(2024, 1, 1, 0, 0, 0, 123456),
        "make_timestamp_ns(1500)::timestamptz_ns": datetime(1970, 1, 1, 0, 0, 0, 1, tzinfo=UTC),
        "'2024-01-01'::timestamp_s": datetime(2024, 1, 1),
        "make_timestamp_ns(1500)::time_ns": time(0, 0, 0, 1),
        "{a: 'nan'::double, b: 'x'::blob}": {"a": "NaN", "b": "eA=="},
        "map {'k': [1]}": {"k": [1]},
        "[[1], [2, 3]]": [[1], [2, 3]],
        "[1, 2]::int[2]": [1, 2],
        "'b'::enum('a', 'b')": "b",
        "'101'::bit": "101",
        "null": None,
    }
    assert link.execute(f"select {', '.join(expected)}", binary=binary).fetchone() == tuple(expected.values())


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_parameters_come_back_as_they_went(link, mark):
    values = [
        *(None, True, -5, 2**40, 10**30, 0.1, float("inf"), "", "é\\'", b"\x00\\x'\xff"),
        *(
            Decimal("-1234567890123456789012345678.0123456789"),
            Decimal("0.00"),
            date(2024, 2, 29),
            time(1, 2, 3, 4),
        ),
        datetime(2024, 1, 2, 3, 4, 5, 6),
        datetime(2024, 1, 2, 3, 4, 5, tzinfo=timezone(timedelta(hours=-3))),
        *(
            timedelta(days=3, microseconds=5),
            timedelta(hours=-1),
            UUID(int=7),
            [1, None, 3],
            [date(2024, 1, 1)],
        ),
    ]
    assert link.execute(f"select {', '.join([mark] * len(values))}", values).fetchone() == tuple(values)


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_a_parameter_is_a_value_whatever_it_holds(link, mark):
    chance = random.Random(seed := 14)
    pieces = [
        "'",
        '"',
        "\\",
        "$1",
        "$$",
        "--",
        "/*",
        ";",
        ")",
        "\n",
        "é",
        " or true",
        "public.staff",
        "version()",
    ]
    values = ["".join(chance.choices(pieces, k=6)) for _ in range(100)]
    marks = ", ".join([mark] * len(values))

    assert link.execute(f"select '$1', {marks} -- $2", values).fetchone() == ("$1", *values), seed
    assert link.execute(f"select {marks} from pg_database", values).fetchone() == tuple(values), seed
    sql = f"select id from staff where name = any({mark}) and id = any({mark}) limit {mark}"
    assert link.execute(sql, [[*values, "cy"], [1, 3], 5]).fetchall() == [(3,)], seed
