"""All that the vault knows of one business key: its state, its changes, and the keys that it is linked to."""

from collections.abc import Sequence
from dataclasses import dataclass

from reservoir.access.principal import TOKEN_HOLDER, Principal
from reservoir.project import Project
from reservoir.query.engine import run_query
from reservoir.query.formats import text_rows
from reservoir.query.sql import listed, name, text
from reservoir_datavault.api.lookup import Lookup, Row, looking_up
from reservoir_datavault.api.timeline import Change, State, changes, in_time, state_of
from reservoir_datavault.model import GHOST, Hub, Link, Model, Reference, Satellite
from reservoir_datavault.sessions import Sessions

MOST_VERSIONS, MOST_RELATED, SOME = 10_000, 100, 12
Key = list[str]  # its parts, as a look-up takes them


@dataclass(frozen=True)
class Linked:
    """One row of a link."""

    key: Key | None  # None if the reader may not read one of its hubs
    ends: dict[str, Key | None]  # by role; None for the ghost too
    own: Key


@dataclass(frozen=True)
class Related:
    link: Link
    rows: list[Linked]
    more: bool


@dataclass(frozen=True)
class Story:
    first_seen: str
    source: str
    now: dict[str, State]  # by view, for those that hold a row now
    changes: list[Change]  # the newest first
    related: list[Related]  # a hub's links, or a link's own row
    notes: list[str]


def story_of(project: Project, principal: Principal, view: str, key: Key) -> Story:
    """Raises `NotFound` if there is no such key. What the principal may not read is left out, and noted."""
    with looking_up(Sessions(project, TOKEN_HOLDER), principal, view, key, f"history of {key}") as lookup:
        entity, notes = lookup.entity, list[str]()
        owners: Sequence[Satellite | Reference] = (
            [entity] if isinstance(entity, Reference) else lookup.satellites
        )
        pages = {owner.view: lookup.history(owner, 0, MOST_VERSIONS) for owner in owners}
        first = pages[entity.view].rows[0] if isinstance(entity, Reference) else lookup.row()
        found, now = list[Change](), dict[str, State]()
        for owner in owners:
            rows = pages[owner.view].rows
            if pages[owner.view].more:
                notes.append(
                    f"Only the first {MOST_VERSIONS:,} versions of {owner.view} are shown. Query it for all."
                )
                found += changes(owner, rows)[:-1]  # the last one's end is the next one's start
                continue
            found += changes(owner, rows)
            if held := [row for row in rows if row["effective_to"] is None and not row.get("is_deleted")]:
                now[owner.view] = state_of(owner, held)
        related = _related(lookup, first)
        if withheld := _withheld(lookup):
            notes.append(f"Left out, since you may not read all of them: {', '.join(withheld)}.")
        newest_first = sorted(found, key=lambda change: in_time(change.time))[::-1]
        return Story(
            first["load_date"], first["record_source"], now, newest_first, related, notes + lookup.notes
        )


def some_keys(project: Project, principal: Principal, entity: Hub | Reference) -> list[Key]:
    """A few that the principal's own query gives."""
    columns = listed(map(name, entity.key))
    sql = f"SELECT {columns} FROM {name(entity.view)} WHERE record_source <> {text(GHOST)} LIMIT {SOME}"
    with run_query(project, sql, principal) as result:
        return sorted([part or "" for part in row] for row in text_rows(result.relation, SOME))


def _related(lookup: Lookup, row: Row) -> list[Related]:
    entity, model = lookup.entity, lookup.model
    if isinstance(entity, Link):
        return [Related(entity, [_linked(model, entity, row, lookup.hubs(entity, [row])[0])], False)]
    found = []
    for link in model.links(entity) if isinstance(entity, Hub) else ():
        if lookup.may_follow(link, ended=False):
            roles = [role for role in link.roles if role.hub == entity.name]
            page = lookup.related(link, roles, False, "", MOST_RELATED)
            rows = [_linked(model, link, one["row"], one["hubs"]) for one in page.rows]
            found.append(Related(link, sorted(rows, key=lambda one: (one.own, one.key or [])), page.more))
    return found


def _withheld(lookup: Lookup) -> list[str]:
    if isinstance(entity := lookup.entity, Reference):
        return []
    links = lookup.model.links(entity) if isinstance(entity, Hub) else []
    return [
        *(one.view for one in lookup.model.satellites(entity) if one not in lookup.satellites),
        *(link.view for link in links if not lookup.may_follow(link, ended=False)),
    ]


def _linked(model: Model, link: Link, row: Row, hubs: dict[str, Row | None]) -> Linked:
    parts = {str(role.name): _key(hubs.get(role.name) or {}, model.hub(role).key) for role in link.roles}
    own = _key(row, link.key)
    key = [part for some in (*parts.values(), own) for part in some]
    ends = {role: some if hubs.get(role) else None for role, some in parts.items()}
    return Linked(key if len(hubs) == len(parts) else None, ends, own)


def _key(row: Row, columns: Sequence[str]) -> Key:
    values = (row.get(column) for column in columns)
    return ["" if one is None else str(one).lower() if isinstance(one, bool) else str(one) for one in values]
