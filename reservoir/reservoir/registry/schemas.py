"""A schema as registries send and store it."""

from collections.abc import Callable
from typing import Literal

import msgspec

Kind = Literal["AVRO", "PROTOBUF", "JSON"]


class Reference(msgspec.Struct, frozen=True, order=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str = msgspec.field(name="schema")
    kind: Kind = msgspec.field(name="schemaType", default="AVRO")
    references: tuple[Reference, ...] | None = None


def referenced_texts(schema: Schema, fetch: Callable[[Reference], Schema]) -> list[str]:
    """The text of each schema that this one refers to, directly or not. Each is fetched once."""
    texts: dict[tuple[str, int], str] = {}
    waiting = list(schema.references or ())
    for reference in waiting:
        if (place := (reference.subject, reference.version)) not in texts:
            found = fetch(reference)
            texts[place] = found.text
            waiting.extend(found.references or ())
    return list(texts.values())
