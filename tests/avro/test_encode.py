import json
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import avro.schema
import fastavro
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from avro_cases import record
from reservoir.avro.decode import Decoder
from reservoir.avro.encode import Encoder
from reservoir.avro.infer import avro_schema
from reservoir.errors import ReservoirError

pytestmark = pytest.mark.filterwarnings("ignore::avro.errors.IgnoredLogicalType")

LONG_TEXT = "more than twelve bytes"
ODD_NAMES = ["a$1", "a#1", "a_1", "2nd", "größe", "grüße", "end ", "end", ""]


def round_trip(rows, name="t"):
    schema = avro_schema(rows.schema, name)
    fastavro.parse_schema(schema)
    avro.schema.parse(json.dumps(schema))
    decoded = Decoder(schema).decode(Encoder(schema).encode(rows))
    assert decoded.errors == {}
    decoded.rows.validate(full=True)
    return decoded.rows


def column(kind, *values):
    return pa.array([*values, None, *values] * 3, kind)


@pytest.mark.parametrize(
    "array",
    [
        column(pa.null()),
        column(pa.bool_(), True, False),
        column(pa.int8(), -128, 127),
        column(pa.uint16(), 65535),
        column(pa.uint32(), 2**32 - 1),
        column(pa.uint64(), 2**64 - 1, 0),
        column(pa.float16(), 1.5, 65504.0),
        column(pa.large_string(), "é", ""),
        column(pa.string_view(), LONG_TEXT, ""),
        column(pa.large_binary(), b"\xff"),
        column(pa.binary_view(), LONG_TEXT.encode()),
        column(pa.binary(0), b""),
        column(pa.binary(3), b"abc"),
        column(pa.decimal32(5, 2), Decimal("-1.28")),
        column(pa.decimal64(18, 0), Decimal(10**18 - 1)),
        column(pa.decimal128(3, -2), Decimal("1.23e4")),
        column(pa.decimal128(5, 5), Decimal("0.00012")).view(pa.decimal128(2, 5)),
        column(pa.decimal256(76, 0), Decimal(1 - 10**76)),
        column(pa.date64(), date(9999, 12, 31)),
        column(pa.time32("s"), time(23, 59, 59)),
        column(pa.time64("ns"), time(1, 2, 3, 4)),
        column(pa.timestamp("s"), datetime(9999, 12, 31)),
        column(pa.timestamp("s", "Asia/Tokyo"), 86400),
        column(pa.timestamp("ns", "-03:00"), 2**63 - 1),
        column(pa.duration("s"), timedelta(days=-3)),
        column(pa.duration("ns"), 2**63 - 1),
        column(pa.large_list(pa.int16()), [1, None], []),
        column(pa.list_(pa.float32(), 2), [1, 2], [None, 3]),
        column(pa.list_view(pa.string()), ["a"], ["b", "c"]),
        column(pa.large_list_view(pa.int8()), [1], [2, 3]),
        column(pa.list_(pa.dictionary(pa.int8(), pa.string())), ["a", None, "a"]),
        column(pa.map_(pa.large_string(), pa.uint8()), {"a": 1, "b": None}, {}),
        column(pa.struct({"a b": pa.struct({"int": pa.binary(1)})}), {"a b": {"int": b"x"}}, {"a b": None}),
        column(pa.string(), "a", "b").dictionary_encode(),
        column(pa.string(), "a", "b").dictionary_encode(null_encoding="encode"),
        column(pa.string_view(), LONG_TEXT, "b").dictionary_encode(),
        pc.run_end_encode(column(pa.int64(), 1, 1, 2)),
        column(pa.json_(), '{"a": 1}'),
        pa.ExtensionArray.from_storage(
            pa.fixed_shape_tensor(pa.int8(), [2]), column(pa.list_(pa.int8(), 2), [1, 2])
        ),
    ],
    ids=lambda array: str(array.type),
)
def test_any_arrow_column_comes_back_with_the_same_values(array):
    rows = pa.record_batch({"c": array})

    for part in (rows, rows[1:-1], rows[:0]):
        assert round_trip(part).to_pylist() == part.to_pylist()


