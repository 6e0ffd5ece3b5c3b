"""What the registry knows about Avro: which schemas are valid, which are the same, and which can read which.

The verdicts on compatibility are those of Apache's `avro` package.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import avro.schema
import fastavro
import msgspec
from avro.errors import AvroException
from fastavro.schema import SchemaParseException

from avro import compatibility as apache
from reservoir.registry.names import map_children, self_contained, with_full_names
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import Referenced

CHECKS = "For Avro, the registry checks that one schema resolves against the other, but no logical types."
_STANDARD_KEYS = (
    *("type", "name", "namespace", "doc", "fields", "symbols", "items", "values", "size"),
    *("default", "order", "aliases"),
)


def compact(text: str) -> str:
    """The schema as it was written, less its white space."""
    with _refusing_invalid():
        return msgspec.json.encode(msgspec.json.decode(text)).decode()


def canonical(text: str, normalize: bool) -> str:
    """One text for all spellings of a schema. The order of custom properties counts unless `normalize`."""

    def in_order(part: dict[str, Any]) -> dict[str, Any]:
        custom = {key: value for key, value in part.items() if key not in _STANDARD_KEYS}
        standard = {key: part[key] for key in _STANDARD_KEYS if key in part}
        return standard | (msgspec.to_builtins(custom, order="sorted") if normalize else custom)

    def arrange(part: Any) -> Any:
        part = map_children(part, arrange)
        if isinstance(part, dict) and part["type"] in ("record", "error"):
            part["fields"] = [in_order(field) for field in part["fields"]]
        return in_order(part) if isinstance(part, dict) else part

    with _refusing_invalid():
        return msgspec.json.encode(arrange(with_full_names(msgspec.json.decode(text)))).decode()


def parse(text: str, referenced: Referenced, strict: bool) -> avro.schema.Schema:
    """`strict` also checks defaults and decimals, which Apache's parser takes on trust but readers do not."""
    with _refusing_invalid():
        others = dict.fromkeys(each for _, each in referenced)
        whole = self_contained(msgspec.json.decode(text), map(msgspec.json.decode, others))
        parsed = avro.schema.make_avsc_object(_for_apache(whole))
        if strict:
            fastavro.parse_schema(whole)
        return parsed


def reading_faults(reader: avro.schema.Schema, writer: avro.schema.Schema) -> list[str]:
    """Why `reader` cannot read all that `writer` can write; empty if it can."""
    with _refusing_invalid():
        return sorted(_Checker().get_compatibility(reader, writer).messages)


def _for_apache(schema: Any) -> Any:
    """Check what Apache's parser does not, and drop what its checker cannot take or does not look at."""
    schema = map_children(schema, _for_apache)
    if not isinstance(schema, dict):
        return schema
    schema.pop("logicalType", None)
    if schema["type"] == "error":
        schema["type"] = "record"
    fields = schema["fields"] if schema["type"] == "record" else []
    for field in fields:
        if not field["name"].isidentifier():
            raise ValueError(f"the field name `{field['name']}` must be letters, digits and `_`")
    for part in (schema, *fields):
        msgspec.convert({"aliases": part.get("aliases", [])}, _Aliased)
    return schema


class _Aliased(msgspec.Struct):
    aliases: list[str]


@contextmanager
def _refusing_invalid() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise _invalid("it is nested too deeply") from None
    except KeyError as error:
        raise _invalid(f"a type or field lacks {error}") from None
    except (TypeError, AttributeError) as error:
        raise _invalid(f"a part has the wrong JSON type ({error})") from None
    except (AvroException, SchemaParseException, ValueError) as error:
        # Each level of Apache's parser puts its whole input before the cause.
        while isinstance(error.__context__, AvroException):
            error = error.__context__
        raise _invalid(str(error)) from None


def _invalid(cause: str) -> Refusal:
    return Refusal(Code.INVALID_SCHEMA, f"Invalid Avro schema: {cause[:1000].rstrip('.')}.")


class _Checker(apache.ReaderWriterCompatibilityChecker):
    """Says which field is at fault and why. Apache's own messages are fragments, such as a bare name."""

    def __init__(self) -> None:
        self.memoize_map = {}

    def calculate_compatibility(
        self, reader: Any, writer: Any, location: list[str]
    ) -> apache.SchemaCompatibilityResult:
        result = super().calculate_compatibility(reader, writer, location)
        if not result.incompatibilities or reader.type != writer.type:
            return result
        match result.incompatibilities[0]:
            case apache.SchemaIncompatibilityType.name_mismatch:
                return _verdict({f"{reader.fullname} has no alias for the name {writer.fullname}"})
            case apache.SchemaIncompatibilityType.fixed_size_mismatch:
                return _verdict({f"{reader.fullname} has size {reader.size}, not {writer.size}"})
            case apache.SchemaIncompatibilityType.missing_enum_symbols:
                lacking = ", ".join(sorted(set(writer.symbols) - set(reader.symbols)))
                return _verdict({f"enum {reader.fullname} has no default and lacks {lacking}"})
        return result

    def check_reader_writer_record_fields(
        self, reader: avro.schema.RecordSchema, writer: avro.schema.RecordSchema, location: list[str]
    ) -> apache.SchemaCompatibilityResult:
        written = writer.fields_dict
        faults = set()
        for field in reader.fields:
            label = f"field {reader.name}.{field.name}"
            names = [field.name, *cast(list[str], field.props.get("aliases", []))]
            if source := next((written[name] for name in names if name in written), None):
                inner = self.get_compatibility(field.type, source.type).messages
                faults |= {fault if fault.startswith("field ") else f"{label}: {fault}" for fault in inner}
            elif not field.has_default:
                faults.add(f"{label} has no default, and the writer lacks it")
        return _verdict(faults)


def _verdict(faults: set[str]) -> apache.SchemaCompatibilityResult:
    if not faults:
        return apache.CompatibleResult
    return apache.SchemaCompatibilityResult(apache.SchemaCompatibilityType.incompatible, messages=faults)
