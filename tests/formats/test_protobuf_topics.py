import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from formats_support import EVERYTHING, as_protobuf, message_class, proto3
from support import unique
from topics import make_feed

MONEY = proto3("message Money { int64 cents = 1; }")
BILL = proto3('import "money.proto"; message Bill { int64 id = 1; Money total = 2; }')


def test_every_type_arrives_as_itself_in_the_tail_and_the_files(make_project):
    feed, order = make_feed(make_project, 'event_time = "at"'), message_class(EVERYTHING, "shop.Order")
    last = datetime(9999, 12, 31, 23, 59, 59, 999_999, UTC)
    full = order(
        id=-1,
        rank=0,
        big=2**64 - 1,
        state=7,
        cash=False,
        raw=b"\xff",
        weight=0.5,
        lines=[{"sku": "ä", "count": -2, "sizes": [1.5, 2]}],
        counts={"a": 0},
        by_number={-5: {}},
        at=last,
        took=timedelta(seconds=-1.5),
        note={"value": ""},
        extra={"a": [True, None]},
        day={"year": 2024, "month": 2, "day": 29},
        opens={"hours": 23, "nanos": 5000},
        price={"value": (-1234).to_bytes(2, signed=True), "scale": 2},
        rate={"value": b"\x05", "scale": -3},
        parent={"id": 3},
    )
    feed.send(as_protobuf(feed, full), as_protobuf(feed, order()), None)
    expected = {
        "id": (-1, 0),
        "rank": (0, None),
        "big": (2**64 - 1, 0),
        "state": ("7", "NEW"),
        "lines": ([{"sku": "ä", "count": -2, "sizes": [1.5, 2]}], []),
        "counts": ([("a", 0)], []),
        "by_number": ([(-5, {"sku": "", "count": 0, "sizes": []})], []),
        "card": (None, None),
        "voucher": (None, None),
        "cash": (False, None),
        '"at"': (last, None),
        "epoch(took)": (-1.5, None),
        "note": ("", None),
        "extra": ('{"a":[true,null]}', None),
        "day": (date(2024, 2, 29), None),
        "opens": (time(23, 0, 0, 5), None),
        "price::varchar": ("-12.34", None),
        "rate": (Decimal(5000), None),
        "parent->>'id'": ("3", None),
        "raw": (b"\xff", b""),
        "weight": (0.5, 0),
    }

    found = feed.settled(f"select {', '.join(expected)} from {{t}} where not _deleted order by _offset")

    assert dict(zip(expected, zip(*found, strict=True), strict=True)) == expected
    assert feed.values("select _period from {t} where id = -1") == [("9999-12",)]


def test_imports_keys_and_several_message_types_share_a_table(make_project):
    feed = make_feed(make_project)
    text = proto3(
        'import "money.proto"; message Paid { int64 id = 1; Money total = 2; } '
        "message Box { map<string, string> labels = 1; message Lost { string why = 1; } } message Key { int32 n = 1; }"
    )
    paid, lost, key = (
        message_class(text, f"shop.{name}", money=MONEY) for name in ("Paid", "Box.Lost", "Key")
    )
    values = [as_protobuf(feed, paid(id=1, total={"cents": 5})), as_protobuf(feed, lost(why="rain"))]
    feed.send(*values, key=as_protobuf(feed, key(n=4), MessageField.KEY))

    assert feed.settled(
        "select id, total.cents, why, _message_type, _key_fields from {t} order by _offset"
    ) == [
        (1, 5, None, "shop.Paid", {"n": 4}),
        (None, None, "rain", "shop.Box.Lost", {"n": 4}),
    ]


def test_a_field_renamed_under_its_number_is_one_column_whichever_version_comes_first(make_project):
    feed = make_feed(make_project)
    old = message_class(proto3("message Row { int32 id = 1; string name = 2; }"), "shop.Row")
    new = message_class(proto3("message Row { int64 id = 1; string title = 2; bool sold = 3; }"), "shop.Row")
    first, second = as_protobuf(feed, old(id=1, name="a")), as_protobuf(feed, new(id=2**40, title="b"))
    feed.send(second)
    feed.persist()
    feed.send(first)

    assert feed.settled("select id, title, sold from {t} order by id") == [
        (1, "a", None),
        (2**40, "b", False),
    ]
    assert "name" not in feed.rows()[0]


def test_a_schema_registered_as_text_serves_serializers_deserializers_and_tables(make_project):
    feed, subject = make_feed(make_project), unique("money")
    feed.registry.register_schema(subject, Schema(MONEY, "PROTOBUF"))
    references = [SchemaReference("money.proto", subject, 1)]
    schema_id = feed.registry.register_schema(f"{feed.topic}-value", Schema(BILL, "PROTOBUF", references))
    assert feed.values("select id, total.cents from {t}") == []
    bill = message_class(BILL, "shop.Bill", money=MONEY)(id=1, total={"cents": 2})
    config = {"auto.register.schemas": False, "reference.subject.name.strategy": lambda *_: subject}

    feed.send(value := as_protobuf(feed, bill, **config))

    assert int.from_bytes(value[1:5]) == schema_id
    assert feed.settled("select id, total.cents from {t}") == [(1, 2)]
    reader = ProtobufDeserializer(type(bill), {}, type(feed.registry)({"url": feed.project.registry_url()}))
    assert reader(value, SerializationContext(feed.topic, MessageField.VALUE)) == bill


def test_a_corrupt_message_is_a_reject_and_a_topic_may_change_its_format(make_project):
    feed, row = make_feed(make_project), message_class(proto3("message Row { int64 id = 1; }"), "shop.Row")
    good = as_protobuf(feed, row(id=300))
    bad = [good[:-1], good[:5], good[:5] + b"\x02\x08" + good[6:], json.dumps({"id": 1}).encode()]
    feed.send(*bad, good, {"id": 301})

    assert feed.settled("select id from {t} order by id") == [(300,), (301,)]
    assert feed.values("select value from {t}__rejects order by _offset") == [(each,) for each in bad]
