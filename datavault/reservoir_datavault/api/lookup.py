"""What the views hold for one business key."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import msgspec

from reservoir.access.principal import Principal
from reservoir.errors import NotFound, ReservoirError, suggestion
from reservoir.query.formats import json_object
from reservoir.query.sql import listed, name, text
from reservoir.query.statements import time_limit
from reservoir_datavault import showing
from reservoir_datavault.api.keys import hashed, sieve
from reservoir_datavault.api.reader import Reader
from reservoir_datavault.model import E, Hub, Keyed, Link, Raw, Reference, Role, Satellite
from reservoir_datavault.rules import union
from reservoir_datavault.sessions import Sessions
from reservoir_datavault.tables import remembered
from reservoir_datavault.vault import Only, Vault

Row = dict[str, Any]
MOST_ROWS = 100_000


@dataclass(frozen=True)
class Page:
    rows: list[Row]
    more: bool


def named(wanted: str, entities: Sequence[E], kind: str) -> E:
    """An entity goes by its view's name or by its own."""
    known = {str(each.name): each for each in reversed(entities)} | {each.view: each for each in entities}
    if wanted not in known:
        hint = suggestion(wanted, known) or " `GET /api/vault` lists the entities."
        raise NotFound(f"There is no {kind} named {wanted}.{hint}")
    return known[wanted]


