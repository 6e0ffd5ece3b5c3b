"""Connector configs in Kafka Connect's two file formats, parsed once into typed settings."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import javaproperties

from reservoir.errors import ReservoirError
from reservoir.keys import BadKeys, Definition, Keys, Secret, unknown
from reservoir.sources import Source
from reservoir_connectors import hiding, providers
from reservoir_connectors.classes import connector_classes as connector_classes
from reservoir_connectors.classes import find_class as find_class
from reservoir_connectors.common_keys import SINK_KEYS, SOURCE_KEYS, Common, ForSinks, ForSources
from reservoir_connectors.converters.choice import Choice, parse_converter
from reservoir_connectors.topic_rules import Rule, parse_rules
from reservoir_connectors.transforms.chain import Chain, parse_chain

SUFFIXES = (".json", ".properties")
_OF_PARTS = re.compile(r"(key\.converter|value\.converter|transforms|predicates)(\..*)?")
_PARTS = {
    "key.converter": "How keys are written; Avro if unset.",
    "value.converter": "How values are written; Avro if unset.",
    "transforms": "The names of the transforms to apply, in order.",
    "predicates": "The names of the predicates that transforms use.",
}


@dataclass(frozen=True, repr=False)
class Config:
    kind: str  # the class's registered name
    connector_type: Any
    settings: Any  # the class's own
    common: Common
    key_converter: Choice
    value_converter: Choice
    guesses_keys: bool  # no key converter is named, so a sink reads unframed keys as text
    chain: Chain
    topic_rules: tuple[Rule, ...]
    ignored: tuple[str, ...]  # keys that are accepted and have no effect
    secrets: frozenset[str] = field(compare=False)

    @property
    def name(self) -> str:
        return self.common.name

    @property
    def is_sink(self) -> bool:
        return isinstance(self.common, ForSinks)

    @property
    def topic(self) -> str:
        """Empty for a sink, and for a source that names its own topics."""
        return self.common.topic if isinstance(self.common, ForSources) else ""

    @property
    def tasks(self) -> int:
        return max(min(self.common.tasks_max, int(self.hook("most_tasks")(self.settings))), 1)

    @property
    def commit_interval(self) -> float:
        """The longest that records wait for their commit while more are read."""
        return self.common.transaction_boundary_interval_ms / 1000

    def hook(self, name: str) -> Any:
        """One of the class's optional methods. An entry point may name a factory, which inherits none."""
        return getattr(self.connector_type, name, None) or getattr(Source, name)

    def reads(self, topic: str) -> bool:
        return isinstance(self.common, ForSinks) and self.common.reads(topic)

    def hide(self, text: str) -> str:
        return hiding.hide(text, self.secrets)


def read_config(path: Path, root: Path | None = None) -> Config:
    """Raises `ReservoirError`, naming the file, for anything that would keep the connector from starting."""
    if root is None and path.parent.name == "connectors":
        root = path.parent.parent
    try:
        return parse_config(read_keys(path), root)
    except ReservoirError as error:
        raise ReservoirError(f"Bad connector config {path}: {error}") from None


def parse_config(written: Mapping[str, str], root: Path | None = None) -> Config:
    """Raises `BadKeys` with every fault found, and no secret. Providers' relative paths start at `root`."""
    keys, provided = providers.resolve(written, root or Path())
    secrets = hiding.secrets_of(keys)
    try:
        return _parse(keys, secrets)
    except BadKeys as error:
        unseen = (secrets | provided) - {""}
        raise BadKeys({key: hiding.hide(fault, unseen) for key, fault in error.faults.items()}) from None
    except ReservoirError as error:
        raise ReservoirError(hiding.hide(str(error), (secrets | provided) - {""})) from None


def definitions(connector_type: Any, is_sink: bool) -> list[Definition]:
    """Every key that a class's configs may set. A class with plain `KEYS` gives only their names."""
    own = connector_type.KEYS
    plain = _PARTS | ({} if isinstance(own, Keys) else dict.fromkeys(sorted(own), ""))
    return [
        *(SINK_KEYS if is_sink else SOURCE_KEYS).definitions,
        *(Definition(name, (name,), str, None, doc, 0) for name, doc in plain.items()),
        *(own.definitions if isinstance(own, Keys) else ()),
    ]


def _parse(keys: Mapping[str, str], secrets: set[str]) -> Config:
    if not keys.get("connector.class", "").strip():
        raise BadKeys({"connector.class": "is missing or empty. Give it a value."})
    kind, is_sink, connector_type = find_class(keys["connector.class"].strip())
    own: Any = connector_type.KEYS
    common: Keys[Any] = SINK_KEYS if is_sink else SOURCE_KEYS
    faults = _strays(keys, connector_type, is_sink)
    parts = _each(
        faults,
        common=partial(common.parse, {key: keys[key] for key in keys if key in common}),
        settings=partial(connector_type.parse, {key: keys[key] for key in keys if key in own}),
        key_converter=partial(parse_converter, keys, "key", is_sink),
        value_converter=partial(parse_converter, keys, "value", is_sink),
        chain=partial(parse_chain, keys),
    )
    ignored = {
        key for key in keys if not _OF_PARTS.fullmatch(key) and _ignores(common, key) and _ignores(own, key)
    }
    ignored.update(*(parts[name].ignored for name in ("key_converter", "value_converter", "chain")))
    marked = (
        value for value in getattr(parts["settings"], "__dict__", {}).values() if isinstance(value, Secret)
    )
    return Config(
        kind=kind,
        connector_type=connector_type,
        guesses_keys="key.converter" not in keys,
        topic_rules=() if is_sink else parse_rules(parts["common"].creation),
        ignored=tuple(sorted(ignored)),
        secrets=frozenset({*secrets, *(str(value) for value in marked if value)}),
        **parts,
    )


def _strays(keys: Mapping[str, str], connector_type: Any, is_sink: bool) -> dict[str, str]:
    """Faults that no part would see: keys that none reads, and a source with nowhere to write."""
    common = SINK_KEYS if is_sink else SOURCE_KEYS
    faults = {
        key: unknown(key, [name for one in definitions(connector_type, is_sink) for name in one.names])
        for key in keys
        if key not in common and key not in connector_type.KEYS and not _OF_PARTS.fullmatch(key)
    }
    if not is_sink and getattr(connector_type, "NEEDS_TOPIC", True) and not keys.get("topic", "").strip():
        faults["topic"] = "is missing or empty. Give it a value."
    return faults


def _each(faults: dict[str, str], **parsers: Callable[[], Any]) -> dict[str, Any]:
    """Run all parsers, so that one error lists all faults."""
    parts = {}
    for name, parser in parsers.items():
        try:
            parts[name] = parser()
        except BadKeys as error:
            faults |= error.faults
        except ReservoirError:
            if not faults:
                raise
    if faults:
        raise BadKeys(faults)
    return parts


def _ignores(known: Any, key: str) -> bool:
    return key not in known or (isinstance(known, Keys) and known.ignores(key))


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


def _json_keys(text: str) -> dict[str, str]:
    written = json.loads(text, parse_int=str, parse_float=str)
    if not isinstance(written, dict):
        raise ReservoirError('it must hold one object, such as {"name": "orders", "config": {...}}.')
    if isinstance(written.get("config"), dict):
        written = _unwrapped(written)
    return text_keys(written)


def text_keys(written: Mapping[str, Any]) -> dict[str, str]:
    """The members of a JSON object whose numbers were kept as text. A null is left out."""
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
