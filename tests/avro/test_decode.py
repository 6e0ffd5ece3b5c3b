import json
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from avro_cases import decode, long, mutate, record, seeded, write
from reservoir.avro.decode import Decoder
from reservoir.avro.encode import Encoder
from reservoir.errors import ReservoirError
from reservoir.fields import aliases_of, default_of

LAST_DAY = datetime(9999, 12, 31, 23, 59, 59)
ENUM = {"type": "enum", "name": "a.Suit", "symbols": ["clubs", "hearts"]}
CHAIN = record("Link", value="long", next=["null", "Link"])


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("schema", "kind", "value"),
    [
        ("null", pa.null(), None),
        ("int", pa.int32(), -1),
        ("float", pa.float32(), 0.5),
        (ENUM, pa.string(), "hearts"),
        ({"type": "fixed", "name": "f", "size": 2}, pa.binary(2), b"ab"),
        (["bytes", "null"], pa.binary(), b"\xff"),
        (logical("int", "date"), pa.date32(), date(9999, 12, 31)),
        (logical("int", "time-millis"), pa.time32("ms"), time(23, 59, 59, 999000)),
        (logical("long", "time-micros"), pa.time64("us"), time(23, 59, 59, 999999)),
        (logical("long", "timestamp-millis"), pa.timestamp("ms", "UTC"), LAST_DAY.replace(tzinfo=UTC)),
        (logical("long", "timestamp-micros"), pa.timestamp("us", "UTC"), LAST_DAY.replace(tzinfo=UTC)),
        (logical("long", "local-timestamp-millis"), pa.timestamp("ms"), LAST_DAY),
        (logical("long", "local-timestamp-micros"), pa.timestamp("us"), LAST_DAY),
        (logical("string", "uuid"), pa.string(), str(uuid.UUID(int=5))),
        (logical("bytes", "decimal", precision=38, scale=2), pa.decimal128(38, 2), Decimal("-1.28")),
        (logical("bytes", "decimal", precision=39), pa.decimal256(39, 0), Decimal(128)),
    ],
)
def test_each_type_has_its_arrow_type(schema, kind, value):
    rows = decode(schema, write(schema, value)).rows

    assert rows.schema.types == [kind]
    assert rows.to_pylist() == [{"value": value}]


@pytest.mark.parametrize(
    ("schema", "kind"),
    [
        (logical("long", "fortnights"), pa.int64()),
        (logical("string", "date"), pa.string()),
        (logical("bytes", "decimal"), pa.binary()),
        (logical("bytes", "decimal", precision=2, scale=3), pa.binary()),
        (logical("fixed", "decimal", name="f", size=1, precision=3), pa.binary(1)),
        (logical("fixed", "duration", name="f", size=11), pa.binary(11)),
    ],
)
def test_an_unknown_or_invalid_logical_type_is_its_underlying_type(schema, kind):
    assert Decoder(schema).schema.types == [kind]


@pytest.mark.parametrize(
    ("unscaled", "scale", "text"),
    [(-1230, 2, "-12.30"), (7, 9, "0.000000007"), (5, -3, "5E+3"), (1, 2**31 - 1, "1E-2147483647")],
)
def test_a_big_decimal_keeps_its_digits_and_its_scale(unscaled, scale, text):
    schema = logical("bytes", "big-decimal")
    raw = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    message = write("bytes", write("bytes", raw) + long(scale))

    decoded = decode(schema, message, write("bytes", b"\x08a"))

    assert decoded.rows["value"].to_pylist() == [text]
    assert list(decoded.errors) == [1]
    assert Encoder(schema).encode(decoded.rows).to_pylist() == [message]


def test_union_branches_go_by_short_name_unless_it_is_shared():
    union = ["null", "long", ENUM, record("a.P", x="int"), record("b.P", x="int")]

    assert Decoder(union).schema.field("value").type.names == ["long", "Suit", "a.P", "b.P"]


