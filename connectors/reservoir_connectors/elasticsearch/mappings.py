"""An index's mappings, from the Arrow type of its records."""

from typing import Any

import pyarrow as pa

from reservoir.search_cluster.client import Client, segment
from reservoir_connectors.converters.connect_types import is_bytes, is_list, is_text, usual_type

_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_TYPES = [
    (pa.types.is_boolean, "boolean"),
    (
        lambda kind: pa.types.is_integer(kind) or pa.types.is_duration(kind),
        "long",
    ),  # so that a field may widen
    (lambda kind: pa.types.is_floating(kind) or pa.types.is_decimal(kind), "double"),
    (lambda kind: pa.types.is_timestamp(kind) or pa.types.is_date(kind), "date"),
    (lambda kind: pa.types.is_time(kind) or isinstance(kind, pa.UuidType), "keyword"),
    (is_bytes, "binary"),
]


def add_mappings(client: Client, index: str, kind: pa.DataType) -> None:
    """`index` may be an alias of several."""
    if wanted := _mapping(kind):
        for name, found in client.call("GET", f"/{segment(index)}/_mapping").items():
            if new := _additions(wanted, found["mappings"]):
                client.call("PUT", f"/{segment(name)}/_mapping", new)


def _mapping(kind: pa.DataType) -> dict[str, Any] | None:
    """None where the type does not tell, and the server must guess."""
    kind = usual_type(kind)
    if pa.types.is_struct(kind):
        members = {field.name: mapping for field in kind if (mapping := _mapping(field.type))}
        return {"properties": members} if members else None
    if is_list(kind):
        return _mapping(kind.value_type)
    if is_text(kind):
        return _TEXT
    return next(({"type": name} for matches, name in _TYPES if matches(kind)), None)


def _additions(wanted: dict[str, Any], present: dict[str, Any]) -> dict[str, Any] | None:
    """The fields that an index lacks. What it has, or has chosen to leave unmapped, is left alone."""
    if str(present.get("dynamic", True)).lower() != "true" or "dynamic_templates" in present:
        return None
    if (
        "properties" not in wanted
        or present.get("type", "object") != "object"
        or present.get("enabled") is False
    ):
        return None
    known = present.get("properties", {})
    members = {
        name: mapping
        for name, member in wanted["properties"].items()
        if (mapping := _additions(member, known[name]) if name in known else member)
    }
    return {"properties": members} if members else None