class Lookup:
    """Values are written as `POST /api/query` writes them. With no `as_of`, current versions count.

    What the reader may not read is left out, or refused if it was asked for by name.
    """

    def __init__(
        self, vault: Vault, reader: Reader, entity: Keyed, parts: Sequence[str], as_of: datetime | None
    ) -> None:
        reader.require(entity)
        self._vault, self._reader, self.entity, self._parts = vault, reader, entity, list(parts)
        self.satellites = [] if isinstance(entity, Reference) else self._satellites(entity)
        self.model, self._as_of = vault.model, as_of
        self._key = hashed(vault, entity, parts)
        self._in_force = showing.holds_at(text(as_of.isoformat())) if as_of else "effective_to IS NULL"

    @property
    def notes(self) -> list[str]:
        return self._vault.relations.notes

    def row(self) -> Row:
        """The entity's own row. Raises `NotFound` if there is none."""
        entity = self.entity
        rows = self._fetch(
            entity, self._current(entity) if isinstance(entity, Reference) else self._own(entity)
        )
        if not rows:
            raise self._not_found()
        return rows[0]

    def state(self, satellite: Satellite) -> Row | list[Row] | None:
        return _as_state(satellite, self._fetch(satellite, self._current(satellite)))

    def history(self, entity: Satellite | Reference, offset: int, limit: int) -> Page:
        """Oldest first. With `as_of`, the versions that had begun by then."""
        self._reader.require(entity)
        rows, order = self._own(entity), "effective_from, effective_to"
        if isinstance(entity, Reference):
            rows = showing.in_form(entity, self._vault.shape(entity), rows, "history")
            if not self._fetch(entity, f"FROM ({rows}) LIMIT 1"):
                raise self._not_found()
        else:
            order = listed(["effective_from", "_version", *map(name, entity.multi_active)])
        begun = f"effective_from <= TIMESTAMPTZ {text(self._as_of.isoformat())}" if self._as_of else "true"
        order += ", load_date, COLUMNS(*)" * isinstance(entity, Reference)
        return self._page(entity, f"FROM ({rows}) WHERE {begun} ORDER BY {order}", limit, offset)

    def may_follow(self, link: Link, ended: bool) -> bool:
        return self._reader.may_read(link) and all(map(self._reader.may_read, self._ending(link, ended)))

    def related(self, link: Link, roles: Sequence[Role], ended: bool, after: str, limit: int) -> Page:
        """The links that have our key in one of these roles, in the order of their hash keys."""
        self._reader.require(link)
        for needed in (timed := self._ending(link, ended)):
            self._reader.require(needed)
        ends, hk = [Only(role.hk, text(self._key.hash)) for role in roles], name(link.hk)
        links = (
            self._vault.rows(
                link, replace(end, sieve=sieve(self._vault, link, self._key.parts, link.start(role)))
            )
            for role, end in zip(roles, ends, strict=True)
        )
        rows = f"SELECT DISTINCT ON ({hk}) * FROM ({union(*links)})"
        if intervals := [self._vault.rows(satellite, end) for satellite in timed for end in ends]:
            over = f"SELECT {hk} FROM ({union(*intervals)}) GROUP BY ALL HAVING NOT bool_or({self._in_force})"
            rows = f"FROM ({rows}) ANTI JOIN ({over}) USING ({hk})"
        page = self._page(link, f"FROM ({rows}) WHERE {hk} > {text(after)} ORDER BY {hk}", limit)
        return Page(self._described(link, page.rows), page.more)

    def hubs(self, link: Link, rows: Sequence[Row]) -> list[dict[str, Row | None]]:
        """For each of a link's rows, the hub's row in each role; None for the ghost."""
        found: dict[str, dict[str, list[Row]]] = {}
        roles = [role for role in link.roles if self._reader.may_read(self.model.hub(role))]
        for hub in {role.hub: self.model.hub(role) for role in roles}.values():
            hashes = [row[role.hk] for role in link.roles if role.hub == hub.name for row in rows]
            found[hub.name] = self._by_hash(hub, self._vault.rows(hub, _among(hub.hk, hashes)))
        return [
            {str(role.name): next(iter(found[role.hub].get(row[role.hk], ())), None) for role in roles}
            for row in rows
        ]

    def _satellites(self, parent: Hub | Link) -> list[Satellite]:
        return list(filter(self._reader.may_read, self._vault.model.satellites(parent)))

    def _ending(self, link: Link, ended: bool) -> list[Satellite]:
        """The satellites that say which links are over."""
        return [each for each in self.model.satellites(link) if each.driving_key and not ended]

    def _described(self, link: Link, rows: Sequence[Row]) -> list[Row]:
        if not rows:
            return []
        satellites, states = self._satellites(link), {}
        for satellite in satellites:
            column = self._sorted_by(satellite)
            some = self._vault.rows(satellite, _among(column, [row[column] for row in rows]))
            states[satellite.view] = self._by_hash(satellite, self._held(satellite, some))
        return [
            {
                "row": row,
                "hubs": hubs,
                "satellites": {
                    str(each.name): _as_state(each, states[each.view].get(row[link.hk], []))
                    for each in satellites
                },
            }
            for row, hubs in zip(rows, self.hubs(link, rows), strict=True)
        ]

    def _own(self, entity: Raw) -> str:
        hashes: Mapping[str, str] = {self.entity.hk: self._key.hash, **self._key.roles}
        column = self._sorted_by(entity)
        whole = not (isinstance(entity, Satellite) and entity.driving_key)  # there, other links end this one
        ours = sieve(self._vault, entity, self._key.parts) if whole else None
        rows = self._vault.rows(entity, Only(column, text(hashes[column]), ours))
        return (
            rows if column == entity.hk else f"FROM ({rows}) WHERE {name(entity.hk)} = {text(self._key.hash)}"
        )

    def _sorted_by(self, entity: Raw) -> str:
        return self._vault.shape(entity).sorted_by.strip('"')

    def _current(self, entity: Satellite | Reference) -> str:
        return self._held(entity, self._own(entity))

    def _held(self, entity: Satellite | Reference, rows: str) -> str:
        alive = showing.in_form(entity, self._vault.shape(entity), rows, "history")
        members = entity.multi_active if isinstance(entity, Satellite) else ()
        return f"FROM ({alive}) WHERE {self._in_force}" + f" ORDER BY {listed(map(name, members))}" * bool(
            members
        )

    def _by_hash(self, entity: Hub | Satellite, sql: str) -> dict[str, list[Row]]:
        grouped: dict[str, list[Row]] = {}
        for row in self._fetch(entity, sql):
            grouped.setdefault(row[entity.hk], []).append(row)
        return grouped

    def _page(self, entity: Raw, ordered: str, limit: int, offset: int = 0) -> Page:
        rows = self._fetch(entity, f"{ordered} LIMIT {limit + 1} OFFSET {offset}")
        return Page(rows[:limit], len(rows) > limit)

    def _fetch(self, entity: Raw, sql: str) -> list[Row]:
        """`sql` has the columns of the entity's view. Binding it costs as much as running it, so that is rare."""
        self._reader.require(entity)
        database = self._vault.database
        row = remembered(
            (Lookup, entity.view, self._vault.recipe(entity)), lambda: json_object(database.sql(sql))
        )
        found = database.execute(f"SELECT {row} FROM ({sql})").fetchmany(MOST_ROWS + 1)
        if len(found) > MOST_ROWS:
            raise ReservoirError(
                f"{entity.view} has over {MOST_ROWS:,} rows for this answer. Page through `/history`, or use SQL."
            )
        return [msgspec.json.decode(one, type=Row) for (one,) in found]

    def _not_found(self) -> NotFound:
        when = (
            f" as of {self._as_of.isoformat()}" if self._as_of and isinstance(self.entity, Reference) else ""
        )
        return NotFound(f"{self.entity.view} has no key {listed(map(repr, self._parts))}{when}.")


@contextmanager
def looking_up(
    sessions: Sessions,
    who: Principal,
    entity: str,
    key: Sequence[str],
    asked: str,
    *,
    as_of: datetime | None = None,
    committed: bool = False,
) -> Iterator[Lookup]:
    """Under the rights and the time limit of `who`. The audit log quotes `asked`."""
    reader, limits = Reader(sessions.project, who, committed, asked), sessions.project.settings.access
    seconds = limits.long_query_time if who.unlimited else limits.query_time
    with sessions.vault(committed) as vault, time_limit(seconds, vault.database.interrupt):
        keyed: list[Any] = [each for each in vault.model.entities.values() if isinstance(each, Keyed)]
        yield Lookup(vault, reader, named(entity, keyed, "hub, link or reference table"), key, as_of)


def _among(column: str, hashes: Sequence[str]) -> Only:
    return Only(column, listed(map(text, sorted(set(hashes)))))


def _as_state(satellite: Satellite, rows: list[Row]) -> Row | list[Row] | None:
    return rows if satellite.multi_active else rows[0] if rows else None
