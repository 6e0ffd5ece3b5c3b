"""A vault's model, as values. `loader.load_model` reads one from `vault/*.yml`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal, TypeVar

from reservoir.words import Word, Words

GHOST = "ghost"  # the `record_source` of ghost rows
Payload = Mapping[Word, Word]  # each column's name in the vault, and its name or dotted path in the source


@dataclass(frozen=True)
class Profile:
    """The rules for hashes. See docs/vault-hashes.md."""

    name: Literal["reservoir-1", "automatedv"] = "reservoir-1"
    upper_case: bool = True  # only AutomateDV's can be turned off

    @property
    def automatedv(self) -> bool:
        return self.name == "automatedv"


@dataclass(frozen=True)
class Source:
    """A table that feeds an entity."""

    table: Word
    keys: Words  # its columns for the business key; for a link, those of each role and then the link's own
    load_date: Word | None = None  # a column; default: `_timestamp`
    record_source: Word | None = None  # a column; default: the table's name
    deleted: Word | None = None  # a column that is true in rows that delete their key


@dataclass(frozen=True, kw_only=True)
class _Entity:
    PREFIX: ClassVar[str]
    name: Word
    materialize: bool = False

    @property
    def view(self) -> str:
        """Its name in SQL, and that of its table if it is materialised."""
        return f"{self.PREFIX}_{self.name}"

    @property
    def hk(self) -> str:
        """The name of its hash key's column."""
        return f"{self.name}_hk"


@dataclass(frozen=True, kw_only=True)
class Hub(_Entity):
    PREFIX = "hub"
    key: Words
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class Role:
    """One end of a link."""

    name: Word
    hub: Word
    width: int  # the number of columns in the hub's key

    @property
    def hk(self) -> str:
        return f"{self.name}_hk"


@dataclass(frozen=True, kw_only=True)
class Link(_Entity):
    PREFIX = "link"
    roles: tuple[Role, ...]
    key: Words  # what tells apart links between the same hubs
    columns: Payload  # only a non-historised link has any
    sources: tuple[Source, ...]

    def start(self, role: Role) -> int:
        """Where a role's columns begin among a source's keys."""
        return sum(earlier.width for earlier in self.roles[: self.roles.index(role)])


@dataclass(frozen=True, kw_only=True)
class Satellite(_Entity):
    PREFIX = "sat"
    parent: Hub | Link
    source: Source
    columns: Payload  # none in a status or an effectivity satellite
    effective: Word | None = None  # default: the table's event time
    hashdiff: Words = ()  # the columns that it covers; default: `columns`
    multi_active: Words = ()  # those of `columns` that tell a key's rows apart
    driving_key: tuple[Role, ...] = ()  # only an effectivity satellite has one
    sets: bool | None = None  # whether a key's rows of one time are its whole state; None: the default
    deletes: bool = True

    @property
    def hk(self) -> str:
        return self.parent.hk

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)

    @property
    def single(self) -> bool:
        """Whether it gives each key of its parent one row at a time."""
        return not (self.multi_active or self.driving_key)


@dataclass(frozen=True, kw_only=True)
class Reference(_Entity):
    PREFIX = "ref"
    key: Words
    source: Source
    columns: Payload
    effective: Word | None = None
    deletes: bool = True

    @property
    def sources(self) -> tuple[Source, ...]:
        return (self.source,)


@dataclass(frozen=True)
class Calendar:
    every: str  # hour, day, week, month or year
    start: datetime
    end: datetime | None  # inclusive; None: now


@dataclass(frozen=True, kw_only=True)
class Pit(_Entity):
    PREFIX = "pit"
    parent: Hub | Link
    satellites: tuple[Satellite, ...]
    snapshots: Calendar | tuple[datetime, ...]

    @property
    def hk(self) -> str:
        return self.parent.hk


@dataclass(frozen=True)
class Step:
    """One link of a bridge, crossed from one role to another."""

    through: Link | Satellite  # an effectivity satellite limits the link to the times at which it held
    start: Role
    end: Role
    end_hk: str  # the bridge's column for the far end


@dataclass(frozen=True, kw_only=True)
class Bridge(_Entity):
    PREFIX = "bridge"
    parent: Hub
    path: tuple[Step, ...]

    @property
    def hk(self) -> str:
        return self.parent.hk


Keyed = Hub | Link | Reference  # those with a business key
Raw = Hub | Link | Satellite | Reference  # computed from tables
Derived = Pit | Bridge  # computed from raw entities
Entity = Raw | Derived
E = TypeVar("E", bound=Entity)


@dataclass(frozen=True, eq=False)
class Model:
    profile: Profile
    entities: Mapping[str, Entity]  # by view; each comes after those that it builds on

    def all(self, kind: type[E]) -> list[E]:
        """The entities of one kind, such as `model.all(Hub)`."""
        return [entity for entity in self.entities.values() if isinstance(entity, kind)]

    def hub(self, role: Role) -> Hub:
        hub = self.entities[f"{Hub.PREFIX}_{role.hub}"]
        assert isinstance(hub, Hub)
        return hub

    def links(self, hub: Hub) -> list[Link]:
        return [link for link in self.all(Link) if any(role.hub == hub.name for role in link.roles)]

    def satellites(self, parent: Hub | Link) -> list[Satellite]:
        return [satellite for satellite in self.all(Satellite) if satellite.parent is parent]
