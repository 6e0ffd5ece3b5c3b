"""All that a principal may know of one entry."""

from contextlib import suppress
from typing import Any

from reservoir.access.audit import record
from reservoir.access.principal import Principal
from reservoir.errors import NotFound
from reservoir.project import Project
from reservoir_imp.catalogue.people import PersonPage, describe_person
from reservoir_imp.catalogue.tables import TablePage, describe_table
from reservoir_imp.comments import Comment, comments_on
from reservoir_imp.model import Entry, Mention
from reservoir_imp.search.freshness import freshen
from reservoir_imp.search.guards import Guards, guards_of, readable_entry
from reservoir_imp.search.related import related_to
from reservoir_imp.search.results import Card, Hit, card_fields


class Shown(Card, frozen=True, kw_only=True):
    text: str
    mentions: tuple[Mention, ...]  # `sources`, with the sentences that show them
    related: list[Hit]
    comments: list[Comment]
    table: TablePage | None = None
    person: PersonPage | None = None


def show(project: Project, principal: Principal, id: str) -> Shown:
    """A table's bare name serves as its id. Reading a document from afar goes to the audit log."""
    guards = guards_of(project, principal)
    freshen(project, principal)
    entry = _named(project, guards, id)
    if entry.kind == "document" and not principal.local:
        record(project, principal, "read", entry.guard or entry.id, f"{entry.id} {entry.path}")
    return Shown(
        **card_fields(entry),
        text=entry.text,
        mentions=entry.mentions,
        related=related_to(project, guards, entry),
        comments=comments_on(project, [entry.id]),
        **_described(project, principal, entry),
    )


def _named(project: Project, guards: Guards, id: str) -> Entry:
    with suppress(NotFound):
        return readable_entry(project, guards, f"table:{id}")
    return readable_entry(project, guards, id)


def _described(project: Project, principal: Principal, entry: Entry) -> dict[str, Any]:
    name = entry.id.partition(":")[2]
    if entry.kind == "table":
        return {"table": describe_table(project, principal, name)}
    if entry.kind == "person":
        return {"person": describe_person(project, principal, name)}
    return {}
