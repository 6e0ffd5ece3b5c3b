"""What a reader does for itself while no marketplace role does it."""

from reservoir.access.principal import Principal
from reservoir.project import Project
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.search.indexing import update_index
from reservoir_imp.search.vectors import update_vectors

KEEPER = "marketplace"  # what the role announces while it keeps the catalogue and the index
VECTORS_IN_PASSING = 32  # enough for new tables; `imp index` computes the rest


def freshen(project: Project, principal: Principal) -> None:
    """Afterwards, a table that was just loaded is found. A request to a server leaves this to a running role."""
    if not principal.local and project.state.address(KEEPER):
        return
    refresh_catalogue(project)
    update_index(project)
    update_vectors(project, most=VECTORS_IN_PASSING)
