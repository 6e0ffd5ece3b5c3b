"""Entries stored by hand, and users who may read some of them."""

from reservoir.access.grants import Terms, grant
from reservoir.access.principal import OWNER
from reservoir.access.users import add_user, principal_named
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Entry
from reservoir_imp.search.searching import search


def document(id, text, department="ops", **fields):
    fields = {"title": "Note", "guard": f"folder:{department}", **fields}
    return Entry(id=id, kind="document", text=text, department=department, **fields)


def put(project, *some, remove=()):
    with open_entries(project) as entries, entries.writing():
        entries.put(some)
        entries.remove(remove)


def load(project, table, *columns):
    from reservoir.loading import find_inputs
    from reservoir.loading import load as load_inputs

    path = project.root / f"{table}.csv"
    path.write_text(f"{','.join(columns)}\n{','.join('1' * len(columns))}\n")
    load_inputs(project, find_inputs(str(path), {}), table)


def user(project, name, *resources):
    """The principal, and their token."""
    token = add_user(project, OWNER, name)
    for resource in resources:
        grant(project, OWNER, name, resource, Terms())
    return principal_named(project, name), token


def found(project, text, who=OWNER, **options):
    return [hit.id for hit in search(project, who, text, **options).hits]
