"""Making, listing and revoking grants."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

import duckdb
import msgspec
from sqlalchemy import delete, insert, select

from reservoir.access.audit import record
from reservoir.access.filters import checked_condition
from reservoir.access.owners import identity_for, owners_of, require_grantee, require_owner
from reservoir.access.principal import Principal, sandbox_grantee
from reservoir.access.rights import rights_of
from reservoir.access.terms import PROJECT, Grant, Terms, is_guard, resource_name
from reservoir.errors import ReservoirError, suggestion
from reservoir.lake.columns import KEY_FIELDS, SYSTEM_NAMES
from reservoir.project import Project
from reservoir.store.database import reading, transaction
from reservoir.store.tables import grants

__all__ = [
    "Grant",
    "Terms",
    "check_terms",
    "described",
    "grant",
    "list_grants",
    "owners_of",
    "revoke",
    "spread",
]

_RAW = ("_key", "_headers", KEY_FIELDS)  # they may repeat any column


def grant(project: Project, by: Principal, grantee: str, resource: str, terms: Terms) -> Grant:
    """It replaces the grantee's earlier grant on the resource."""
    made = _drafted(project, by, grantee, resource, terms)
    with transaction(project) as store:
        require_grantee(store, grantee)
        store.execute(delete(grants).where(grants.c.grantee == grantee, grants.c.resource == made.resource))
        text = msgspec.json.encode(made).decode()
        store.execute(insert(grants).values(grantee=grantee, resource=made.resource, record=text))
        record(project, by, "grant", made.resource, f"to {grantee}: {described(made.terms)}")
    return made


def check_terms(project: Project, by: Principal, resource: str, terms: Terms) -> None:
    """Raise as `grant` would, and store nothing."""
    _drafted(project, by, "", resource, terms)


def spread(project: Project, by: Principal, tables: Iterable[str], terms: Terms) -> dict[str, Terms]:
    """The terms for each of several tables, with those of the named columns that it has. Each must be in one."""
    resources = rights_of(project, by).resources
    has = {table: {column.lower() for column in resources.types(table)} for table in tables}
    known = set().union(*has.values())
    for word in (*(terms.columns or ()), *terms.masks):
        if word.lower() not in known:
            raise ReservoirError(f"None of {', '.join(has)} has a column {word!r}.{suggestion(word, known)}")

    def within(table: str, words: Iterable[str]) -> tuple[str, ...]:
        return tuple(word for word in words if word.lower() in has[table])

    return {
        table: msgspec.structs.replace(
            terms, columns=terms.columns and within(table, terms.columns), masks=within(table, terms.masks)
        )
        for table in has
    }


def revoke(project: Project, by: Principal, grantee: str, resource: str | None = None) -> list[Grant]:
    """Give the grants that ended. With no resource, those are all of the grantee's on what `by` owns.

    What a user loses, the sandboxes that they work in lose too, or they would go on reading it there.
    """
    rights = rights_of(project, by)
    if resource is not None:
        require_owner(rights, by, resource := resource_name(resource))
    held = _stored(project, grantee)
    for name in [each.resource.removeprefix(PROJECT) for each in held if each.resource.startswith(PROJECT)]:
        held += _stored(project, sandbox_grantee(name))
    if resource is None:  # membership is the sandbox's to change
        held = [each for each in held if not each.resource.startswith(PROJECT)]
    ended = [each for each in held if resource in (None, each.resource) and rights.owns(each.resource)]
    with transaction(project) as store:
        for each in ended:
            store.execute(
                delete(grants).where(grants.c.grantee == each.grantee, grants.c.resource == each.resource)
            )
            record(project, by, "revoke", each.resource, f"from {each.grantee}")
    return ended


def list_grants(project: Project, by: Principal, grantee: str | None = None) -> list[Grant]:
    """Those on what `by` owns, and their own. Grants that have run out are listed too.

    A filter may name values, so only owners are shown it.
    """
    rights = rights_of(project, by)
    return [
        each if rights.owns(each.resource) else _without_filter(each)
        for each in _stored(project, grantee)
        if each.grantee in by.grantees or rights.owns(each.resource)
    ]


def described(terms: Terms) -> str:
    parts = [
        terms.columns is not None and f"columns {', '.join(terms.columns)}",
        terms.where and f"where {terms.where}",
        terms.masks and f"masking {', '.join(terms.masks)}",
        terms.unrestricted and "unrestricted",
        terms.until and f"until {terms.until:%Y-%m-%d %H:%M:%S} UTC",
    ]
    return "; ".join(part for part in parts if isinstance(part, str))


def _stored(project: Project, grantee: str | None) -> list[Grant]:
    query = select(grants.c.record).order_by(grants.c.resource, grants.c.grantee)
    with reading(project) as store:
        found = store.scalars(query if grantee is None else query.where(grants.c.grantee == grantee))
        return [msgspec.json.decode(text, type=Grant) for text in found]


def _without_filter(held: Grant) -> Grant:
    return msgspec.structs.replace(held, terms=held.terms.without_filter(), condition=None)


def _drafted(project: Project, by: Principal, grantee: str, resource: str, terms: Terms) -> Grant:
    resource, rights, now = resource_name(resource), rights_of(project, by), datetime.now(UTC)
    identity = identity_for(rights, by, resource)
    until = terms.until and terms.until.replace(tzinfo=terms.until.tzinfo or UTC).astimezone(UTC)
    if is_guard(resource):
        if not terms.unrestricted:
            raise ReservoirError(
                f"{resource} has no columns or rows. Grant it whole, with an end date at most."
            )
        return Grant(grantee, resource, Terms(until=until), by.name, now)
    try:
        types = rights.resources.types(resource)
    except duckdb.Error as error:
        raise ReservoirError(f"{resource} cannot be read, so it cannot be granted. {error}") from None
    masks = _columns(terms.masks, types, resource)
    columns = None if terms.columns is None else _columns([*terms.columns, *masks], types, resource)
    if columns is None:
        masks += tuple(column for column in types if column not in masks and _repeats_any(column, masks))
    terms = Terms(columns, terms.where, masks, until)
    if not (given := {column: kind for column, kind in types.items() if _gives(terms, column)}):
        raise ReservoirError(f"The grant gives no column of {resource}. Name one, or leave the list out.")
    condition = None if terms.where is None else checked_condition(rights, resource, terms.where)
    return Grant(grantee, resource, terms, by.name, now, identity, given, condition)


def _repeats_any(column: str, others: Iterable[str]) -> bool:
    """As a sibling for values of another type does, or a captured change's `before`."""
    return any(column.startswith(f"{other}__") or {column, other} == {"before", "after"} for other in others)


def _gives(terms: Terms, column: str) -> bool:
    if terms.columns is not None:
        return column in terms.columns
    if terms.masks:  # `_period`, `_timestamp` and `_partition` can tell of a masked time or key
        return column in terms.masks or column not in (*SYSTEM_NAMES, KEY_FIELDS)
    return terms.unrestricted or column not in _RAW


def _columns(asked: Iterable[str], types: Mapping[str, str], table: str) -> tuple[str, ...]:
    """As the table spells them."""
    spelled = {column.lower(): column for column in types}
    found = []
    for word in asked:
        if (column := word if word in types else spelled.get(word.lower())) is None:
            hint = suggestion(word, types) or f" It has {', '.join(types)}."
            raise ReservoirError(f"{table} has no column {word!r}.{hint}")
        if column in _RAW:
            raise ReservoirError(
                f"{column} may repeat any column, so it comes only with a grant that has no columns, "
                "filter or mask. Leave it out."
            )
        found.append(column)
    return tuple(dict.fromkeys(found))
