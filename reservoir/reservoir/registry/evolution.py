"""Whether a schema is valid, and whether it may follow a subject's versions."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from reservoir.registry.catalog import Catalog
from reservoir.registry.formats import FORMATS
from reservoir.registry.records import Version
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import Reference, Schema, referenced_texts

LEVELS = (
    "NONE",
    *("BACKWARD", "FORWARD", "FULL"),
    *("BACKWARD_TRANSITIVE", "FORWARD_TRANSITIVE", "FULL_TRANSITIVE"),
)


def prepare(catalog: Catalog, schema: Schema, normalize: bool) -> Schema:
    """The schema as it would be stored. A reference to version -1 is pinned to the latest."""
    rules = FORMATS[schema.kind]
    text = rules.canonical(schema.text, normalize) if normalize else rules.compact(schema.text)
    pinned = [replace(each, version=_follow(catalog, each).version) for each in schema.references or ()]
    return replace(schema, text=text, references=tuple(sorted(pinned) if normalize else pinned) or None)


def parse(catalog: Catalog, schema: Schema, *, strict: bool) -> Any:
    referenced = referenced_texts(schema, lambda reference: _follow(catalog, reference))
    return FORMATS[schema.kind].parse(schema.text, referenced, strict)


def conflicts(catalog: Catalog, subject: str, schema: Schema, earlier: Sequence[Version]) -> list[str]:
    """Why the subject's level forbids this schema after these versions; empty if it allows it."""
    level = str(catalog.config(subject).level)
    faults = FORMATS[schema.kind].reading_faults
    new = parse(catalog, schema, strict=True)
    found = []
    for version in reversed(earlier if level.endswith("TRANSITIVE") else earlier[-1:]):
        old, name = parse(catalog, version, strict=False), f"version {version.version}"
        if level.startswith(("BACKWARD", "FULL")):
            found += [f"The new schema cannot read data of {name}: {fault}." for fault in faults(new, old)]
        if level.startswith(("FORWARD", "FULL")):
            found += [f"Readers of {name} cannot read the new data: {fault}." for fault in faults(old, new)]
    return found


def _follow(catalog: Catalog, reference: Reference) -> Version:
    subject, number = reference.subject, reference.version
    if found := catalog.find(subject, number) or catalog.find(subject, number, deleted=True):
        return found
    raise Refusal(
        Code.INVALID_SCHEMA,
        f"The reference {reference.name} names version {number} of subject '{subject}', "
        "which does not exist. Register that first.",
    )
