"""What an Arrow field says beyond its name and type: its former names, its default, and if it is a branch."""

import base64
import json
from collections.abc import Sequence

import pyarrow as pa

_ALIASES = b"reservoir.aliases"
_DEFAULT = b"reservoir.default"
_BRANCH = b"reservoir.branch"


def with_aliases(field: pa.Field, aliases: Sequence[str]) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), _ALIASES: json.dumps(list(aliases))})


def aliases_of(field: pa.Field) -> list[str]:
    return list(json.loads((field.metadata or {}).get(_ALIASES, "[]")))


def as_branch(field: pa.Field) -> pa.Field:
    """Mark a child of a struct that stands for a union."""
    return field.with_metadata({**(field.metadata or {}), _BRANCH: b""})


def is_branch(field: pa.Field) -> bool:
    return _BRANCH in (field.metadata or {})


def with_default(field: pa.Field, default: pa.Array) -> pa.Field:
    """`default` holds one value, of the field's type."""
    packed = pa.record_batch([default], ["default"]).serialize()
    return field.with_metadata({**(field.metadata or {}), _DEFAULT: base64.b64encode(packed)})


def default_of(field: pa.Field) -> "pa.Array | None":
    if (packed := (field.metadata or {}).get(_DEFAULT)) is None:
        return None
    schema = pa.schema([("default", field.type)])
    return pa.ipc.read_record_batch(pa.py_buffer(base64.b64decode(packed)), schema).column(0)