@pytest.mark.parametrize(
    ("array", "value"),
    [
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
        (pa.array([{1: "a"}], pa.map_(pa.int8(), pa.string())), [{"key": 1, "value": "a"}]),
        (pa.array([(1, -2, 3)], pa.month_day_nano_interval()), {"months": 1, "days": -2, "nanoseconds": 3}),
    ],
)
def test_types_that_avro_lacks_come_back_in_an_equal_form(array, value):
    assert round_trip(pa.record_batch({"c": array}))["c"].to_pylist() == [value]


@pytest.mark.parametrize("topic", ["orders.v1-eu", "9", "", "int", "größe"])
def test_any_names_are_made_legal_and_come_back_unchanged(topic):
    rows = pa.record_batch({name: [index] for index, name in enumerate(ODD_NAMES)})

    assert round_trip(rows, topic).equals(rows)


def test_a_field_does_not_depend_on_the_other_columns():
    def fields(names):
        return avro_schema(pa.schema(dict.fromkeys(names, pa.int64())), "t")["fields"]

    assert fields(ODD_NAMES) == [fields([name])[0] for name in ODD_NAMES]
    assert fields(["a$1", "a_1"]) == [
        {"name": "a_1_8d77277f", "type": ["null", "long"], "default": None, "reservoir.name": "a$1"},
        {"name": "a_1", "type": ["null", "long"], "default": None},
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [([("a", pa.int8())] * 2, "two columns"), ([("u", pa.dense_union([pa.field("a", pa.int8())]))], "`u`")],
)
def test_columns_that_avro_cannot_hold_are_refused(fields, cause):
    with pytest.raises(ReservoirError, match=cause):
        avro_schema(pa.schema(fields), "t")


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("long", [1, 2, None], "null"),
        ("null", [None, None, 1], "only null"),
        ("int", [1, 2, 2**31], "2147483648"),
        ("long", [1.0, 2.0, 2.5], "2.5"),
        (["null", "float"], [None, None, 0.1], "without loss"),
        ({"type": "enum", "name": "e", "symbols": ["a"]}, ["a", "a", "z"], "'z' is not one of the symbols a"),
        ({"type": "fixed", "name": "f", "size": 1}, [b"a", b"b", b"cc"], "fixed_size_binary"),
        ({"type": "array", "items": "long"}, [[1, 2, 3], [], [None]], "null"),
        (["null", {"type": "array", "items": "long"}], [None, None, 1], "requires a list"),
        (["null", record("p", x="int")], [None, None, 1], "requires a struct"),
        (["long", "string"], [{"long": 1}, {"string": "a"}, {"long": 1, "string": "a"}], "more than one"),
        (["long", "string"], [{"long": 1}, {"string": "a"}, {}], "no branch"),
        (
            ["null", {"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"}],
            [None, None, "x"],
            "UUID",
        ),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 80},
            ["1", "2", "2.5"],
            "'2.5' does not fit",
        ),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 1},
            list(map(Decimal, [1, 9, 10])),
            "decimal",
        ),
        ({"type": "bytes", "logicalType": "big-decimal"}, ["1", "2", "many"], "not a finite number"),
        (["null", "row"], [None, '{"c": null}', '{"c": 5}'], "5 is not a valid row"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_field_and_row(kind, values, cause):
    with pytest.raises(ReservoirError, match=f"field `c` of row 2 .*{cause}"):
        Encoder(record(c=kind)).encode(pa.record_batch({"c": values}))


def test_what_lies_under_a_null_struct_is_ignored():
    hidden = pa.StructArray.from_arrays([pa.array([2**40, 1])], ["x"], mask=pa.array([True, False]))

    encoded = Encoder(record(c=["null", record("p", x="int")])).encode(pa.record_batch({"c": hidden}))

    assert encoded.to_pylist() == [b"\0", b"\2\2"]


def test_columns_are_matched_by_name_and_none_is_dropped():
    encoder = Encoder(record(a="long", b="long", c=["null", "long"]))

    assert encoder.encode(pa.record_batch({"b": [2], "a": [1]})).to_pylist() == [b"\2\4\0"]
    with pytest.raises(ReservoirError, match="no field for the column `d`"):
        encoder.encode(pa.record_batch({"a": [1], "b": [2], "d": [3]}))
