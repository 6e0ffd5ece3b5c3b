"""A model over the tables of one moment: the SQL of each view, from stored rows where they can serve.

with open_vault(project, OWNER) as vault:
    hub = vault.model.entities["hub_plane"]
    hk = hash_key(["N14228"], vault.model.profile)
    vault.database.sql(vault.rows(hub, Only(hub.hk, text(hk)))).fetchall()
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import duckdb

from reservoir.access.principal import Principal
from reservoir.errors import ReservoirError
from reservoir.project import Project
from reservoir.query.engine import connect
from reservoir.query.failures import explained
from reservoir.query.relations import Relations
from reservoir.query.sql import name
from reservoir_datavault import derived, derived_increments, increments, rules, showing
from reservoir_datavault.definitions import definition
from reservoir_datavault.events import GHOST_HASH, shape_of
from reservoir_datavault.hash_sql import Hasher
from reservoir_datavault.loader import load_model
from reservoir_datavault.model import Bridge, Derived, Entity, Hub, Link, Pit, Raw
from reservoir_datavault.names import views
from reservoir_datavault.progress import digest
from reservoir_datavault.shape import ROWS, Feed, Shape
from reservoir_datavault.stored import Stored
from reservoir_datavault.tables import News, Tables, remembered

_STEPS_BACK = 3
Sieve = Callable[[str], str]  # for a source table, a condition that all the rows that matter meet


@dataclass(frozen=True)
class Only:
    """Asks for the rows that have certain hash keys."""

    column: str  # such as `plane_hk`; for a link or an effectivity satellite, it may be a role's
    values: str  # SQL that fits in `IN (...)`: quoted hashes, or a SELECT
    sieve: Sieve | None = None  # spares hashing the rows of other keys


@dataclass(frozen=True)
class Standing:
    """A table that can serve, and what its sources have got since."""

    stored: Stored
    news: Mapping[str, News]

    @property
    def behind(self) -> bool:
        return any(news.rows for news in self.news.values())

    def new_rows(self, table: str) -> str | None:
        return self.news[table].rows


class Vault:
    """Each table is read once, so all the SQL from one `Vault` agrees. Run it in `database`.

    With `use_stored=False`, all is worked out from the sources.
    """

    def __init__(self, relations: Relations, *, use_stored: bool = True) -> None:
        self.relations, self.database = relations, relations.database
        self.model = load_model(relations.project)
        self.tables = Tables(relations)
        self.hasher = Hasher(self.model.profile)
        self._use_stored = use_stored
        self._found: dict[str, bool] = {}
        self._shapes: dict[str, Shape] = {}
        self._recipes: dict[str, int] = {}
        self._tables: dict[str, Stored | None] = {}
        self._standings: dict[str, Standing | None] = {}

    def select(self, view: str) -> str:
        """SQL for any name in `names.views(model)`."""
        found = views(self.model)[view]
        match found.entity, found.form:
            case Hub() as hub, "dimension":
                return derived.dimension(self.model, hub, self.rows)
            case Hub() as hub, "dimension_history":
                return derived.dimension_history(self.model, hub, self.rows)
            case Link() as link, "fact":
                return derived.fact(self.model, link, self.rows)
            case (Pit() | Bridge()) as entity, _:
                return derived.shown(entity, self.content(entity))
        assert isinstance(found.entity, Raw)
        return showing.in_form(found.entity, self.shape(found.entity), self.rows(found.entity), found.form)

    def rows(self, entity: Raw, only: Only | None = None) -> str:
        """SQL for an entity's rows, without the ghost. Those of a reference table are like a satellite's.

        `only` is quick on a materialised entity if it names the column in `shape(entity).sorted_by`: the
        hash key, a link's first role, or an effectivity satellite's driving key.
        """
        shape = self.shape(entity)
        if only is None:
            return showing.rows(entity, shape, self._kept(entity))
        condition = keys = f"{name(only.column)} IN ({only.values})"
        if shape.rule != "first" and name(only.column) not in shape.within:
            keys = f"{shape.key} IN (SELECT {shape.key} FROM ({self.events(entity)}) WHERE {condition})"
        events = self.events(entity, only.sieve if keys == condition else None)
        some = increments.some_kept(shape, events, f"{keys} AND {shape.key} <> {GHOST_HASH}")
        return f"FROM ({showing.rows(entity, shape, some)}) WHERE {condition}"

    def shape(self, entity: Raw) -> Shape:
        """Raises `ModelError` if a table or a column is missing, or unfit for its use."""
        if entity.view not in self._shapes:
            self._stored(entity)  # before the sources are read, which are then at least as far
            sources = (self.tables.source(source.table) for source in entity.sources)
            self._shapes[entity.view] = remembered(
                (repr(entity), self.hasher, *sources),
                lambda: shape_of(entity, self.hasher, self.tables.source),
            )
        return self._shapes[entity.view]

    def first_rows(self, entity: Raw, *, spread: bool = False) -> str:
        """SQL for what a full build stores. Its hashes are packed, since numbers sort faster than text."""
        shape = shape_of(entity, Hasher(self.model.profile, packed=True), self.tables.source)
        return increments.first_rows(shape, self._fed(shape.feeds, self.tables.rows), spread)

    def events_in(self, entity: Raw, rows: Callable[[str], str | None]) -> str:
        """SQL for the entity's events in some rows of each source table; None stands for no rows."""
        return self._fed(self.shape(entity).feeds, rows)

    def _fed(self, feeds: Sequence[Feed], rows: Callable[[str], str | None]) -> str:
        found = [feed.events.replace(ROWS, sql) for feed in feeds if (sql := rows(feed.table))]
        return rules.union(*found or [feeds[0].events.replace(ROWS, self.tables.no_rows(feeds[0].table))])

    def events(self, entity: Raw, sieve: Sieve | None = None) -> str:
        """SQL for events that are enough to work out the entity's rows."""
        standing = self.standing(entity)

        def unread(table: str) -> str | None:
            rows = standing.new_rows(table) if standing else self.tables.rows(table)
            return f"FROM ({rows}) WHERE {sieve(table)}" if rows and sieve else rows

        if standing is None:
            return self.events_in(entity, unread)
        stored = increments.stored_events(standing.stored.rows(self.relations))
        new = filter(None, map(unread, standing.news))
        behind = any(map(self._has_rows, new)) if sieve else standing.behind
        return rules.union(stored, self.events_in(entity, unread)) if behind else stored

    def content(self, entity: Derived) -> str:
        if (standing := self.standing(entity)) is None:
            return derived.content(entity, self.rows)
        stored = standing.stored.rows(self.relations)
        if not standing.behind:
            return derived_increments.live(entity, stored)
        return derived_increments.fresh(entity, stored, *self.redone(entity, standing))

    def redone(self, entity: Derived, standing: Standing) -> tuple[str, str]:
        """SQL for the keys that new rows touch, and for their content, which reads them from `TOUCHED`."""
        new = partial(self.events_in, rows=standing.new_rows)
        touched = derived_increments.touched(entity, self.shape, self.events, new)
        root, column = derived_increments.root(entity)
        only = Only(column, f"FROM {derived_increments.TOUCHED}")
        return touched, derived.content(entity, lambda raw: self.rows(raw, only if raw in root else None))

    def recipe(self, entity: Entity) -> int:
        """A digest that changes whenever the same source rows would be stored differently."""
        if entity.view not in self._recipes:
            parts = [definition(self.model, entity)]
            for raw in raw_inputs(entity):
                parts.append(repr(shape := self.shape(raw)))
                parts += (self.tables.meaning(feed.table, feed.events) for feed in shape.feeds)
            self._recipes[entity.view] = digest(*parts)
        return self._recipes[entity.view]

    def standing(self, entity: Entity) -> Standing | None:
        """None if the entity has no table that equals its view as of some position of its sources."""
        if entity.view not in self._standings:
            self._standings[entity.view] = self.standing_of(entity, self._stored(entity))
        return self._standings[entity.view]

    def standing_of(self, entity: Entity, stored: Stored | None) -> Standing | None:
        if stored is None or stored.progress.recipe != self.recipe(entity):
            return None
        found = {table: self.tables.since(table, at) for table, at in stored.progress.positions.items()}
        news = {table: each for table, each in found.items() if each}
        return Standing(stored, news) if len(news) == len(found) else None

    def _has_rows(self, sql: str) -> bool:
        """Most keys have no new rows, and to find that out once is quicker than to plan for them each time."""
        if sql not in self._found:
            self._found[sql] = bool(self.database.execute(f"SELECT 1 FROM ({sql}) LIMIT 1").fetchall())
        return self._found[sql]

    def _stored(self, entity: Entity) -> Stored | None:
        if not (entity.materialize and self._use_stored):
            return None
        if entity.view not in self._tables:
            table = self.relations.project.lake.table(entity.view)
            stored = Stored.of(table.snapshot())
            with suppress(
                ReservoirError
            ):  # a build may have landed since a source was read for another entity
                for _ in range(_STEPS_BACK):
                    if stored and self.tables.is_behind(stored.progress.positions):
                        stored = Stored.of(table.open(stored.head.version - 1))
            self._tables[entity.view] = stored
        return self._tables[entity.view]

    def _kept(self, entity: Raw) -> str:
        shape = self.shape(entity)
        if (standing := self.standing(entity)) is None:
            return rules.kept(shape, rules.with_deletions(shape, self.events(entity)))
        stored = standing.stored.rows(self.relations)
        if not standing.behind:
            return increments.stored_kept(shape, stored)
        return increments.fresh_kept(shape, stored, self.events_in(entity, standing.new_rows))


def raw_inputs(entity: Entity) -> list[Raw]:
    return derived.inputs(entity) if isinstance(entity, Derived) else [entity]


@contextmanager
def open_vault(
    project: Project, principal: Principal, *, committed: bool = False, use_stored: bool = True
) -> Iterator[Vault]:
    """A `Vault` in a database of its own. DuckDB's errors inside the block become `ReservoirError`s."""
    with open_relations(project, connect(project, principal), committed) as relations:
        yield Vault(relations, use_stored=use_stored)


@contextmanager
def open_relations(
    project: Project, database: duckdb.DuckDBPyConnection, committed: bool
) -> Iterator[Relations]:
    """The tables of this moment. It closes `database`."""
    with database:
        relations = Relations(project, database, committed, prune=False)
        try:
            yield relations
        except duckdb.Error as error:
            raise explained(error, relations.tables_read()) from None
