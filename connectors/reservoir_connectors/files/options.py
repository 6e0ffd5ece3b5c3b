"""The settings that say how to read a file where the file itself does not."""

import codecs
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pyarrow as pa

from reservoir.errors import ReservoirError
from reservoir_connectors.files.limits import MAX_EXPANSION

_TYPES = {
    "text": pa.string(),
    "string": pa.string(),
    "integer": pa.int64(),
    "int": pa.int64(),
    "long": pa.int64(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file decides, and that a file which cannot is refused."""

    null_values: tuple[str, ...] = ()
    format: str | None = None
    charset: str | None = None
    max_expansion: int = MAX_EXPANSION
    separator: str | None = None
    quote: str = '"'
    escape: str = ""
    trim: bool = True
    pad_short_rows: bool = False
    skip_lines: int | None = None
    skip_last_rows: int | None = None
    has_header: bool | None = None
    header_rows: int | None = None
    date_order: str | None = None
    decimal_separator: str | None = None
    column_types: Mapping[str, pa.DataType] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, config: Mapping[str, str]) -> Self:
        """Read the `KEYS` of a config. Its other keys are the caller's business."""
        values = {}
        for key, (name, parse, expected) in _SETTINGS.items():
            if key in config:
                try:
                    values[name] = parse(config[key])
                except (ValueError, LookupError):
                    raise ReservoirError(f"`{key}` is {config[key]!r}. Set it to {expected}.") from None
        return cls(**values)


def _one_of(*choices: str, **aliases: object) -> Callable[[str], object]:
    meanings = {choice: choice for choice in choices} | aliases
    return lambda written: meanings[written.strip().lower()]


def _at_least(lowest: int) -> Callable[[str], int]:
    def parse(written: str) -> int:
        if int(written) < lowest:
            raise ValueError(written)
        return int(written)

    return parse


def _texts(written: str) -> tuple[str, ...]:
    if not re.match(r'\s*\[\s*["\]]', written):
        return tuple(value.strip() for value in written.split(","))
    values = json.loads(written)
    if not all(isinstance(value, str) for value in values):
        raise ValueError(written)
    return tuple(values)


def _charset(written: str) -> str:
    "".encode(written)  # refuses codecs that are not for text, such as `zip`
    return codecs.lookup(written).name


def _character(written: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(written.lower(), written)
    if len(character) != 1 or not character.isascii() or character.isalnum() or character in "\r\n\0":
        raise ValueError(written)
    return character


def _character_or_none(written: str) -> str:
    return "" if written.lower() in ("", "none") else _character(written)


def _type(written: object) -> pa.DataType:
    name = str(written).replace(" ", "").lower()
    if digits := re.fullmatch(r"decimal\((\d\d?),(\d\d?)\)", name):
        return pa.decimal128(int(digits[1]), int(digits[2]))
    return _TYPES[name]


def _column_types(written: str) -> dict[str, pa.DataType]:
    if written.lstrip().startswith("{"):
        return {name: _type(kind) for name, kind in json.loads(written).items()}
    pairs = (pair.rsplit(":", 1) for pair in re.split(r",(?!\s*\d+\s*\))", written) if pair.strip())
    return {name.strip(): _type(kind) for name, kind in pairs}


_FLAG = _one_of(true=True, false=False), "`true` or `false`"
_COUNT = _at_least(0), "a whole number, 0 or more"
_POSITIVE = _at_least(1), "a whole number, 1 or more"
_SETTINGS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "null.values": ("null_values", _texts, 'a list such as `NA,-` or `["NA", "n,a"]`'),
    "file.format": (
        "format",
        _one_of("csv", "tsv", "json", "parquet", "avro", jsonl="json", ndjson="json"),
        "`csv`, `tsv`, `json`, `jsonl`, `parquet` or `avro`",
    ),
    "file.charset": ("charset", _charset, "an encoding such as `utf-8` or `windows-1252`"),
    "file.max.expansion": ("max_expansion", *_POSITIVE),
    "csv.separator": ("separator", _character, "one ASCII sign such as `;`, or `tab` or `space`"),
    "csv.quote": ("quote", _character_or_none, "one ASCII sign such as `'`, or `none`"),
    "csv.escape": ("escape", _character_or_none, "one ASCII sign such as `\\`, or `none`"),
    "csv.trim": ("trim", *_FLAG),
    "csv.pad.short.rows": ("pad_short_rows", *_FLAG),
    "csv.skip.lines": ("skip_lines", *_COUNT),
    "csv.skip.last.rows": ("skip_last_rows", *_COUNT),
    "csv.first.row.as.header": ("has_header", *_FLAG),
    "csv.header.rows": ("header_rows", *_POSITIVE),
    "date.order": ("date_order", _one_of("dmy", "mdy"), "`dmy` or `mdy`"),
    "decimal.separator": ("decimal_separator", _one_of(".", ",", point=".", comma=","), "`.` or `,`"),
    "column.types": (
        "column_types",
        _column_types,
        f"a list such as `zip:text,price:decimal(10,2)`. The other types are {', '.join(_TYPES)}",
    ),
}
KEYS = frozenset(_SETTINGS)
