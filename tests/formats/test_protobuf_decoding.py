import random
from decimal import Decimal

import pyarrow as pa
import pytest

from formats_support import EVERYTHING, message_class, proto3
from reservoir.protobuf.compiling import link
from reservoir.protobuf.decode import ProtobufDecoder

SCALARS = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], (-(2**31), -1, 0, 2**31 - 1)),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], (-(2**63), -1, 0, 300, 2**63 - 1)),
    **dict.fromkeys(["uint32", "fixed32"], (0, 2**32 - 1)),
    **dict.fromkeys(["uint64", "fixed64"], (0, 2**63, 2**64 - 1)),
    **dict.fromkeys(["float", "double"], (0, -1.5, float("inf"))),
    "bool": (False, True),
    "string": ("", "a", "größe 😀" * 3),
    "bytes": (b"", b"\xff\0"),
}
FIELDS = " ".join(
    f"{label} {kind} {label}_{kind}_ = {3 * number + step};".replace(" _", " plain_", 1 if not label else 0)
    for number, kind in enumerate(SCALARS)
    for step, label in enumerate(["", "optional", "repeated"], 1)
)
ROW = proto3(
    f"message Row {{ Inner one = 1; repeated Inner many = 2; map<int32, Inner> by_id = 3; map<string, bool> flags = 4; "
    f"oneof choice {{ Inner left = 5; string right = 6; Inner third = 70000; }} }} message Inner {{ {FIELDS} }}"
)


def decode(text, bodies, columns=None):
    """Rows by their message's index, and errors."""
    decoder = ProtobufDecoder(link(text, ()), columns or {}, tells_types=False)
    decoded = decoder.decode(pa.array([b"\0" + body for body in bodies], pa.binary()), skip=0)
    rows = {}
    for indices, batch in decoded.groups:
        batch.validate(full=True)
        rows |= zip(indices.tolist(), batch.to_pylist(maps_as_pydicts="strict"), strict=True)
    assert sorted([*rows, *decoded.errors]) == list(range(len(bodies)))
    return rows, decoded.errors


def random_row(chance):
    def inner():
        fields = {}
        for kind in chance.sample(list(SCALARS), 3):
            fields[f"{chance.choice(['plain', 'optional'])}_{kind}_"] = chance.choice(SCALARS[kind])
            fields[f"repeated_{kind}_"] = chance.choices(SCALARS[kind], k=chance.choice([0, 2, 20]))
        return fields

    fields = {
        "one": inner(),
        "many": [inner() for _ in range(chance.randrange(3))],
        "by_id": {chance.randrange(-1, 2): inner()},
        "flags": {chance.choice("ab"): chance.random() < 0.5},
        **chance.choice([{"left": inner()}, {"right": "x"}, {"third": inner()}]),
    }
    return message_class(ROW, "shop.Row")(**dict(chance.sample(list(fields.items()), 3))).SerializeToString()


def expected(message):
    def plain(value):
        return expected(value) if hasattr(value, "DESCRIPTOR") else value

    row = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            row[field.name] = {key: plain(value[key]) for key in value}
        elif field.is_repeated:
            row[field.name] = list(map(plain, value))
        else:
            row[field.name] = (
                None if field.has_presence and not message.HasField(field.name) else plain(value)
            )
    return row


def damaged(chance, body):
    at = chance.randrange(len(body) + 1)
    return body[:at] + chance.choice(
        [b"", chance.randbytes(1) + body[at + 1 :], chance.randbytes(3) + body[at:]]
    )


@pytest.mark.parametrize("seed", range(2))
def test_rows_equal_those_of_googles_parser_also_when_messages_are_concatenated(seed):
    chance, row = random.Random(seed), message_class(ROW, "shop.Row")
    bodies = [b"".join(random_row(chance) for _ in range(chance.randrange(5))) for _ in range(300)]

    assert decode(ROW, bodies) == (dict(enumerate(expected(row.FromString(body)) for body in bodies)), {})


@pytest.mark.parametrize("seed", range(2))
def test_damage_to_most_messages_touches_no_other(seed):
    chance, row = random.Random(seed), message_class(ROW, "shop.Row")
    bodies = [
        damaged(chance, random_row(chance)) if index % 5 else random_row(chance) for index in range(1000)
    ]

    rows, errors = decode(ROW, bodies)

    assert len(errors) > 300
    assert all(index % 5 for index in errors)
    for index, found in rows.items():
        found.pop("_unknown_fields", None)
        wanted = expected(row.FromString(bodies[index]))
        assert found == wanted or "nan" in str(wanted)