@pytest.mark.parametrize(
    ("kind", "bad", "reason"),
    [
        ("long", b"\x80", "ends too early"),
        ("long", b"\xff" * 9 + b"\x02", "malformed"),
        ("int", long(2**31), "out of range"),
        ("boolean", b"\2", "out of range"),
        (logical("int", "time-millis"), long(86_400_000), "out of range"),
        (["null", "long"], long(2), "no branch"),
        (["null", "long", "string"], long(-1), "no branch"),
        (ENUM, long(2), "no symbol"),
        ("string", long(2**40), "length"),
        ("string", b"\2\xff", "UTF-8"),
        (array("string"), b"\2\2\xff\0", "UTF-8"),
        (array("long"), long(2**40), "count"),
        (array("null"), long(2**40) + b"\0", "count"),
        (array(record("empty")), (long(9000) * 1000) + b"\0", "count"),
        (array(array("null")), long(1000) + (long(9000) + b"\0") * 1000 + b"\0", "count"),
        ({"type": "map", "values": "null"}, b"\6\2a\2b\2a\0", "same key twice"),
        (logical("bytes", "decimal", precision=2), write("bytes", bytes([100])), "more digits"),
        (logical("bytes", "decimal", precision=2), write("bytes", b"\1" + bytes(16)), "more digits"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_value_is_rejected_with_its_field_and_cause(kind, bad, reason):
    decoded = decode(record(outer=record("o", inner=kind)), b"\0", bad, b"\0")

    assert decoded.rows.num_rows == 2
    assert list(decoded.errors) == [1]
    assert decoded.errors[1].startswith("field `outer.inner`: ")
    assert reason in decoded.errors[1]


def test_messages_that_are_too_long_or_shorter_than_their_frame_are_rejected():
    decoded = Decoder("long").decode(pa.array([b"frame\2\0\0", b"fr", b"frame\2", b""]), skip=5)

    assert decoded.rows["value"].to_pylist() == [1]
    assert "2 of the message's bytes lie after the last field" in decoded.errors[0]
    assert list(decoded.errors) == [0, 1, 3]


def test_a_character_split_between_two_messages_rejects_both():
    assert list(decode("string", b"\2\xc3", b"\2\xa9", b"\2a").errors) == [0, 1]


def test_arrays_may_come_in_several_blocks_with_or_without_sizes():
    blocks = long(-2) + long(2) + long(1) + long(2) + long(1) + long(3) + long(0)

    assert decode(array(array("long")), long(1) + blocks + long(0)).rows["value"].to_pylist() == [[[1, 2, 3]]]
    assert decode(array("long"), blocks).rows["value"].to_pylist() == [[1, 2, 3]]


def test_a_large_map_is_read_whole():
    schema, value = {"type": "map", "values": "int"}, {f"key{n}": n for n in range(50_000)}

    assert dict(decode(schema, write(schema, value)).rows["value"][0].as_py()) == value


def test_no_messages_give_no_rows_and_no_fields_give_empty_rows():
    schema = record(a=array("string"), m={"type": "map", "values": ENUM}, n=["null", "double"])

    assert decode(schema).rows.num_rows == 0
    assert len(Encoder(schema).encode(decode(schema).rows, b"frame")) == 0
    assert Encoder(record()).encode(decode(record(), b"", b"").rows, b"f").to_pylist() == [b"f", b"f"]


def test_rows_outlive_later_calls():
    decoder = Decoder(record(n="long", s="string"))

    first = decoder.decode(pa.array([b"\2\2a"])).rows
    decoder.decode(pa.array([b"\4\2b"]))

    assert first.to_pylist() == [{"n": 1, "s": "a"}]


@pytest.mark.parametrize(
    ("kind", "default", "value"),
    [
        ("long", 7, 7),
        (["null", "string"], "x", "x"),
        ("bytes", "\u00ff", b"\xff"),
        (logical("int", "date"), 1, date(1970, 1, 2)),
        (logical("bytes", "decimal", precision=4, scale=2), "\x01\x00", Decimal("2.56")),
        (["long", "string"], "x", {"long": None, "string": "x"}),
        ({"type": "map", "values": array(ENUM)}, {"k": ["hearts"]}, [("k", ["hearts"])]),
        (record("p", x="double"), {"x": 1}, {"x": 1.0}),
        (["null", "long"], None, None),
        ("long", "seven", None),
        ("long", True, None),
        ("int", 2**31, None),
        ("float", 1e300, None),
        (logical("int", "time-millis"), -1, None),
        (record("p", x="double"), {}, None),
    ],
)
def test_nested_fields_carry_aliases_and_the_defaults_that_fit(kind, default, value):
    field = {"name": "new", "type": kind, "aliases": ["old"], "default": default}
    schema = record(items=array(["null", {"type": "record", "name": "item", "fields": [field]}]))

    found = decode(schema).rows.schema.field("items").type.value_type.field("new")

    assert aliases_of(found) == ["old"]
    assert (default_of(found) is None) if value is None else (default_of(found).to_pylist() == [value])


def doubling(levels):
    return (
        record(f"r{levels}", a=doubling(levels - 1), b=f"r{levels - 1}") if levels else record("r0", a="int")
    )


def nesting(levels):
    schema = "int"
    for _ in range(levels):
        schema = array(schema)
    return schema


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("integer", "`integer` is not defined"),
        (None, "not a type"),
        ({"type": "array"}, "`items` is missing"),
        ({"type": "record", "name": "r", "fields": [7]}, "not a field"),
        (
            {"type": "record", "name": "r", "fields": [{"name": "a", "type": "int"}] * 2},
            "`a` appears 2 times",
        ),
        (record(a=ENUM, b=ENUM), "defined twice"),
        (["int", ["null", "long"]], "another union"),
        (["int", "int"], "`int` appears 2 times"),
        ({"type": "fixed", "name": "f", "size": -1}, "size"),
        ({"type": "fixed", "name": "f", "size": 2**16 + 1}, "size"),
        (doubling(40), "columns"),
        (nesting(101), "levels"),
        (nesting(5000), "levels"),
    ],
)
def test_an_invalid_schema_is_refused_with_the_cause(schema, cause):
    with pytest.raises(ReservoirError, match=cause):
        Decoder(schema)


def test_the_recursive_part_becomes_json_that_encodes_back_to_the_same_bytes():
    fixed = {"type": "fixed", "name": "Id", "size": 1}
    side = [
        "null",
        "bytes",
        "string",
        fixed,
        record("Not", of="Tree"),
        array("Tree"),
        {"type": "map", "values": ENUM},
    ]
    schema = record("Tree", side=side)
    leaves = [{"side": each} for each in (b"\xe9\xe9", "é", ("Id", b"\0"), None, {"k": "clubs"})]
    message = write(schema, {"side": [{"side": ("Not", {"of": {"side": leaves}})}]})

    rows = decode(schema, message).rows

    [text] = rows["side"][0]["array"].as_py()
    assert [each["side"] for each in json.loads(text)["side"]["Not"]["of"]["side"]["array"]] == [
        {"bytes": "éé"},
        {"string": "é"},
        {"Id": "\0"},
        None,
        {"map": {"k": "clubs"}},
    ]
    assert Encoder(schema).encode(rows).to_pylist() == [message]


def test_recursion_is_bounded_and_a_deeper_message_costs_only_itself():
    deep, *too_deep = (b"\0\2" * links + b"\0\0" for links in (67, 68, 1_000_000))

    decoded = decode(CHAIN, *too_deep, deep)

    assert decoded.errors == dict.fromkeys([0, 1], "field `next`: values nest more than 200 levels deep")
    assert Encoder(CHAIN).encode(decoded.rows).to_pylist() == [deep]


def test_mutated_recursive_messages_leave_their_neighbours_alone():
    rng = seeded(0)
    schema = record("Tree", name="string", suit=ENUM, gaps=array("null"), kids=array("Tree"))
    leaf = {"name": "é", "suit": "clubs", "gaps": [None], "kids": []}
    good = write(schema, {**leaf, "kids": [leaf, {**leaf, "kids": [leaf]}]})
    messages = [each for _ in range(2000) for each in (good, mutate(rng, good))]

    decoded = decode(schema, *messages)

    kept = [each for index, each in enumerate(messages) if index not in decoded.errors]
    assert all(index % 2 for index in decoded.errors)
    expected = decode(schema, good).rows.to_pylist()[0]
    assert all(
        row == expected for row, each in zip(decoded.rows.to_pylist(), kept, strict=True) if each == good
    )
