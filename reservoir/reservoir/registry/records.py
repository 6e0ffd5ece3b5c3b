"""The records of the `_schemas` topic. Each is the whole truth about its key, so compaction loses nothing.

Schemas, configs and modes are in Confluent's format. Our own notes go under its NOOP key type.
"""

from typing import Any, NamedTuple

import msgspec

from reservoir.registry.schemas import Schema


class Version(Schema, frozen=True, kw_only=True):
    subject: str
    version: int
    id: int
    deleted: bool


class Config(msgspec.Struct, frozen=True, omit_defaults=True):
    level: str | None = msgspec.field(name="compatibilityLevel", default=None)
    normalize: bool | None = None


class Mode(msgspec.Struct, frozen=True):
    mode: str


class Owner(msgspec.Struct, frozen=True, tag="owner"):
    project: str


class Retired(msgspec.Struct, frozen=True, tag="retired"):
    """Outlives a hard delete, so that the id never comes to mean another schema."""

    id: int
    fingerprint: str


class Key(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    keytype: str
    subject: str | None  # None for the global config or mode
    version: int | None = None
    magic: int


class Record(NamedTuple):
    key: Key
    value: Version | Config | Mode | Owner | Retired | None  # None removes the key


OWNER_KEY = Key(keytype="NOOP", subject="reservoir.owner", magic=0)
_VALUES: dict[str, Any] = {"SCHEMA": Version, "CONFIG": Config, "MODE": Mode, "NOOP": Owner | Retired}


def version_key(version: Version) -> Key:
    return Key(keytype="SCHEMA", subject=version.subject, version=version.version, magic=1)


def config_key(subject: str | None) -> Key:
    return Key(keytype="CONFIG", subject=subject, magic=0)


def mode_key(subject: str | None) -> Key:
    return Key(keytype="MODE", subject=subject, magic=0)


def retired_key(schema_id: int) -> Key:
    return Key(keytype="NOOP", subject=f"reservoir.retired.{schema_id}", magic=0)


def encode(record: Record) -> tuple[bytes, bytes | None]:
    key, value = record
    return msgspec.json.encode(key), None if value is None else msgspec.json.encode(value)


def decode(key: bytes | None, value: bytes | None) -> Record | None:
    """None for a record that is not of a kind that we write."""
    try:
        parsed = msgspec.json.decode(key or b"", type=Key)
        shape = _VALUES[parsed.keytype]
        return Record(parsed, None if value is None else msgspec.json.decode(value, type=shape))
    except (ValueError, KeyError):
        return None
