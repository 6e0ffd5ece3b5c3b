"""Who knows about a table or a topic, and what one person knows. Only what the reader may read counts."""

from datetime import datetime

import msgspec

from reservoir.access.principal import Principal
from reservoir.access.rights import Rights, rights_of
from reservoir.errors import NotFound
from reservoir.project import Project
from reservoir_imp.catalogue.departments import Department, ranked_departments
from reservoir_imp.catalogue.documents import (
    READABLE,
    SCORE,
    Document,
    best_documents,
    follow_documents,
    moment,
    readable,
)
from reservoir_imp.catalogue.names import read_name
from reservoir_imp.entries import Entries, open_entries

EVIDENCE, SUBJECTS, DOCUMENTS = 3, 10, 20


class KnowledgeOwner(msgspec.Struct, frozen=True):
    id: str
    name: str
    emails: tuple[str, ...]
    score: float
    documents: int
    latest: datetime | None
    evidence: list[Document]  # the weightiest of those documents


class Subject(msgspec.Struct, frozen=True):
    name: str
    score: float
    documents: int
    latest: datetime | None


class PersonPage(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str = "person"
    name: str
    emails: tuple[str, ...]
    departments: list[Department]
    tables: list[Subject]
    topics: list[Subject]
    document_count: int
    documents: list[Document]  # the most recent


def knowledge_owners(
    project: Project, principal: Principal, subject: str, limit: int = 10
) -> list[KnowledgeOwner]:
    """Best first, for `table:NAME` or `topic:LABEL`."""
    with open_entries(project) as entries:
        follow_documents(entries)
        return ranked_owners(entries, rights_of(project, principal), subject, limit)


def ranked_owners(entries: Entries, rights: Rights, subject: str, limit: int) -> list[KnowledgeOwner]:
    found = entries.database.execute(
        f"SELECT person, sum({SCORE}), count(*), max(date) FROM knowledge "
        f"WHERE subject = :subject AND person > '' AND {READABLE} "
        "GROUP BY person ORDER BY 2 DESC, person LIMIT :limit",
        {**readable(rights), "subject": subject, "limit": limit},
    ).fetchall()
    owners = []
    for person, score, count, latest in found:
        name, emails, _ = _signed(entries, rights, person)
        evidence = best_documents(entries, rights, subject, person, EVIDENCE)
        owners.append(
            KnowledgeOwner(f"person:{name}", name, emails, round(score, 3), count, moment(latest), evidence)
        )
    return owners


def describe_person(project: Project, principal: Principal, name: str) -> PersonPage:
    """`name` may be written in any of its ways."""
    person, rights = read_name(name), rights_of(project, principal)
    with open_entries(project) as entries:
        follow_documents(entries)
        shown, emails, count = _signed(entries, rights, person.key) if person else ("", (), 0)
        if not person or not count:
            raise NotFound(
                f"No document that you may read is by {name}. A search finds the people who are known."
            )
        return PersonPage(
            id=f"person:{shown}",
            name=shown,
            emails=emails,
            departments=ranked_departments(entries, rights, "", person.key),
            tables=_subjects(entries, rights, person.key, "table:"),
            topics=_subjects(entries, rights, person.key, "topic:"),
            document_count=count,
            documents=best_documents(entries, rights, "", person.key, DOCUMENTS),
        )


def _signed(entries: Entries, rights: Rights, person: str) -> tuple[str, tuple[str, ...], int]:
    """A person's name, addresses and number of documents. The greatest spelling has accents and small letters."""
    found = entries.database.execute(
        f"SELECT max(name), email, count(*) FROM knowledge WHERE subject = '' AND person = :person AND {READABLE} "
        "GROUP BY email ORDER BY 3 DESC, email",
        {**readable(rights), "person": person},
    ).fetchall()
    emails = tuple(email for _, email, _ in found if email)
    return max((name for name, _, _ in found), default=""), emails, sum(count for _, _, count in found)


def _subjects(entries: Entries, rights: Rights, person: str, prefix: str) -> list[Subject]:
    found = entries.database.execute(
        f"SELECT subject, sum({SCORE}), count(*), max(date) FROM knowledge INDEXED BY knowledge_by_document "
        "WHERE document IN (SELECT document FROM knowledge WHERE subject = '' AND person = :person) "
        f"AND person = :person AND subject GLOB :prefix AND {READABLE} "
        "GROUP BY subject ORDER BY 2 DESC, subject LIMIT :limit",
        {**readable(rights), "person": person, "prefix": f"{prefix}*", "limit": SUBJECTS},
    )
    return [
        Subject(subject.removeprefix(prefix), round(score, 3), count, moment(latest))
        for subject, score, count, latest in found
    ]
