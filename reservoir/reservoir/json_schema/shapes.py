"""What a JSON Schema says of the types of its values, with its `$ref`s followed and its branches combined.

A `$ref` leads into the schema or one of its references. Nothing is ever fetched.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import msgspec
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT7, specification_with

from reservoir.registry.schemas import InvalidSchema, Referenced

KINDS = frozenset(["null", "boolean", "integer", "number", "string", "object", "array"])
MAX_PARTS = 200_000
_KIND_OF = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
}
_CONNECT_TIMESTAMP = "org.apache.kafka.connect.data.Timestamp"


@dataclass(frozen=True)
class Shape:
    kinds: frozenset[str] = KINDS  # with "number" comes "integer"
    format: str | None = None
    symbols: frozenset[bytes] | None = None  # as JSON, the only values allowed
    properties: Mapping[str, "Shape"] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    rest: "Shape | None" = None  # of other properties
    item: "Shape | None" = None
    doc: str = ""
    has_default: bool = False

    @property
    def kind(self) -> str | None:
        """The one kind that it has besides null, if so."""
        kinds = self.kinds - {"null", "integer" if "number" in self.kinds else "null"}
        return next(iter(kinds)) if len(kinds) == 1 else None


ANY, NOTHING = Shape(), Shape(frozenset())


def shape_of(text: str, referenced: Referenced, strict: bool = False) -> Shape:
    """Where it recurs, it allows anything. So it does at a `$ref` that leads nowhere, unless `strict`."""
    try:
        main = _resource(text)
        named = [(name, _resource(each)) for name, each in reversed(referenced)]
        registry: Registry[Any] = Registry().with_resources(named).crawl()
        reader = _Reader(registry.resolver(), strict)
        return reader.shape(main.contents, registry.resolver_with_root(main), (id(main.contents),))
    except RecursionError:
        raise InvalidSchema("it is nested too deeply") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidSchema(f"it is not JSON, or a keyword has the wrong type ({error})") from None


def _resource(text: str) -> Resource[Any]:
    contents = msgspec.json.decode(text)
    dialect = contents.get("$schema", "") if isinstance(contents, dict) else ""
    return specification_with(dialect, DRAFT7).create_resource(contents)


class _Reader:
    def __init__(self, by_name: Any, strict: bool) -> None:
        self._by_name, self._strict, self._parts = by_name, strict, 0

    def shape(self, schema: Any, resolver: Any, via: tuple[int, ...]) -> Shape:
        """`via` identifies the schemas that references have led through."""
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise InvalidSchema(f"with every `$ref` written out, it has over {MAX_PARTS:,} parts")
        if isinstance(schema, bool):
            return ANY if schema else NOTHING

        def inner(part: Any) -> Shape:
            return self.shape(part, resolver.in_subresource(DRAFT7.create_resource(part)), via)

        parts = [_own(schema, inner), *map(inner, schema.get("allOf", ()))]
        parts += [reduce(_either, map(inner, schema[key])) for key in ("anyOf", "oneOf") if schema.get(key)]
        if "$ref" in schema:
            parts.append(self._follow(schema["$ref"], resolver, via))
        return reduce(_both, parts)

    def _follow(self, ref: str, resolver: Any, via: tuple[int, ...]) -> Shape:
        for each in (resolver, self._by_name):  # a reference's name need not agree with the schema's `$id`
            with suppress(Unresolvable):
                found = each.lookup(ref)
                target = id(found.contents)
                return ANY if target in via else self.shape(found.contents, found.resolver, (*via, target))
        if self._strict:
            raise InvalidSchema(
                f"the `$ref` {ref} is neither in it nor among its `references`. None is fetched"
            )
        return ANY


def _own(schema: dict[str, Any], inner: Callable[[Any], Shape]) -> Shape:
    """By the keywords that involve no other branch."""
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    described = schema.get("properties", {})
    required, items = schema.get("required"), schema.get("items")
    has_rest = "additionalProperties" in schema and "patternProperties" not in schema
    return Shape(
        _kinds(schema, values),
        _format(schema),
        None if values is None else frozenset(msgspec.json.encode(each, order="sorted") for each in values),
        {name: inner(part) for name, part in described.items()},
        frozenset(required if isinstance(required, list) else ()),
        inner(schema["additionalProperties"]) if has_rest else None,
        inner(items) if isinstance(items, dict) and "prefixItems" not in schema else None,
        str(schema.get("description", "")),
        "default" in schema,
    )


def _kinds(schema: dict[str, Any], values: list[Any] | None) -> frozenset[str]:
    if "type" in schema:
        kinds = {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    elif values is not None:
        kinds = {_KIND_OF.get(type(value), "object") for value in values}
    elif "properties" in schema or "items" in schema:
        kinds = {"null", "object" if "properties" in schema else "array"}
    else:
        return KINDS
    return KINDS & (kinds | {"integer"} if "number" in kinds else kinds)


def _format(schema: dict[str, Any]) -> str | None:
    if schema.get("title") == _CONNECT_TIMESTAMP:
        return "milliseconds"
    is_wide = schema.get("type") == "integer" and schema.get("maximum", 0) > 2**63
    return "uint64" if is_wide else schema.get("format")


def _both(one: Shape, other: Shape) -> Shape:
    symbols = [each.symbols for each in (one, other) if each.symbols is not None]
    return Shape(
        one.kinds & other.kinds,
        one.format or other.format,
        frozenset.intersection(*symbols) if symbols else None,
        _joined(one.properties, other.properties, _both),
        one.required | other.required,
        _both(one.rest, other.rest) if one.rest and other.rest else one.rest or other.rest,
        _both(one.item, other.item) if one.item and other.item else one.item or other.item,
        one.doc or other.doc,
        one.has_default or other.has_default,
    )


def _either(one: Shape, other: Shape) -> Shape:
    kinds = one.kinds | other.kinds
    for lesser, greater in ((one, other), (other, one)):
        if lesser.kinds <= {"null"}:
            return replace(greater, kinds=kinds)
    return Shape(
        kinds,
        one.format if one.format == other.format else None,
        None if one.symbols is None or other.symbols is None else one.symbols | other.symbols,
        _joined(one.properties, other.properties, _either),
        one.required & other.required,
        _either(one.rest, other.rest) if one.rest and other.rest else None,
        _either(one.item, other.item) if one.item and other.item else None,
    )


def _joined(
    one: Mapping[str, Shape], other: Mapping[str, Shape], join: Callable[[Shape, Shape], Shape]
) -> dict[str, Shape]:
    return {
        **one,
        **{name: join(one[name], shape) if name in one else shape for name, shape in other.items()},
    }
