"""Which departments write about a table."""

from datetime import datetime

import msgspec

from reservoir.access.principal import Principal
from reservoir.access.rights import Rights, rights_of
from reservoir.project import Project
from reservoir_imp.catalogue.documents import READABLE, follow_documents, moment, readable
from reservoir_imp.entries import Entries, open_entries


class Department(msgspec.Struct, frozen=True):
    name: str
    documents: int
    latest: datetime | None


def departments_of(project: Project, principal: Principal, table: str) -> list[Department]:
    """Those with the most documents about it first. Only documents that the reader may read count."""
    with open_entries(project) as entries:
        follow_documents(entries)
        return ranked_departments(entries, rights_of(project, principal), f"table:{table}", "")


def ranked_departments(entries: Entries, rights: Rights, subject: str, person: str) -> list[Department]:
    found = entries.database.execute(
        "SELECT department, count(*), max(date) FROM knowledge "
        f"WHERE subject = :subject AND person = :person AND department NOT NULL AND {READABLE} "
        "GROUP BY department ORDER BY 2 DESC, sum(weight) DESC, department",
        {**readable(rights), "subject": subject, "person": person},
    )
    return [Department(name, documents, moment(latest)) for name, documents, latest in found]
