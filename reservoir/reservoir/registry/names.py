"""Rewrites of an Avro schema's JSON that depend on how Avro resolves names."""

from collections.abc import Callable, Iterable
from typing import Any

PRIMITIVES = frozenset(["null", "boolean", "int", "long", "float", "double", "bytes", "string"])
NAMED = ("record", "error", "enum", "fixed")
_CHILD = {"array": "items", "map": "values"}


def map_children(schema: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the schema with `change` applied, in order, to each type directly inside it."""
    if isinstance(schema, str):
        return schema
    if isinstance(schema, list):
        return [change(branch) for branch in schema]
    if schema["type"] in ("record", "error"):
        return {**schema, "fields": [{**field, "type": change(field["type"])} for field in schema["fields"]]}
    if child := _CHILD.get(schema["type"]):
        return {**schema, child: change(schema[child])}
    return dict(schema)


def is_named(schema: Any) -> bool:
    return isinstance(schema, dict) and schema["type"] in NAMED


def with_full_names(schema: Any, namespace: str = "") -> Any:
    """The same schema with each type's name and aliases spelt in full, and `{"type": T}` as plain `T`."""
    if isinstance(schema, str):
        return schema if schema in PRIMITIVES else _full_name(schema, namespace)
    if is_named(schema):
        own = schema.get("namespace")
        name = _full_name(schema["name"], namespace if own is None else own)
        schema = {key: value for key, value in schema.items() if key != "namespace"} | {"name": name}
        if namespace and "." not in name:
            schema["namespace"] = ""
        namespace = name.rpartition(".")[0]
        if isinstance(schema.get("aliases"), list):
            schema["aliases"] = [_full_name(alias, namespace) for alias in schema["aliases"]]
    elif isinstance(schema, dict):
        kind = schema["type"]
        if kind not in _CHILD and (len(schema) == 1 or kind not in PRIMITIVES):
            return with_full_names(kind, namespace)
    return map_children(schema, lambda child: with_full_names(child, namespace))


def self_contained(schema: Any, referenced: Iterable[Any]) -> Any:
    """The schema with each type that it takes from the `referenced` schemas defined at its first use.

    Names come out in full. A name that nothing defines is left for a parser to refuse.
    """
    available: dict[str, Any] = {}
    defined: set[str] = set()

    def collect(part: Any) -> None:
        if is_named(part):
            available.setdefault(part["name"], part)
        map_children(part, collect)

    def inline(part: Any, namespace: str, borrowed: bool) -> Any:
        if isinstance(part, str):
            # Avro's parsers fall back on a type of that name that has no namespace.
            known = (name for name in (part, part.rpartition(".")[2]) if name in defined or name in available)
            name = next(known, part)
            return inline(available[name], namespace, True) if name in available else name
        if is_named(part):
            if borrowed and part["name"] in defined:
                return part["name"]
            defined.add(part["name"])
            if namespace and "." not in part["name"]:
                part = {**part, "namespace": ""}
            namespace = part["name"].rpartition(".")[0]
        return map_children(part, lambda child: inline(child, namespace, borrowed))

    for other in referenced:
        collect(with_full_names(other))
    return inline(with_full_names(schema), "", False)


def _full_name(name: str, namespace: str) -> str:
    return f"{namespace}.{name}" if namespace and "." not in name else name