def test_damage_inside_well_known_types_touches_no_other_message():
    chance = random.Random(0)
    body = message_class(EVERYTHING, "shop.Order")(
        at={"seconds": 2**33, "nanos": 7},
        took={"seconds": 1},
        extra={"a": 1},
        parent={"id": 1},
        day={"year": 2024, "month": 1, "day": 31},
        price={"value": b"\1\2", "scale": 2},
        state=-1,
    ).SerializeToString()

    rows, errors = decode(EVERYTHING, [body, *(damaged(chance, body) for _ in range(3000)), body])

    assert len(errors) > 1000
    assert rows[0] == rows[3001]
    assert rows[0].pop("_unknown_fields") is None
    assert rows[0] == decode(EVERYTHING, [body])[0][0]


def test_proto2_has_defaults_groups_and_required_fields():
    text = """syntax = "proto2";
    message Row { required int32 id = 1; optional string unit = 2 [default = "kg"]; optional int32 n = 3;
      repeated group Part = 4 { optional int32 size = 1; } repeated int32 loose = 5; }"""
    body = message_class(text, "Row")(id=0, part=[{"size": 2}, {}], loose=[1, 2]).SerializeToString()

    assert decode(text, [body, b""]) == (
        {0: {"id": 0, "unit": "kg", "n": None, "part": [{"size": 2}, {"size": None}], "loose": [1, 2]}},
        {1: "field `id`: it is required, but absent"},
    )


def test_fields_that_the_schema_lacks_are_kept_and_a_wrong_encoding_is_refused():
    rows, errors = decode(
        proto3("message Row { int32 id = 1; }"), [b"\x08\x01\x10\x07", b"\x08\x02", b"\x0a\x00"]
    )

    assert rows == {
        0: {"id": 1, "_unknown_fields": [{"parent": "", "bytes": b"\x10\x07"}]},
        1: {"id": 2, "_unknown_fields": None},
    }
    assert errors[2].startswith("field `id`: the value is not encoded as")


def test_a_decimal_is_never_rounded_and_columns_can_give_it_room():
    order, numbers = message_class(EVERYTHING, "shop.Order"), [(15, 1), (10**20, 21), (1, 19), (10**30, 0)]
    bodies = [
        order(rate={"value": digits.to_bytes(16), "scale": scale}).SerializeToString()
        for digits, scale in numbers
    ]

    rows, errors = decode(EVERYTHING, bodies)
    texts, _ = decode(EVERYTHING, bodies, {"rate": "string"})

    assert [row["rate"] for row in rows.values()] == [Decimal("1.5"), Decimal("0.1")]
    assert all("does not fit decimal(38,18)" in errors[index] for index in (2, 3))
    assert [Decimal(row["rate"]) for row in texts.values()] == [
        Decimal(f"{n}e-{scale}") for n, scale in numbers
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"at": {"seconds": 253_402_300_800}},
        {"at": {"nanos": -1}},
        {"day": {"year": 2023, "month": 2, "day": 29}},
    ],
)
def test_a_time_that_does_not_exist_is_refused(fields):
    body = message_class(EVERYTHING, "shop.Order")(**fields).SerializeToString()
    assert "out of range" in decode(EVERYTHING, [body])[1][0]


def test_a_map_may_be_spelt_out_as_confluents_registry_does():
    entry = "message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }"
    text = proto3(f"message Row {{ repeated .shop.Row.CountsEntry counts = 1; {entry} }}")

    assert decode(text, [b"\x0a\x05\x0a\x01a\x10\x02"]) == ({0: {"counts": {"a": 2}}}, {})


def test_a_message_inside_itself_is_json_however_deep_and_a_bottomless_one_is_refused():
    text, bodies = proto3("message Tree { map<string, Tree> named = 1; Tree next = 2; }"), [b""]
    tree = message_class(text, "shop.Tree")
    for _ in range(300):
        bodies.append(
            message_class(proto3("message M { bytes b = 2; }"), "shop.M")(
                b=bodies[-1] or b"\x18\0"
            ).SerializeToString()
        )

    rows, errors = decode(
        text, [tree(named={"a": {"next": {}}}).SerializeToString(), bodies[50], bodies[300]]
    )

    assert rows[0] == {"named": {"a": '{"named":{},"next":{"named":{}}}'}, "next": None}
    assert rows[1]["next"].count("next") == 49
    assert list(errors) == [2]
