import json
import random
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.serialization import MessageField

from formats_support import as_json, object_of
from reservoir.registry.client import Registered
from reservoir.registry.readers import open_reader
from support import unique
from topics import make_feed

INSTANT = {"type": "string", "format": "date-time"}
ORDER = object_of(
    id="integer",
    price="number",
    at=INSTANT,
    day={"oneOf": [{"type": "null"}, {"type": "string", "format": "date"}]},
    note=["string", "null"],
    state={"enum": ["new", "paid"]},
    lines={"type": "array", "items": {"$ref": "#/$defs/line"}},
    counts={"type": "object", "additionalProperties": {"type": "integer"}},
    either=["string", "integer"],
    parent={"$ref": "#"},
) | {"$defs": {"line": {"allOf": [object_of(sku="string"), object_of(sold="boolean")]}}}
FULL = {
    "id": 1,
    "price": 2,
    "at": "9999-12-31T23:59:59.123456789+01:00",
    "day": "2024-02-29",
    "note": None,
    "state": "new",
    "lines": [{"sku": "a"}],
    "counts": {"ä": 1},
    "either": "1",
    "parent": {"id": 0},
}


def decode(schema, messages, columns=None):
    reader = open_reader(Registered(1, "JSON", json.dumps(schema)), columns or {})
    raw = [b"." + (each if isinstance(each, bytes) else json.dumps(each).encode()) for each in messages]
    decoded, rows = reader.decode(pa.array(raw, pa.binary()), skip=1), {}
    for indices, batch in decoded.groups:
        batch.validate(full=True)
        rows |= zip(indices.tolist(), batch.to_pylist(), strict=True)
    assert sorted([*rows, *decoded.errors]) == list(range(len(messages)))
    return rows, decoded.errors


def test_types_come_from_the_schema_in_the_tail_and_the_files(make_project):
    feed = make_feed(make_project)
    feed.send(as_json(feed, FULL, ORDER), key=as_json(feed, "k", {"type": "string"}, MessageField.KEY))
    expected = {
        "typeof(id)": "BIGINT",
        "typeof(price)": "DOUBLE",
        '"at"': datetime(9999, 12, 31, 22, 59, 59, 123_456, UTC),
        "day": date(2024, 2, 29),
        "typeof(note)": "VARCHAR",
        "state": "new",
        "lines": [{"sku": "a", "sold": None}],
        "counts": [("ä", 1)],
        "either": '"1"',
        "parent->>'id'": "0",
        "_key_fields.value": "k",
    }

    assert feed.settled(f"select {', '.join(expected)} from {{t}}") == [tuple(expected.values())]


def test_a_ref_leads_into_another_subject_and_versions_mix(make_project):
    feed, subject = make_feed(make_project), unique("place")
    feed.registry.register_schema(
        subject, Schema(json.dumps({"$defs": {"p": object_of(since=INSTANT)}}), "JSON")
    )
    placed = object_of(id="number", place={"$ref": "place.json#/$defs/p"})
    references = [SchemaReference("place.json", subject, 1)]
    feed.send(as_json(feed, {"id": 1}, object_of(id="integer")))
    feed.send(
        as_json(feed, {"id": 1.5, "place": {"since": "2020-01-01T00:00:00Z"}}, placed, references=references)
    )

    assert feed.settled("select id, year(place.since) from {t} order by id") == [(1, None), (1.5, 2020)]


def test_values_that_the_schema_does_not_describe_get_columns_and_misfits_are_rejects(make_project):
    feed, schema = make_feed(make_project), object_of(id="integer", user=object_of(name="string"))
    first = as_json(feed, {"id": 1, "more": [1], "user": {"name": "a", "age": 3}}, schema)
    feed.send(first, first[:5] + b'{"id": "2"}', first[:-1], as_json(feed, {"id": 4}, schema))

    assert feed.settled("select id, more, user.age from {t} order by id") == [(1, [1], 3), (4, None, None)]
    [(misfit,), (cut,)] = feed.values("select reason from {t}__rejects order by _offset")
    assert 'Field `id` holds "2", but its type in the schema' in misfit
    assert "not valid JSON" in cut


@pytest.mark.parametrize(
    "value", [{"lines": {}}, {"lines": [1]}, {"counts": []}, {"at": "soon"}, {"id": 1.5}, [1]]
)
def test_a_value_of_another_type_costs_its_message_alone(value):
    rows, errors = decode(ORDER, [FULL, value, FULL])

    assert list(errors) == [1]
    assert rows[0] == rows[2] == decode(ORDER, [FULL])[0][0]


def test_columns_overrule_the_schema_and_a_repeated_map_key_keeps_its_last_value():
    rows, _ = decode(ORDER, [b'{"at": "soon", "counts": {"a": 1, "b": 2, "\\u0061": 3}}'], {"at": "string"})
    assert (rows[0]["at"], dict(rows[0]["counts"]), len(rows[0]["counts"])) == ("soon", {"a": 3, "b": 2}, 2)


def test_a_ref_is_never_fetched_and_its_value_stays_as_text(tmp_path):
    (path := tmp_path / "n.json").write_text('{"type": "integer"}')
    assert decode(object_of(n={"$ref": path.as_uri()}), [{"n": 1}]) == ({0: {"n": "1"}}, {})


def test_a_schema_without_properties_keeps_everything():
    assert decode({"type": "object"}, [{"schema": 1, "payload": 2}]) == ({0: {"schema": 1, "payload": 2}}, {})


@pytest.mark.parametrize("seed", range(2))
def test_damage_to_most_messages_touches_no_other(seed):
    chance, whole = random.Random(seed), json.dumps(FULL).encode()
    places = [chance.randrange(len(whole)) for _ in range(300)]
    messages = [whole[:at] + chance.randbytes(1) + whole[at + 1 :] if at % 5 else whole for at in places]

    rows, errors = decode(ORDER, messages)

    assert len(errors) > 100
    wanted = decode(ORDER, [whole])[0][0]
    for index in (index for index, message in enumerate(messages) if message == whole):
        assert (rows[index]["id"], rows[index]["at"]) == (wanted["id"], wanted["at"])
    assert all(json.loads(messages[index]).get("id") == row["id"] for index, row in rows.items())
