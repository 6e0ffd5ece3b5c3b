"""Which converter a config asks for. Cheap to import: a converter's code is loaded when it is opened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from reservoir.errors import suggestion
from reservoir.keys import BadKeys, Keys
from reservoir_connectors.converters.settings import (
    AVRO_KEYS,
    JSON_KEYS,
    NO_KEYS,
    READING_KEYS,
    STRING_KEYS,
    Side,
)

if TYPE_CHECKING:
    from reservoir.project import Project
    from reservoir_connectors.converters.converter import Converter

AVRO = "io.confluent.connect.avro.AvroConverter"
JSON = "org.apache.kafka.connect.json.JsonConverter"
STRING = "org.apache.kafka.connect.storage.StringConverter"
BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
_FOR_SINKS = (
    "io.confluent.connect.protobuf.ProtobufConverter",
    "io.confluent.connect.json.JsonSchemaConverter",
)
_NUMBERS = {
    f"org.apache.kafka.connect.converters.{name}Converter": kind
    for name, kind in [
        ("Short", "int16"),
        ("Integer", "int32"),
        ("Long", "int64"),
        ("Float", "float32"),
        ("Double", "float64"),
        ("Boolean", "bool"),
    ]
}
CONVERTERS: dict[str, Keys[Any]] = {
    AVRO: AVRO_KEYS,
    **dict.fromkeys(_FOR_SINKS, READING_KEYS),
    JSON: JSON_KEYS,
    STRING: STRING_KEYS,
    **dict.fromkeys([BYTES, *_NUMBERS], NO_KEYS),
}


@dataclass(frozen=True)
class Choice:
    class_name: str  # in full
    side: Side
    settings: Any
    ignored: tuple[str, ...]  # full names of the config's keys that change nothing

    def open(self, project: "Project") -> "Converter":
        """A new converter, for one task."""
        if self.class_name in (AVRO, *_FOR_SINKS):
            from reservoir_connectors.converters.avro import AvroConverter

            wary = f"{self.side}.converter.schema.registry.url" in self.ignored
            return AvroConverter(self.settings, self.side, project.registry, wary)
        if self.class_name == JSON:
            from reservoir_connectors.converters.json_converter import JsonConverter

            return JsonConverter(self.settings, self.side)
        from reservoir_connectors.converters import simple

        if self.class_name in _NUMBERS:
            return simple.NumberConverter(self.class_name.rpartition(".")[2], _NUMBERS[self.class_name])
        return simple.StringConverter(self.settings) if self.class_name == STRING else simple.BytesConverter()


def parse_converter(keys: Mapping[str, str], side: Side, is_sink: bool = False) -> Choice:
    """Read `<side>.converter` and the keys under it from a whole config. Raises `BadKeys`."""
    prefix = f"{side}.converter."
    class_name = _class_name(f"{side}.converter", keys.get(f"{side}.converter", "").strip() or AVRO)
    if class_name in _FOR_SINKS and not is_sink:
        remedy = "Write Avro or JSON instead, or pass the records on unread with ByteArrayConverter."
        raise BadKeys({f"{side}.converter": f"is {class_name}, which only a sink can use. {remedy}"})
    own = {name.removeprefix(prefix): value for name, value in keys.items() if name.startswith(prefix)}
    try:
        settings = CONVERTERS[class_name].parse(own)
    except BadKeys as error:
        raise error.under(prefix) from None
    ignored = tuple(prefix + name for name in own if CONVERTERS[class_name].ignores(name))
    return Choice(class_name, side, settings, ignored)


def _class_name(key: str, written: str) -> str:
    simple = {name.rpartition(".")[2]: name for name in CONVERTERS}
    if (
        found := written
        if written in CONVERTERS
        else simple.get(written) or simple.get(f"{written}Converter")
    ):
        return found
    last = written.rpartition(".")[2]
    remedy = suggestion(last, simple) or f" Use one of {', '.join(simple)}."
    raise BadKeys({key: f"is {written}, which Reservoir does not have.{remedy}"})
