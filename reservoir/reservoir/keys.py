"""Kafka Connect's keys, which are all text, parsed into a dataclass of typed settings."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import MISSING, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from reservoir.errors import ReservoirError, suggestion

Settings = TypeVar("Settings")


class BadKeys(ReservoirError):
    """What is wrong with each of some keys. A message goes on from its key's name: `is missing.`"""

    def __init__(self, faults: Mapping[str, str]) -> None:
        super().__init__(" ".join(f"`{key}` {fault}" for key, fault in faults.items()))
        self.faults = dict(faults)

    def under(self, prefix: str) -> "BadKeys":
        return BadKeys({prefix + key: fault for key, fault in self.faults.items()})


class Secret(str):
    """Text that status, logs and errors never show."""

    def __repr__(self) -> str:
        return "'[hidden]'"


def key(
    default: Any = MISSING,
    doc: str = "",
    *,
    names: tuple[str, ...] = (),
    least: int = 0,
    read: Callable[[str], Any] | None = None,
) -> Any:
    """Describe a setting. Its key is the field's name with dots for `_`, unless `names` lists its keys.

    `read` takes the text as written, even if empty, and raises `ValueError` with a fault such as `is odd.`
    """
    metadata = {"doc": doc, "names": names, "least": least, "read": read}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Definition:
    field: str
    names: tuple[str, ...]  # the usual one first; one with a `*` gathers many keys into a mapping
    type: Any  # without `| None`
    default: Any  # `dataclasses.MISSING` if the key is required
    doc: str
    least: int
    read: Callable[[str], Any] | None = None

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(map(str, get_args(self.type))) if get_origin(self.type) is Literal else ()

    @property
    def default_text(self) -> str | None:
        """The default as a config would write it."""
        if self.default is MISSING or self.default is None:
            return None
        if isinstance(self.default, tuple):
            return ",".join(map(str, self.default))
        if isinstance(self.default, re.Pattern):
            return str(self.default.pattern)
        return str(self.default).lower() if isinstance(self.default, bool) else str(self.default)


class Keys(Collection[str], Generic[Settings]):
    """The keys of one dataclass of settings. `in` tells whether a key is known at all.

    A field is a `str`, `Secret`, `bool`, `int`, `float`, `Literal`, `Path`, `re.Pattern`, a tuple of one
    of those, written `a,b`, or a `Mapping[str, str]` of what its name's `*` matches to the value. An empty
    value means the default, except for text. `__post_init__` may raise `BadKeys`.

    `ignored` keys change no record. `only` keys are accepted with the given values alone, written
    `a|b`. `refused` keys come with the reason and the remedy. All three may be patterns with `*`.
    """

    def __init__(
        self,
        settings: type[Settings],
        *,
        ignored: Collection[str] = (),
        only: Mapping[str, str] | None = None,
        refused: Mapping[str, str] | None = None,
    ) -> None:
        self._settings, self._ignored, self._only, self._refused = (
            settings,
            ignored,
            only or {},
            refused or {},
        )
        self.definitions = _definitions(settings)
        self._names = [name for definition in self.definitions for name in definition.names]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, key: object) -> bool:
        return bool(_matching(str(key), [*self._names, *self._ignored, *self._only, *self._refused]))

    def ignores(self, key: str) -> bool:
        return key in self and not _matching(key, self._names)

    def parse(self, config: Mapping[str, str]) -> Settings:
        """Raises `BadKeys` with every fault that it finds."""
        faults = {name: fault for name, value in config.items() if (fault := self._stray(name, value))}
        values = {}
        for definition in self.definitions:
            try:
                values[definition.field] = _read(definition, config)
            except BadKeys as error:
                faults |= error.faults
        if faults:
            raise BadKeys(faults)
        return self._settings(**values)

    def _stray(self, key: str, value: str) -> str | None:
        if _matching(key, self._names):
            return None
        if pattern := _matching(key, self._only):
            allowed = self._only[pattern]
            if value.strip().lower() in ("", *allowed.lower().split("|")):
                return None
            works = f"only {allowed.replace('|', ' or ')} is" if allowed else "it is not"
            return f"is set, but {works} supported, and to ignore it would change the data. Remove the key."
        if pattern := _matching(key, self._refused):
            return f"is refused: {self._refused[pattern]}"
        return None if _matching(key, self._ignored) else unknown(key, self._names)


def unknown(key: str, known: Collection[str]) -> str:
    return f"is unknown.{suggestion(key, known) or ' Remove it.'}"


def _matching(key: str, patterns: Collection[str]) -> str | None:
    return next((pattern for pattern in patterns if fnmatchcase(key, pattern)), None)


def _definitions(settings: Any) -> list[Definition]:
    types = get_type_hints(settings)
    return [
        Definition(
            field.name,
            field.metadata.get("names") or (field.name.replace("_", "."),),
            str if field.metadata.get("read") else _without_none(types[field.name]),
            field.default,
            field.metadata.get("doc", ""),
            field.metadata.get("least", 0),
            field.metadata.get("read"),
        )
        for field in dataclasses.fields(settings)
        if field.init
    ]


def _without_none(kind: Any) -> Any:
    if get_origin(kind) in (Union, UnionType):
        return next(part for part in get_args(kind) if part is not NoneType)
    return kind


def _read(definition: Definition, config: Mapping[str, str]) -> Any:
    if get_origin(definition.type) is Mapping:
        shapes = [name.partition("*") for name in definition.names]
        return {
            name.removeprefix(before).removesuffix(after): value.strip()
            for before, star, after in shapes
            for name, value in config.items()
            if fnmatchcase(name, before + star + after)
        }
    keeps_empty = definition.read or (
        definition.type in (str, Secret) and isinstance(definition.default, str)
    )
    given = [name for name in definition.names if name in config and (config[name].strip() or keeps_empty)]
    if not given:
        if definition.default is MISSING:
            raise BadKeys({definition.names[0]: "is missing or empty. Give it a value."})
        return definition.default
    if rival := next((name for name in given if config[name].strip() != config[given[0]].strip()), None):
        raise BadKeys({rival: f"and `{given[0]}` are one setting, but differ. Keep one."})
    try:
        if definition.read:
            return definition.read(config[given[0]])
        return _value(definition.type, config[given[0]], definition.least)
    except ValueError as error:
        raise BadKeys({given[0]: str(error)}) from None


def _value(kind: Any, written: str, least: int) -> Any:
    text, origin = written.strip(), get_origin(kind) or kind
    if origin is tuple:
        return tuple(_value(get_args(kind)[0], part, least) for part in text.split(",") if part.strip())
    if origin is Literal or kind is bool:
        choices = {str(choice).lower(): choice for choice in get_args(kind) or (True, False)}
        if text.lower() not in choices:
            raise ValueError(f"must be one of {', '.join(filter(None, choices))}, not {text!r}.")
        return choices[text.lower()]
    if kind is int:
        if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or int(text) < least:
            raise ValueError(f"must be a whole number from {least}, not {text!r}.")
        return int(text)
    if kind is float:
        if not re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?", text) or float(text) < least:
            raise ValueError(f"must be a number from {least}, not {text!r}.")
        return float(text)
    if origin is re.Pattern:
        return _pattern(text)
    return _path(text) if kind is Path else kind(text)


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ValueError(
            f"{text} is not a regular expression: {error}. "
            "`.*` stands for any text, and a backslash is doubled in a config."
        ) from None


def _path(text: str) -> Path:
    if "://" in text or "\0" in text:
        raise ValueError("must be a local path.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"is {text}, but there is no such user. Write it out.") from None
