"""Reads the recursive part of a value as JSON text, since no Arrow type can contain itself."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro

from reservoir.avro.schema import Node


def json_reader(record: Node) -> Callable[[bytes], str]:
    """The function raises ValueError or RecursionError for a bad value. The caller must bound its counts."""
    schema = fastavro.parse_schema(_plain_schema(record, {}))

    def read(raw: bytes) -> str:
        try:
            value = fastavro.schemaless_reader(io.BytesIO(raw), schema)
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_latin1)
        except (IndexError, EOFError) as error:
            raise ValueError(str(error)) from error

    return read


def _latin1(raw: bytes) -> str:
    return raw.decode("latin-1")


def _plain_schema(node: Node, names: dict[object, str]) -> Any:
    """A schema for the same bytes, without logical types, whose values say which branch they took."""
    if node.kind == "recursive":
        node = node.inner
    if node in names:
        return names[node]
    if node.kind == "array":
        return {"type": "array", "items": _plain_schema(node.inner, names)}
    if node.kind == "map":
        return {"type": "map", "values": _plain_schema(node.inner.fields[1].node, names)}
    if node.kind == "union":
        return _plain_union(node, names)
    if node.kind == "record":
        return _plain_record(node, {each.name: each.node for each in node.fields}, names)
    if not node.name:
        return node.kind
    names[node] = f"t{len(names)}"
    detail = {"size": node.size} if node.kind == "fixed" else {"symbols": list(node.symbols)}
    return {"type": node.kind, "name": names[node], **detail}


def _plain_record(key: object, fields: dict[str, Node], names: dict[object, str]) -> Any:
    names[key] = f"t{len(names)}"
    plain = [{"name": name, "type": _plain_schema(node, names)} for name, node in fields.items()]
    return {"type": "record", "name": names[key], "fields": plain}


def _plain_union(node: Node, names: dict[object, str]) -> list[Any]:
    # A record of one field takes the same bytes as that field, and its name labels the branch.
    labels = {index: label for label, index in node.labels.items()} if node.value_branch is None else {}
    return [
        _plain_record(object(), {labels[index]: branch}, names)
        if index in labels
        else _plain_schema(branch, names)
        for index, branch in enumerate(node.branches)
    ]
