"""A schema's properties and their types, in JSON Schema's own words."""

from collections.abc import Iterator

from reservoir.json_schema.shapes import KINDS, Shape


def properties_of(shape: Shape, parent: str = "") -> Iterator[tuple[str, Shape]]:
    """Each property at any depth, with its path."""
    for name, inner in shape.properties.items():
        yield parent + name, inner
        yield from properties_of(inner, f"{parent}{name}.")
    for part in filter(None, (shape.item, shape.rest)):
        yield from properties_of(part, parent)


def type_name(shape: Shape) -> str:
    if shape.kinds == KINDS:
        return "anything"
    kinds = sorted(shape.kinds - {"integer"} if "number" in shape.kinds else shape.kinds)
    name = (" or ".join(kinds) or "nothing") + (f" ({shape.format})" if shape.format else "")
    return f"{name} of {type_name(shape.item)}" if shape.item else name
