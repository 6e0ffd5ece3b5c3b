import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from schema_registry.client import SchemaRegistryClient as OtherClient
from schema_registry.client.schema import AvroSchema
from schema_registry.serializers import AvroMessageSerializer

from registry_support import field, record

FIRST = record(field("a"), namespace="shop")
SECOND = record(field("a"), field("b", "string", default="x"), namespace="shop")
BREAKING = record(field("a", "string"), namespace="shop")


def avro(definition, *references):
    return Schema(json.dumps(definition), "AVRO", list(references))


@pytest.fixture
def confluent(registry_url):
    """Makes clients with empty caches, so that every answer is the server's."""
    return lambda: SchemaRegistryClient({"url": registry_url})


def test_confluents_client_manages_a_subject_from_birth_to_hard_delete(confluent, subject):
    client = confluent()
    first, second = (client.register_schema(subject, avro(each)) for each in (FIRST, SECOND))

    client = confluent()
    assert json.loads(client.get_schema(first).schema_str) == FIRST
    assert client.lookup_schema(subject, avro(FIRST)).version == 1
    assert client.get_latest_version(subject).schema_id == second
    assert client.get_version(subject, 1).schema_id == first
    assert client.get_versions(subject) == [1, 2]
    assert client.get_subjects(subject_prefix=subject) == [subject]
    assert subject in client.get_subjects_by_schema_id(first)
    assert (subject, 2) in [(each.subject, each.version) for each in client.get_schema_versions(second)]
    assert client.get_schema_types() == ["AVRO", "JSON", "PROTOBUF"]
    assert client.test_compatibility(subject, avro(FIRST))
    assert not client.test_compatibility_all_versions(subject, avro(BREAKING))
    with pytest.raises(SchemaRegistryError) as refused:
        client.register_schema(subject, avro(BREAKING))
    assert refused.value.http_status_code == 409

    assert client.set_compatibility(subject, "full") == {"compatibility": "FULL"}
    assert client.get_compatibility(subject) == "FULL"
    assert client.delete_config(subject).compatibility_level == "FULL"
    assert client.update_mode(subject, "READONLY") == client.get_mode(subject) == "READONLY"
    assert client.delete_mode(subject) == "READONLY"
    assert client.delete_version(subject, 1) == 1
    assert client.delete_subject(subject) == [2]
    assert client.delete_subject(subject, permanent=True) == [1, 2]


@pytest.mark.parametrize("config", [{}, {"normalize.schemas": True}, {"auto.register.schemas": False}])
def test_confluents_serializers_round_trip_a_schema_with_references(confluent, subject, config):
    address = record(field("city", "string"), name="Address", namespace="geo")
    confluent().register_schema(f"{subject}/address.avsc", avro(address))
    person = avro(
        record(field("home", "geo.Address"), name="Person"),
        SchemaReference("geo.Address", f"{subject}/address.avsc", 1),
    )
    if "auto.register.schemas" in config:
        confluent().register_schema(f"{subject}-value", person)
    context, row = SerializationContext(subject, MessageField.VALUE), {"home": {"city": "Zürich"}}

    message = AvroSerializer(confluent(), person, conf=config)(row, context)

    assert AvroDeserializer(confluent())(message, context) == row
    assert confluent().get_referenced_by(f"{subject}/address.avsc", 1) == [int.from_bytes(message[1:5])]


def test_python_schema_registry_client_works_unchanged(registry_url, subject):
    first = OtherClient(registry_url).register(subject, AvroSchema(FIRST))
    message = AvroMessageSerializer(OtherClient(registry_url)).encode_record_with_schema(
        subject, AvroSchema(SECOND), {"a": 1, "b": "y"}
    )

    client = OtherClient(registry_url)
    assert AvroMessageSerializer(client).decode_message(message) == {"a": 1, "b": "y"}
    assert client.get_by_id(first).raw_schema == FIRST
    assert client.get_by_id(2**31 - 1) is None
    assert client.get_schema(subject).version == 2
    assert client.check_version(subject, AvroSchema(FIRST)).schema_id == first
    assert client.get_versions(subject) == [1, 2]
    assert subject in client.get_subjects()
    assert not client.test_compatibility(subject, AvroSchema(BREAKING))
    assert client.get_compatibility() == "BACKWARD"
    assert client.update_compatibility("NONE", subject)
    assert client.test_compatibility(subject, AvroSchema(BREAKING))
    assert client.delete_version(subject) == 2
    assert client.delete_subject(subject) == [1]
