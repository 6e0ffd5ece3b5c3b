"""The tables and views that a document may be about."""

from reservoir.project import Project
from reservoir_imp.catalogue.listing import described, telling_fields
from reservoir_imp.catalogue.refresh import refresh_tables
from reservoir_imp.catalogue.shelves import open_shelves
from reservoir_imp.model import Source


def sources(project: Project) -> list[Source]:
    """Up to date, and in order of name. New rows leave the list as it is."""
    with open_shelves(project) as shelves:
        refresh_tables(project, shelves)
        return [
            Source(name, tuple(field.name for field in telling_fields(listed)), described(listed))
            for name, listed in shelves.listed.all().items()
        ]
