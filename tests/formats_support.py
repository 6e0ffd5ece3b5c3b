"""Protobuf and JSON Schema records, as confluent-kafka's own serializers write them."""

import json

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from reservoir.protobuf.compiling import link

EVERYTHING = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto";
import "google/type/date.proto";
import "google/type/timeofday.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
message Order {
  enum State { NEW = 0; PAID = 1; LOST = -1; }
  message Line { string sku = 1; sint32 count = 2; repeated float sizes = 3; }
  int64 id = 1;
  optional int32 rank = 2;
  uint64 big = 3;
  State state = 4;
  repeated Line lines = 5;
  map<string, int32> counts = 6;
  map<sint64, Line> by_number = 7;
  oneof payment { string card = 8; Line voucher = 9; bool cash = 10; }
  google.protobuf.Timestamp at = 11;
  google.protobuf.Duration took = 12;
  google.protobuf.StringValue note = 13;
  google.protobuf.Struct extra = 14;
  google.type.Date day = 15;
  google.type.TimeOfDay opens = 16;
  confluent.type.Decimal price = 17 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
  confluent.type.Decimal rate = 18;
  Order parent = 19;
  bytes raw = 20;
  double weight = 5000;
}
"""


def proto3(body):
    return f'syntax = "proto3"; package shop; {body}'


def message_class(text, name, **imported):
    """`imported` gives the text of each `NAME.proto`."""
    file = link(text, tuple((f"{name}.proto", text) for name, text in imported.items()))
    return GetMessageClass(file.pool.FindMessageTypeByName(name))


def as_protobuf(feed, message, part=MessageField.VALUE, **config):
    serializer = ProtobufSerializer(type(message), feed.registry, config)
    return serializer(message, SerializationContext(feed.topic, part))


def as_json(feed, value, schema, part=MessageField.VALUE, references=()):
    described = Schema(json.dumps({"title": "Row", **schema}), "JSON", list(references))
    return JSONSerializer(described, feed.registry)(value, SerializationContext(feed.topic, part))


def object_of(**properties):
    described = {
        name: {"type": kind} if isinstance(kind, str | list) else kind for name, kind in properties.items()
    }
    return {"type": "object", "properties": described}
