import math
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

TEXT, LONG, DOUBLE, DATE = pa.string(), pa.int64(), pa.float64(), pa.date32()
LOCAL, ZONED = pa.timestamp("us"), pa.timestamp("us", "UTC")


def column_file(values, separator=","):
    return f"id{separator}v\n" + "".join(f'{n}{separator}"{value}"\n' for n, value in enumerate(values))


def read_column(folder, values, options=None, known=None, separator=","):
    column = folder.read(column_file(values, separator), options, known and {"v": known})["v"]
    return column.type, column.to_pylist()


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["1", "-20", "", "NA", " 7 ", "n/a"], LONG, [1, -20, None, None, 7, None]),
        ([str(2**63 - 1), str(-(2**63))], LONG, [2**63 - 1, -(2**63)]),
        (["1.5", "2", "+.5", "1e3", "-2.5E-3", "1.e2"], DOUBLE, [1.5, 2, 0.5, 1000, -0.0025, 100]),
        (["1.234", "2.500"], DOUBLE, [1.234, 2.5]),
        (["0.30000000000000004", "0.10000000000000001", "5e-324"], DOUBLE, [0.1 + 0.2, 0.1, 5e-324]),
        (["1.5", "Infinity", "-inf"], DOUBLE, [1.5, math.inf, -math.inf]),
        (["1.234,50", "7", "1.000", "0,5"], DOUBLE, [1234.5, 7, 1000, 0.5]),
        (["1,234.50", "1,000", "12,34,567.5"], DOUBLE, [1234.5, 1000, 1234567.5]),
        (["1,234,567", "1,000", "5"], LONG, [1234567, 1000, 5]),
        (["1\xa0234,5", "\u22127,25"], DOUBLE, [1234.5, -7.25]),
        (["1'234'567", "\u22127"], LONG, [1234567, -7]),
        (["99999999999999.99", "1"], pa.decimal128(38, 2), [Decimal("99999999999999.99"), 1]),
        (["9007199254740993", ".5"], pa.decimal128(38, 1), [9007199254740993, Decimal("0.5")]),
        (["true", "FALSE", "NA"], pa.bool_(), [True, False, None]),
        (["2024-02-29", "NA", "0001-01-01"], DATE, [date(2024, 2, 29), None, date.min]),
        (["03/04/2025", "13/4/2025"], DATE, [date(2025, 4, 3), date(2025, 4, 13)]),
        (["03/04/2025", "4/13/2025"], DATE, [date(2025, 3, 4), date(2025, 4, 13)]),
        (["03.04.2025", "2025/4/3", "3-Apr-2025", "Thu, April 3rd, 2025"], DATE, [date(2025, 4, 3)] * 4),
        (["2025-04-03 09:30", "2025-04-03"], LOCAL, [datetime(2025, 4, 3, 9, 30), datetime(2025, 4, 3)]),
        (["4/13/2025 12:05 AM", "2025-04-13T00:05:00.0000000"], LOCAL, [datetime(2025, 4, 13, 0, 5)] * 2),
        (
            ["2025-04-03T09:30:00Z", "2025-04-03 15:00:00+05:30", "2025-04-03 09:30:00 UTC"],
            ZONED,
            [datetime(2025, 4, 3, 9, 30, tzinfo=UTC)] * 3,
        ),
        (["", ""], pa.null(), [None, None]),
    ],
)
def test_a_column_takes_the_type_of_all_its_values(folder, values, kind, expected):
    assert read_column(folder, values) == (kind, expected)


@pytest.mark.parametrize(
    "values",
    [
        ["98765", "01234"],
        ["1", "12345678901234567890"],
        ["1", str(2**63)],
        ["+4930123", "+4930124"],
        ["DE", "NA"],
        ["NA", "NA"],
        ["Nan", "Inf"],
        ["1", "0x1F"],
        ["12E3", "45E6"],
        ["1.5", "1e999"],
        ["1.5", "1e-999"],
        ["1.5", "0." + "123456789" * 5],
        ["192.168.100.200", "10.100.100.100"],
        ["030 123 456", "171 234 567"],
        ["1.5", "1,5"],
        ["true", "1"],
        ["2025-02-28", "2025-02-29"],
        ["2025-01-01", "0000-00-00"],
        ["13/04/2025", "04/13/2025"],
        ["03/04/25", "13/04/25"],
        ["2025-04-03T09:30:00Z", "2025-04-03T09:30:00"],
        ["9999-04-03T09:30:00.123456789"],
        ["20250403", "2025-04-03"],
    ],
)
def test_values_that_a_type_would_change_stay_text(folder, values):
    assert read_column(folder, values) == (TEXT, values)


def test_nanoseconds_are_kept(folder):
    column = folder.read(column_file(["1970-01-01T00:00:01.123456789Z"]))["v"]
    assert column.type == pa.timestamp("ns", "UTC")
    assert column.cast(LONG).to_pylist() == [1_123_456_789]


def test_null_values_apply_to_text_and_to_numbers(folder):
    table = folder.read('a,b\nDE,1\nNA,-999\n"n,a",-\n', {"null.values": '["NA", "n,a", "-", "-999"]'})
    assert table.to_pydict() == {"a": ["DE", None, None], "b": [1, None, None]}


def test_a_column_that_turns_to_text_late_loses_nothing(folder):
    values = [f"{number}.50" for number in range(200_000)] + ["unknown"]
    assert read_column(folder, values) == (TEXT, values)


