"""Connector configs in Kafka Connect's two file formats, parsed once into typed settings."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import javaproperties

from reservoir.errors import ReservoirError, suggestion
from reservoir.plugins import plugins
from reservoir.sources import SourceType

SUFFIXES = (".json", ".properties")
_INTERVAL = "transaction.boundary.interval.ms"
_PARTITIONS = "topic.creation.default.partitions"
_OWN_KEYS = {"name", "connector.class", "topic", "value.converter", _INTERVAL, _PARTITIONS}
# Leaving these out changes no record: there is one task, no record key, and the project's own registry.
_HARMLESS_KEYS = {
    "tasks.max",
    "tasks.max.enforce",
    "key.converter",
    "key.converter.schemas.enable",
    "key.converter.schema.registry.url",
    "value.converter.schemas.enable",
    "value.converter.schema.registry.url",
    "header.converter",
    "config.action.reload",
    "exactly.once.support",
    "transaction.boundary",
    "errors.log.enable",
    "errors.log.include.messages",
    "errors.retry.timeout",
    "errors.retry.delay.max.ms",
}


@dataclass(frozen=True)
class Config:
    name: str
    kind: str  # the source's registered name
    source_type: SourceType
    settings: Any  # the source's own
    topic: str
    partitions: int  # of the topic, if the connector has to create it
    commit_interval: float  # the longest that rows wait for their transaction while more are read
    ignored: tuple[str, ...]  # keys that are accepted and have no effect


def read_config(path: Path) -> Config:
    """Raises `ReservoirError`, naming the file, for anything that would keep the connector from starting."""
    try:
        return parse_config(read_keys(path))
    except ReservoirError as error:
        raise ReservoirError(f"Bad connector config {path}: {error}") from None


def read_keys(path: Path) -> dict[str, str]:
    """A file's keys, as text. The name is the file's own unless it gives one."""
    if path.suffix not in SUFFIXES:
        raise ReservoirError("its name must end in .json or .properties.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        keys = _json_keys(text) if path.suffix == ".json" else javaproperties.loads(text)
    except OSError as error:
        raise ReservoirError(f"it cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ReservoirError("it is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ReservoirError(f"it is not a valid {path.suffix} file: {error}.") from None
    return {"name": path.stem, **keys}


def parse_config(keys: Mapping[str, str]) -> Config:
    kind, source_type = _source_type(required(keys, "connector.class"))
    _check_keys(keys, {*_OWN_KEYS, *_HARMLESS_KEYS, *source_type.KEYS})
    if not keys.get("value.converter", "AvroConverter").strip().endswith("AvroConverter"):
        raise ReservoirError(
            f"`value.converter` is {keys['value.converter']}, but values are written as Avro. Remove the key."
        )
    name, topic = required(keys, "name"), required(keys, "topic")
    if not re.fullmatch(r"\w[\w. -]*", name) or len(name.encode()) > 200:
        raise ReservoirError(
            f"{name!r} cannot name a connector. Use up to 200 letters, digits, spaces, `.`, `_` and `-`, "
            "beginning with a letter or digit."
        )
    if not re.fullmatch(r"(?!_|\.\.?$)[A-Za-z0-9._-]{1,249}", topic):
        raise ReservoirError(
            f"{topic!r} cannot name a topic. Use up to 249 ASCII letters, digits, `.`, `_` and `-`; "
            "a leading `_` is for internal topics."
        )
    return Config(
        name=name,
        kind=kind,
        source_type=source_type,
        settings=source_type.parse({key: keys[key] for key in source_type.KEYS if key in keys}),
        topic=topic,
        partitions=whole_number(keys, _PARTITIONS, default=1, least=1),
        commit_interval=whole_number(keys, _INTERVAL, default=1000) / 1000,
        ignored=tuple(sorted(_HARMLESS_KEYS.intersection(keys).difference(source_type.KEYS))),
    )


def required(keys: Mapping[str, str], key: str) -> str:
    if value := keys.get(key, "").strip():
        return value
    raise ReservoirError(f"`{key}` is missing or empty. Give it a value.")


def whole_number(keys: Mapping[str, str], key: str, *, default: int, least: int = 0) -> int:
    written = keys.get(key, str(default)).strip()
    if not re.fullmatch(r"[0-9]{1,9}", written) or int(written) < least:
        raise ReservoirError(f"`{key}` must be a whole number from {least} to 999999999, not {written!r}.")
    return int(written)


def _json_keys(text: str) -> dict[str, str]:
    written = json.loads(text, parse_int=str, parse_float=str)
    if not isinstance(written, dict):
        raise ReservoirError('it must hold one object, such as {"name": "orders", "config": {...}}.')
    if isinstance(written.get("config"), dict):
        written = _unwrapped(written)
    for key, value in written.items():
        if isinstance(value, dict | list):
            raise ReservoirError(f"`{key}` must be text, a number or a boolean. Write a list as `a,b,c`.")
    return {
        key: str(value).lower() if isinstance(value, bool) else value
        for key, value in written.items()
        if value is not None
    }


def _unwrapped(wrapper: dict[str, Any]) -> dict[str, Any]:
    # Kafka Connect adds `tasks` and `type` when it exports a connector.
    if stray := sorted(wrapper.keys() - {"name", "config", "tasks", "type"}):
        raise ReservoirError(f'`{stray[0]}` is unknown beside "config". A connector\'s keys go inside it.')
    outer, inner = wrapper.get("name"), wrapper["config"].get("name")
    if outer and inner and outer != inner:
        raise ReservoirError(f"it gives two names, {outer!r} and {inner!r}. Keep one.")
    return {**wrapper["config"], "name": outer or inner}


def _source_type(name: str) -> tuple[str, SourceType]:
    known = plugins("sources")
    if name not in known:
        hint = suggestion(name, known) or f" The installed classes are {', '.join(sorted(known))}."
        raise ReservoirError(f"`connector.class` {name} is unknown.{hint}")
    try:
        return name, known[name].load()
    except ImportError as error:
        raise ReservoirError(f"{name} cannot be loaded: {error}. Install its package again.") from None


def _check_keys(keys: Mapping[str, str], known: Collection[str]) -> None:
    for key, value in keys.items():
        if key not in known:
            hint = suggestion(key, known) or " Remove it."
            raise ReservoirError(f"`{key}` is unknown.{hint}")
        if re.search(r"\$\{\w+:", value):
            raise ReservoirError(
                f"`{key}` uses a `${{...}}` provider, which is not read. Write the value out."
            )
