"""What shares the persister's decoder, or its schemas, takes Protobuf and JSON Schema too."""

import pytest

from converter_cases import decode, outcomes
from formats_support import as_json, as_protobuf, message_class, object_of, proto3
from reservoir.access.principal import OWNER
from reservoir.project import open_project
from reservoir.upkeep.rejects import replay
from reservoir_connectors.converters.choice import parse_converter
from reservoir_imp.catalogue.tables import describe_table
from streams import Stream
from support import unique
from topics import Feed, make_feed


def in_protobuf(feed, **fields):
    listed = " ".join(f"int64 {name} = {number};" for number, name in enumerate(fields, 1))
    return as_protobuf(feed, message_class(proto3(f"message Row {{ {listed} }}"), "shop.Row")(**fields))


def in_json(feed, **fields):
    return as_json(feed, fields, object_of(**dict.fromkeys(fields, "integer")))


@pytest.mark.parametrize(
    ("encode", "name"), [(in_protobuf, "Protobuf"), (in_json, "JsonSchema"), (in_json, "Avro")]
)
def test_a_sinks_converter_reads_them(make_project, encode, name):
    feed = make_feed(make_project)
    message = encode(feed, id=300)
    choice = parse_converter({"value.converter": name}, "value", is_sink=True)

    good, null, bad = outcomes(decode(choice.open(feed.project), message, None, message[:-1]))

    assert (good, null) == ({"id": 300}, None)
    assert "Cannot read the" in str(bad)


@pytest.mark.parametrize(("encode", "kind"), [(in_protobuf, "int64"), (in_json, "integer")])
def test_the_catalogue_shows_their_versions(make_project, encode, kind):
    topic = unique("orders")
    feed = Feed(make_project(f'[persist]\ntopics = ["{topic}"]'), topic)
    feed.send(encode(feed, id=1), encode(feed, id=2, size=3))

    page = describe_table(feed.project, OWNER, topic)

    assert page.registry[1].changes == (f"added `size` ({kind})",)


def test_a_streaming_job_reads_them(make_project):
    stream = Stream(make_project)
    stream.feed.send(in_protobuf(stream.feed, id=1), in_json(stream.feed, id=2))

    stream.write("  copy: {sql: select id from SOURCE, into: copied}").run()

    assert stream.column("select id from copied order by id") == [1, 2]


def test_a_reject_is_replayed_once_columns_makes_room_for_it(make_project):
    feed = make_feed(make_project, "columns = {}")
    feed.send(as_json(feed, {"id": 2**70}, object_of(id="integer")))
    feed.persist()
    settings = feed.project.root / "reservoir.toml"
    settings.write_text(settings.read_text().replace("columns = {}", 'columns = { id = "decimal(38,0)" }'))
    feed.project = open_project(feed.project.root)

    assert replay(feed.project, feed.table).stored == 1
    assert feed.ids() == [2**70]