@pytest.mark.parametrize(
    ("value", "separator", "key", "answers"),
    [
        ("03/04/2025", ",", "date.order", {"dmy": date(2025, 4, 3), "mdy": date(2025, 3, 4)}),
        ("1,234", ",", "decimal.separator", {".": 1234, ",": 1.234}),
        ("1.234", ";", "decimal.separator", {".": 1.234, ",": 1234}),
        ("1,2", ",", "decimal.separator", {".": "1,2", ",": 1.2}),
    ],
)
def test_an_ambiguous_value_is_asked_about_and_the_answer_settles_it(folder, value, separator, key, answers):
    message = folder.refusal(column_file(["", value], separator))
    assert f"line 3: '{value}' in column 'v'" in message and f"`{key}`" in message
    for answer, expected in answers.items():
        assert read_column(folder, [value], {key: answer}, separator=separator)[1] == [expected]


def test_other_columns_settle_an_ambiguous_one(folder):
    table = folder.read("a;b;c;d\n03/04/2025;13/04/2025;1.234;2,5\n")
    assert table.to_pylist() == [{"a": date(2025, 4, 3), "b": date(2025, 4, 13), "c": 1234, "d": 2.5}]


def test_a_date_that_contradicts_the_given_order_is_refused(folder):
    assert "'13/04/2025'" in folder.refusal(column_file(["03/04/2025", "13/04/2025"]), {"date.order": "mdy"})


@pytest.mark.parametrize(
    ("values", "known", "kind", "expected"),
    [
        (["1", "NA", "03/04/2025"], TEXT, TEXT, ["1", "NA", "03/04/2025"]),
        (["1", "2"], DOUBLE, DOUBLE, [1, 2]),
        (["1.0", "2"], LONG, LONG, [1, 2]),
        (["1.5"], LONG, DOUBLE, [1.5]),
        (["1.234"], LONG, DOUBLE, [1.234]),
        (["007"], LONG, TEXT, ["007"]),
        (["9007199254740993"], DOUBLE, LONG, [9007199254740993]),
        (["1.5", "2"], pa.decimal128(5, 2), pa.decimal128(5, 2), [Decimal("1.50"), 2]),
        (["1.505"], pa.decimal128(5, 2), DOUBLE, [1.505]),
        (["1000"], pa.decimal128(5, 2), LONG, [1000]),
        (["NA", ""], DATE, DATE, [None, None]),
        ([""], pa.list_(LONG), pa.list_(LONG), [None]),
        (["2025-04-03"], LOCAL, LOCAL, [datetime(2025, 4, 3)]),
        (["2025-04-03 00:00"], ZONED, LOCAL, [datetime(2025, 4, 3)]),
    ],
)
def test_a_known_type_is_taken_only_if_every_value_fits(folder, values, known, kind, expected):
    assert read_column(folder, values, known=known) == (kind, expected)


def test_column_types_overrule_the_values(folder):
    options = {"column.types": "a:text, b:integer, c:decimal(10, 2)"}
    table = folder.read("a,b,c\n1,007,1.5\n2,+8,NA\n", options)
    assert table.to_pydict() == {"a": ["1", "2"], "b": [7, 8], "c": [Decimal("1.50"), None]}


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("integer", "x"),
        ("integer", "2.5"),
        ("integer", "2.125"),
        ("decimal(4,2)", "100"),
        ("decimal(4,2)", "0.125"),
    ],
)
def test_a_value_that_does_not_fit_the_asked_type_is_named(folder, kind, value):
    assert f"line 3: '{value}'" in folder.refusal(column_file(["1", value]), {"column.types": f"v:{kind}"})


@pytest.mark.parametrize("spelling", ["{!r}", "{:.17g}", "{:.18e}"])
def test_printed_doubles_come_back_bit_for_bit(folder, rng, spelling):
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randint(-9, 9) for _ in range(2000)]
    if spelling == "{!r}":
        numbers += filter(math.isfinite, struct.unpack("2000d", rng.randbytes(16000)))
    assert read_column(folder, map(spelling.format, numbers)) == (DOUBLE, numbers)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S", "%m-%d-%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S"])
def test_timestamps_come_back_from_common_spellings(folder, rng, spelling):
    moments = [datetime(1900, 1, 1) + timedelta(seconds=rng.randrange(2**33)) for _ in range(2000)]
    assert read_column(folder, [moment.strftime(spelling) for moment in moments]) == (LOCAL, moments)


def test_no_mix_of_values_and_known_type_crashes_or_changes_a_number(folder, rng):
    pieces = ["0", "1", "12", "345", "000", "9" * 9, "0" * 20, ".", ",", "-", "+", "e", " ", "NA", "inf"]
    targets = [None, LONG, DOUBLE, pa.decimal128(38, 9), pa.decimal128(6, 3), DATE, pa.bool_()]
    options = {"decimal.separator": ".", "csv.first.row.as.header": "true", "date.order": "dmy"}
    for _ in range(400):
        values = ["".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(rng.randint(1, 2))]
        kind, read = read_column(folder, values, options, rng.choice(targets))
        for written, value in zip(values, read, strict=True):
            if kind == TEXT:
                assert value == written
            elif value is None:
                assert written.strip() in ("", "NA")
            elif kind != DATE:
                exact = Decimal(written.replace(",", "").replace(" ", ""))
                assert exact in (Decimal(str(value)), Decimal(f"{value:.17g}"), Decimal(f"{value:.19g}")), (
                    values
                )
