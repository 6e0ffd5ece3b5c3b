"""Which entries a principal may know of."""

from reservoir.access.principal import Principal
from reservoir.errors import NotFound
from reservoir.project import Project
from reservoir_imp.entries import open_entries
from reservoir_imp.model import Entry

Guards = frozenset[str | None] | None  # None passes every guard


def guards_of(project: Project, principal: Principal) -> Guards:
    if principal.unlimited:  # spares the command line these imports
        return None
    from reservoir.access.rights import rights_of

    return frozenset({None, *rights_of(project, principal).guards})


def passes(entry: Entry, guards: Guards) -> bool:
    return guards is None or not guards.isdisjoint((entry.guard, *entry.also))


def readable_entry(project: Project, guards: Guards, id: str) -> Entry:
    """An entry that is hidden gives the same error as one that does not exist."""
    with open_entries(project) as entries:
        entry = entries.get(id.encode(errors="replace").decode())
    if not entry or not passes(entry, guards):
        raise NotFound(
            f"The marketplace has no `{id}` that you may read. Take an id from `reservoir imp search`."
        )
    return entry
