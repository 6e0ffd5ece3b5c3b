"""The keys of each converter, as they follow `key.converter.` or `value.converter.`."""

from dataclasses import dataclass
from typing import Literal

from reservoir.keys import BadKeys, Keys, key

Side = Literal["key", "value"]

_STRATEGIES = ("TopicNameStrategy", "RecordNameStrategy", "TopicRecordNameStrategy")
_REGISTRY_CLIENT = (
    "schema.registry.*",
    "basic.auth.*",
    "bearer.auth.*",
    "ssl.*",
    "proxy.*",
    "http.*",
    "max.retries",
    "retries.*",
    "request.header.*",
)
# Configs often keep the keys of a converter that they once used. The originals pass over these too.
_LEFT_OVER = (
    "converter.type",
    "schemas.enable",
    "schema.enable",
    "enhanced.avro.schema.support",
    *_REGISTRY_CLIENT,
)
_RULES = {
    "rule.*": "data contract rules, such as field encryption, are not run. Remove the key, or use MaskField."
}


@dataclass(frozen=True)
class AvroSettings:
    auto_register_schemas: bool = key(True, "Whether new fields are registered; if not, they are an error.")
    key_subject_name_strategy: str = key(_STRATEGIES[0], "How the subjects of keys are named.")
    value_subject_name_strategy: str = key(_STRATEGIES[0], "How the subjects of values are named.")

    def __post_init__(self) -> None:
        fault = f"must be one of {', '.join(_STRATEGIES)}."
        sides: tuple[Side, ...] = ("key", "value")
        if unknown := [side for side in sides if self._strategy(side) not in _STRATEGIES]:
            raise BadKeys({f"{side}.subject.name.strategy": fault for side in unknown})

    def subject(self, side: Side, topic: str, record_name: str) -> str:
        subjects = (f"{topic}-{side}", record_name, f"{topic}-{record_name}")
        return subjects[_STRATEGIES.index(self._strategy(side))]

    def _strategy(self, side: Side) -> str:
        written = self.key_subject_name_strategy if side == "key" else self.value_subject_name_strategy
        return written.removeprefix("io.confluent.kafka.serializers.subject.") or _STRATEGIES[0]


@dataclass(frozen=True)
class StringSettings:
    encoding: str = key("UTF-8", "The text's character set.", names=("converter.encoding", "encoding"))

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise BadKeys(
                {"converter.encoding": f"is {self.encoding}, which is unknown. Try UTF-8."}
            ) from None


@dataclass(frozen=True)
class JsonSettings:
    schemas_enable: bool = key(True, "Whether each message is an object of `schema` and `payload`.")
    schema_content: str = key("", "The Connect schema of messages that carry none, for reading.")
    decimal_format: Literal["BASE64", "NUMERIC"] = key("BASE64", "How decimals are written.")
    replace_null_with_default: bool = key(False, "Whether a null field becomes its default.")


@dataclass(frozen=True)
class NoSettings:
    pass


AVRO_KEYS = Keys(
    AvroSettings,
    ignored=(
        *_LEFT_OVER,
        "use.latest.version",  # the newest schema is always used, if it can hold the data
        "*.compatibility.strict",
        "latest.cache.*",
        "schemas.cache.*",
        "max.schemas.per.subject",
        "normalize.schemas",
        "propagate.schema.tags",
        "connect.meta.data",
        "scrub.invalid.names",
        "discard.type.doc.default",
        "allow.optional.map.keys",
        "avro.use.logical.type.converters",
        "avro.remove.java.properties",
        "avro.reflection.allow.null",
        "specific.avro.reader",
    ),
    only={
        "use.schema.id": "-1",
        "ignore.default.for.nullables": "true",
        "generalized.sum.type.support": "false",
        "flatten.singleton.unions": "false",
        "schema.reflection": "false",
        "use.latest.with.metadata": "",
        "context.name.strategy": "io.confluent.kafka.serializers.context.NullContextNameStrategy",
        "*.schema.id.serializer": "io.confluent.kafka.serializers.schema.id.PrefixSchemaIdSerializer",
        "*.schema.id.deserializer": "io.confluent.kafka.serializers.schema.id.PrefixSchemaIdDeserializer",
    },
    refused=_RULES,
)
# For Protobuf and JSON Schema. Values are read as a table's are, whatever these say.
READING_KEYS = Keys(
    AvroSettings,
    ignored=(
        *_LEFT_OVER,
        *("use.latest.version", "*.compatibility.strict", "latest.cache.*", "schemas.cache.*"),
        *("normalize.schemas", "connect.meta.data", "enhanced.protobuf.schema.support"),
        *("reference.subject.name.strategy", "skip.known.types", "json.write.dates.iso8601"),
    ),
    only={"use.schema.id": "-1", "json.fail.invalid.schema": "false", "wrapper.for.raw.primitives": "true"},
    refused=_RULES,
)
JSON_KEYS = Keys(JsonSettings, ignored=(*_LEFT_OVER, "schemas.cache.size"))
STRING_KEYS = Keys(StringSettings, ignored=_LEFT_OVER)
NO_KEYS = Keys(NoSettings, ignored=_LEFT_OVER)
