"""A schema as registries send and store it."""

from collections.abc import Callable
from typing import Literal

import msgspec

Kind = Literal["AVRO", "PROTOBUF", "JSON"]
TITLES = {"AVRO": "Avro", "PROTOBUF": "Protobuf", "JSON": "JSON Schema"}
Referenced = tuple[tuple[str, str], ...]  # the name and the text of each schema that another refers to


class InvalidSchema(Exception):
    """Holds only the cause. Whoever knows where the schema came from tells the user."""


class Reference(msgspec.Struct, frozen=True, order=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str = msgspec.field(name="schema")
    kind: Kind = msgspec.field(name="schemaType", default="AVRO")
    references: tuple[Reference, ...] | None = None


def referenced_texts(schema: Schema, fetch: Callable[[Reference], Schema]) -> Referenced:
    """All that this one refers to, directly or not, the nearest first. Each is fetched once."""
    texts: dict[tuple[str, int], str] = {}
    waiting = list(schema.references or ())
    for reference in waiting:
        if (place := (reference.subject, reference.version)) not in texts:
            found = fetch(reference)
            texts[place] = found.text
            waiting.extend(found.references or ())
    return tuple(dict.fromkeys((each.name, texts[each.subject, each.version]) for each in waiting))
