"""What a reader does for itself while no marketplace role does it."""

from pathlib import Path

from reservoir.access.principal import Principal
from reservoir.catalog import view_files
from reservoir.project import Project
from reservoir_imp.catalogue.refresh import refresh_catalogue
from reservoir_imp.catalogue.stamps import is_remote, table_logs
from reservoir_imp.search.indexing import update_index
from reservoir_imp.search.vectors import update_vectors

KEEPER = "marketplace"  # what the role announces while it keeps the catalogue and the index
VECTORS_IN_PASSING = 300  # enough for new tables. A backlog must not slow each search down
_seen: dict[Path, set[str]] = {}  # each project's tables and views, when this process last freshened it


def freshen(project: Project, principal: Principal) -> None:
    """Afterwards, a table that was just loaded is found. A request to a server leaves all else to a running role."""
    names = {*view_files(project), *(() if is_remote(project) else table_logs(project).values())}
    if not principal.local and names == _seen.get(project.root) and project.state.address(KEEPER):
        return
    refresh_catalogue(project)
    update_index(project)
    update_vectors(project, most=VECTORS_IN_PASSING, wait=False)
    _seen[project.root] = names
