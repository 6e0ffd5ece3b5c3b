"""The client for our registry and for any other with Confluent's REST API."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec

from reservoir.errors import ReservoirError
from reservoir.registry.connection import Connection, Declined
from reservoir.registry.names import self_contained
from reservoir.registry.schemas import Kind, Reference, Referenced, Schema, referenced_texts


@dataclass(frozen=True)
class Registered:
    id: int
    kind: Kind
    # Avro: parsed JSON that needs no other schema. Other kinds: their text. It is shared, so never change it.
    definition: Any
    referenced: Referenced = ()  # for the other kinds


class IncompatibleSchema(ReservoirError):
    def __init__(self, subject: str, reasons: str) -> None:
        super().__init__(
            f"The registry refused the new schema of {subject}. {reasons.rstrip('.')}. Keep the fields' "
            "types and give new fields a default, write to another topic, or relax the subject's level "
            f"with `PUT /config/{quote(subject, safe='')}` on the registry."
        )
        self.subject = subject
        self.reasons = reasons


class _Id(msgspec.Struct):
    id: int


class _Version(Schema, frozen=True, kw_only=True):
    id: int


class Registry:
    """Thread-safe. A call is tried once; it raises `Unavailable` if trying again may help."""

    def __init__(self, url: Callable[[], str], options: Mapping[str, object], read_only: bool) -> None:
        self._connection = Connection(url, options)
        self._read_only = read_only
        self._found: dict[int, Registered] = {}

    def schema(self, schema_id: int) -> Registered | None:
        """None only if the registry says that it has no such id. That answer is never cached."""
        if found := self._found.get(schema_id):
            return found
        # Ids are signed 32-bit numbers, and registries answer a larger one with a bare 404.
        asked = schema_id - 2**32 if schema_id >= 2**31 else schema_id
        try:
            schema = self._connection.call(f"/schemas/ids/{asked}", Schema)
        except Declined as declined:
            if declined.code == 40403:
                return None
            raise
        return self._remember(schema_id, schema)

    def latest(self, subject: str) -> Registered | None:
        """The subject's newest version, asked for afresh; None if it has none."""
        try:
            version = self._connection.call(f"{_versions(subject)}/latest", _Version)
        except Declined as declined:
            if declined.code in (40401, 40402):
                return None
            raise
        return self._found.get(version.id) or self._remember(version.id, version)

    def versions(self, subject: str) -> dict[int, Registered]:
        """Each of a subject's versions, by its number, oldest first."""
        numbers = sorted(self._connection.call(_versions(subject), list[int]))
        found = {
            number: self._connection.call(f"{_versions(subject)}/{number}", _Version) for number in numbers
        }
        return {number: self._remember(version.id, version) for number, version in found.items()}

    def subjects(self) -> list[str]:
        return sorted(self._connection.call("/subjects", list[str]))

    def subjects_of(self, schema_id: int) -> list[str]:
        """Those that hold a known schema, or held it before a soft delete."""
        return self._connection.call(f"/schemas/ids/{schema_id}/subjects?deleted=true", list[str])

    def register(self, subject: str, definition: Any) -> int:
        """Add an Avro schema, given as parsed JSON, and return its id. Repeating this changes nothing."""
        if self._read_only:
            raise ReservoirError(
                f"Cannot register a schema for {subject}, since `kafka.read_only` is set. Remove it."
            )
        try:
            return self._connection.call(_versions(subject), _Id, Schema(text=json.dumps(definition))).id
        except Declined as declined:
            if declined.code in (409, 40901):
                raise IncompatibleSchema(subject, declined.reason) from None
            raise

    def _remember(self, schema_id: int, schema: Schema) -> Registered:
        referenced = referenced_texts(schema, self._follow)
        if schema.kind != "AVRO":
            return self._found.setdefault(
                schema_id, Registered(schema_id, schema.kind, schema.text, referenced)
            )
        try:
            definition = _avro(schema.text, referenced)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ReservoirError(
                f"The registry's schema {schema_id} is not valid Avro ({error!r}). Correct it there."
            ) from None
        return self._found.setdefault(schema_id, Registered(schema_id, schema.kind, definition))

    def _follow(self, reference: Reference) -> Schema:
        path = f"{_versions(reference.subject)}/{reference.version}?deleted=true"
        return self._connection.call(path, Schema)


def _avro(text: str, referenced: Referenced) -> Any:
    others = [json.loads(each) for each in dict.fromkeys(each for _, each in referenced)]
    return self_contained(json.loads(text), others) if others else json.loads(text)


def _versions(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}/versions"
