"""A flow file, as values. Steps stay YAML nodes until their operator or macro reads them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Literal

from reservoir.words import Word, Words
from reservoir.yaml_nodes import Node
from reservoir_datavault.flows.windows import Window


@dataclass(frozen=True)
class Role:
    kind: Literal["dimension", "attribute", "measure"]
    additive: bool = False
    except_over: tuple[str, ...] = ()  # it adds up only where these stay apart, as a balance does over days

    def __str__(self) -> str:
        if self.kind != "measure":
            return self.kind
        but = f" except over {', '.join(self.except_over)}" * bool(self.except_over)
        return f"additive{but}" if self.additive else "non-additive"


DIMENSION, ATTRIBUTE = Role("dimension"), Role("attribute")
ADDITIVE, NON_ADDITIVE = Role("measure", additive=True), Role("measure")


@dataclass(frozen=True)
class Source:
    """The mapping from one table or view to some fields of a cube."""

    table: Word
    columns: Mapping[Word, Word] = field(default_factory=dict)  # a path or formula, by field
    types: Mapping[Word, Word] = field(default_factory=dict)
    each: Word | None = None  # a list, whose items are the rows
    document: Words = ()  # a later row with the same values here replaces all the items of an earlier one
    newest: Word | None = None
    deleted: Word | None = None
    on: Mapping[Word, Word] = field(default_factory=dict)  # for a joined table: its column, by field
    changes: Word | None = None  # for a joined table: the column that dates its rows


@dataclass(frozen=True)
class Extract:
    name: Word
    description: str | None
    fields: Mapping[Word, Role]
    changes: Word | None  # the dimension that dates each change
    window: Window | None
    source: Source
    joined: tuple[Source, ...]

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(label for label, role in self.fields.items() if role == DIMENSION)


@dataclass(frozen=True)
class Pipeline:
    name: Word
    start: Word
    steps: tuple[Node, ...]  # each is titled by its operator or macro


@dataclass(frozen=True)
class Macro:
    name: Word
    says: str | None  # a sentence with `$parameters`, for the business view
    needs: Words
    defaults: Mapping[Word, Node]
    cubes: Mapping[Word, Node]
    steps: Node


@dataclass(frozen=True)
class Band:
    label: Word
    low: Decimal | None
    high: Decimal | None

    def __str__(self) -> str:
        limits = {"from": self.low, "below": self.high}
        return " to ".join(f"{side} {limit:f}" for side, limit in limits.items() if limit is not None)


@dataclass(frozen=True)
class Hierarchy:
    name: Word
    levels: Words  # the finest first
    cube: Word  # that holds them


@dataclass(frozen=True)
class Dimension:
    name: Word
    cube: Word
    history: Word  # a macro
    track: Words
    key: Word


@dataclass(frozen=True)
class Reference:
    dimension: Word
    by: Words  # none for fields that are named as in the dimension
    column: Word | None  # for its key, if not the dimension's own
    at: Word | None
    take: Words


@dataclass(frozen=True)
class Facts:
    name: Word
    cube: Word
    references: tuple[Reference, ...]


@dataclass(frozen=True)
class Flow:
    path: Path
    content: bytes
    description: str | None
    extracts: Mapping[Word, Extract]
    bands: Mapping[Word, tuple[Band, ...]]
    hierarchies: Mapping[Word, Hierarchy]
    macros: Mapping[str, Macro]  # with the shipped ones
    transforms: Mapping[Word, Pipeline]
    loads: Mapping[Word, Dimension | Facts]
    targets: Mapping[Word, Word]  # the table of a load, if it is not named like it

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def tables_read(self) -> Words:
        return tuple(
            dict.fromkeys(each.table for one in self.extracts.values() for each in (one.source, *one.joined))
        )

    @property
    def tables_written(self) -> Words:
        return tuple(dict.fromkeys([*map(self.table, self.loads), *self.targets.values()]))

    def table(self, name: Word) -> Word:
        return self.targets.get(name, name)
