"""What a user learns about tables."""

from datetime import datetime

import msgspec

from reservoir.access.owners import owners_of
from reservoir.access.principal import Principal
from reservoir.access.rights import rights_of
from reservoir.errors import NotFound, ReservoirError, suggestion
from reservoir.lineage import Edge, leading_to
from reservoir.project import Project
from reservoir_imp.catalogue.departments import Department, ranked_departments
from reservoir_imp.catalogue.documents import Document, best_documents, count_documents, follow_documents
from reservoir_imp.catalogue.graph import current_edges, downstream, node_of
from reservoir_imp.catalogue.listing import meant
from reservoir_imp.catalogue.model import Field, Found, Listed, Profile, SchemaVersion
from reservoir_imp.catalogue.people import KnowledgeOwner, ranked_owners
from reservoir_imp.catalogue.profiles import cheap_profile, shown_profile
from reservoir_imp.catalogue.refresh import refresh_tables
from reservoir_imp.catalogue.shelves import Shelves, open_shelves

OWNERS, DOCUMENTS = 10, 20


class TablePage(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str  # `table`, `view`, or `topic` while no table stores it
    name: str
    description: str
    writer: str
    updated: datetime | None
    columns: tuple[Field, ...]
    nested: tuple[Field, ...]
    history: tuple[SchemaVersion, ...]  # of its columns, oldest first
    registry: tuple[SchemaVersion, ...]  # of its topic's values
    upstream: list[Edge]
    downstream: list[Edge]
    owners: list[str]  # who may grant it
    readable: bool  # whether the reader may query some of it
    rows: int | None  # stored ones, if the reader may see them all
    profile: Profile | None  # of the columns that the reader may see in full
    knowledge_owners: list[KnowledgeOwner]
    departments: list[Department]
    document_count: int
    documents: list[Document]  # the most relevant and recent


def list_tables(project: Project, principal: Principal) -> list[Listed]:
    """In order of name, and the same for every signed-in user. It waits for no broker and no other process."""
    with open_shelves(project) as shelves:
        refresh_tables(project, shelves, quick=True)
        return list(shelves.listed.all().values())


def describe_table(project: Project, principal: Principal, name: str) -> TablePage:
    with open_shelves(project) as shelves:
        table, entries = _find(project, principal, shelves, name.lower()), shelves.entries
        name, subject = table.name, f"table:{table.name}"
        rights = rights_of(project, principal, committed=table.kind != "topic")
        found = (shelves.views if table.kind == "view" else shelves.tables).get(name) or Found()
        topic = shelves.topics.get(table.topic) if table.topic else None
        plain, whole = rights.plain_columns(name, table.types), rights.whole(name)
        profile = cheap_profile(project, name) if plain and table.kind == "table" else None
        listed = shelves.listed.all()
        edges = current_edges(project, shelves, listed, listed if principal.admin else [name] * whole)
        follow_documents(entries)
        return TablePage(
            id=subject,
            kind=table.kind,
            name=name,
            description=table.description,
            writer=table.writer,
            updated=table.updated,
            columns=table.columns,
            nested=table.nested,
            history=found.history,
            registry=topic.versions if topic else (),
            upstream=leading_to(edges, node_of(table)),
            downstream=downstream(edges, table),
            owners=owners_of(project, name),
            readable=rights.reads(name),
            rows=found.rows if plain or whole else None,
            profile=profile and shown_profile(project, principal, profile, plain),
            knowledge_owners=ranked_owners(entries, rights, subject, OWNERS),
            departments=ranked_departments(entries, rights, subject, ""),
            document_count=count_documents(entries, rights, subject),
            documents=best_documents(entries, rights, subject, "", DOCUMENTS),
        )


def _find(project: Project, principal: Principal, shelves: Shelves, name: str) -> Listed:
    refresh_tables(project, shelves)
    if not shelves.listed.get(name):
        refresh_tables(project, shelves, eager=principal.admin)
    if table := shelves.listed.get(name):
        return table
    broken = shelves.views.get(name) or shelves.tables.get(name)
    if broken and broken.problem and principal.admin:  # the message may quote a file or a value
        raise ReservoirError(f"Cannot describe {name}. {broken.problem}")
    names = shelves.listed.stamps()
    if table := shelves.listed.get(meant(name, names) or ""):
        return table
    hint = suggestion(name, names) or " `reservoir table list` shows the tables."
    raise NotFound(f"There is no table or view named {name}.{hint}")
