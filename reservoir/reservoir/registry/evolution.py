"""Whether a schema is valid, and whether it may follow a subject's versions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from reservoir.protobuf.compiling import is_serialized, serialized
from reservoir.registry import protobuf_format
from reservoir.registry.catalog import Catalog
from reservoir.registry.formats import FORMATS
from reservoir.registry.records import Version
from reservoir.registry.refusals import Code, Refusal
from reservoir.registry.schemas import TITLES, InvalidSchema, Reference, Schema, referenced_texts

LEVELS = (
    "NONE",
    *("BACKWARD", "FORWARD", "FULL"),
    *("BACKWARD_TRANSITIVE", "FORWARD_TRANSITIVE", "FULL_TRANSITIVE"),
)


def prepare(catalog: Catalog, subject: str, schema: Schema, normalize: bool) -> Schema:
    """The schema as it would be stored. A reference to version -1 is pinned to the latest."""
    rules = FORMATS[schema.kind]
    with _refusing_invalid(schema):
        text = rules.canonical(schema.text, normalize) if normalize else rules.compact(schema.text)
    pinned = [replace(each, version=_follow(catalog, each).version) for each in schema.references or ()]
    schema = replace(schema, text=text, references=tuple(sorted(pinned) if normalize else pinned) or None)
    return _as_spelt_before(catalog, subject, schema) if schema.kind == "PROTOBUF" else schema


def _as_spelt_before(catalog: Catalog, subject: str, schema: Schema) -> Schema:
    """People register Protobuf as text, and some serializers then ask for it as a descriptor."""
    alike = [
        version
        for version in catalog.versions(subject)
        if version.kind == schema.kind and set(version.references or ()) == set(schema.references or ())
    ]
    if any(version.text == schema.text for version in alike):
        return schema
    for version in reversed(alike):
        if is_serialized(version.text) != is_serialized(schema.text):
            old, new = (
                protobuf_format.meaning(parse(catalog, each, strict=False)) for each in (version, schema)
            )
            if old == new:
                return replace(schema, text=version.text, references=version.references)
    return schema


def text_in(catalog: Catalog, schema: Schema, form: str) -> str:
    """The text for a request's `format`. Only Protobuf has another than the stored one."""
    if form == "serialized" and schema.kind == "PROTOBUF" and not is_serialized(schema.text):
        return serialized(parse(catalog, schema, strict=False))
    return schema.text


def parse(catalog: Catalog, schema: Schema, *, strict: bool) -> Any:
    referenced = referenced_texts(schema, lambda reference: _follow(catalog, reference))
    with _refusing_invalid(schema):
        return FORMATS[schema.kind].parse(schema.text, referenced, strict)


def conflicts(catalog: Catalog, subject: str, schema: Schema, earlier: Sequence[Version]) -> list[str]:
    """Why the subject's level forbids this schema after these versions; empty if it allows it."""
    level = str(catalog.config(subject).level)
    faults = FORMATS[schema.kind].reading_faults
    new = parse(catalog, schema, strict=True)
    found = []
    for version in reversed(earlier if level.endswith("TRANSITIVE") else earlier[-1:]):
        name = f"version {version.version}"
        if level == "NONE":
            break
        if version.kind != schema.kind:
            found.append(f"The new schema is {TITLES[schema.kind]}, but {name} is {TITLES[version.kind]}.")
            continue
        old = parse(catalog, version, strict=False)
        if level.startswith(("BACKWARD", "FULL")):
            found += [f"The new schema cannot read data of {name}: {fault}." for fault in faults(new, old)]
        if level.startswith(("FORWARD", "FULL")):
            found += [f"Readers of {name} cannot read the new data: {fault}." for fault in faults(old, new)]
    return found


@contextmanager
def _refusing_invalid(schema: Schema) -> Iterator[None]:
    try:
        yield
    except InvalidSchema as error:
        cause = str(error)[:1000].rstrip(".")
        raise Refusal(Code.INVALID_SCHEMA, f"Invalid {schema.kind} schema: {cause}.") from None


def _follow(catalog: Catalog, reference: Reference) -> Version:
    subject, number = reference.subject, reference.version
    if found := catalog.find(subject, number) or catalog.find(subject, number, deleted=True):
        return found
    raise Refusal(
        Code.INVALID_SCHEMA,
        f"The reference {reference.name} names version {number} of subject '{subject}', "
        "which does not exist. Register that first.",
    )
