"""What the registry knows about JSON Schema: which schemas are valid, which are the same, and which can read which."""

from collections.abc import Iterator

import msgspec
from jsonschema import Draft7Validator, SchemaError
from jsonschema.validators import validator_for

from reservoir.json_schema.outline import type_name
from reservoir.json_schema.shapes import ANY, Shape, shape_of
from reservoir.registry.schemas import InvalidSchema, Referenced

CHECKS = (
    "For JSON Schema, the registry checks types, `format`, `enum`, `required` and `additionalProperties`, "
    "but no bounds, patterns or conditions."
)


def compact(text: str) -> str:
    return canonical(text, normalize=False)


def canonical(text: str, normalize: bool) -> str:
    try:
        return msgspec.json.encode(msgspec.json.decode(text), order="sorted" if normalize else None).decode()
    except (ValueError, RecursionError) as error:
        raise InvalidSchema(str(error)) from None


def parse(text: str, referenced: Referenced, strict: bool) -> Shape:
    """`strict` also checks it against its draft, which is 7 unless `$schema` names another."""
    shape = shape_of(text, referenced, strict)
    if strict:
        schema = msgspec.json.decode(text)
        try:
            # With no format checker, since Python's would refuse patterns that other languages take.
            validator_for(schema, Draft7Validator).check_schema(schema, format_checker=None)
        except SchemaError as error:
            raise InvalidSchema(f"at {error.json_path}, {error.message}") from None
        except RecursionError:
            raise InvalidSchema("it is nested too deeply") from None
    return shape


def reading_faults(reader: Shape, writer: Shape) -> list[str]:
    return list(_faults(reader, writer, "$"))


def _faults(reader: Shape, writer: Shape, path: str) -> Iterator[str]:
    if not writer.kinds:
        return
    if not writer.kinds <= reader.kinds or reader.format not in (None, writer.format):
        yield f"{path} is {type_name(reader)}, not {type_name(writer)}"
        return
    if reader.symbols is not None and writer.symbols is None:
        yield f"{path} takes only the values of its `enum`"
    elif reader.symbols is not None and writer.symbols and (lacking := writer.symbols - reader.symbols):
        yield f"the `enum` of {path} lacks {b', '.join(sorted(lacking)).decode()}"
    if reader.item and "array" in writer.kinds:
        yield from _faults(reader.item, writer.item or ANY, f"{path}[]")
    if "object" in writer.kinds:
        yield from _object_faults(reader, writer, path)


def _object_faults(reader: Shape, writer: Shape, path: str) -> Iterator[str]:
    """A property that only the reader describes passes, though an open writer could have used its name."""
    for name in sorted(reader.required - writer.required):
        if not reader.properties.get(name, ANY).has_default:
            yield f"{path}.{name} is required without a default, and the writer may leave it out"
    for name, written in writer.properties.items():
        if wanted := reader.properties.get(name, reader.rest):
            yield from _faults(wanted, written, f"{path}.{name}")
    if reader.rest:
        yield from _faults(reader.rest, writer.rest or ANY, f"each other property of {path}")
